"""The Fashion-MNIST sample gives PyTorch's answers on the whole test set."""

import importlib.util
from pathlib import Path

import numpy as np
import torch
from PIL import Image

SAMPLE = Path(__file__).resolve().parents[2] / "samples" / "fashion-mnist"


def training_script():
    spec = importlib.util.spec_from_file_location("train", SAMPLE / "train.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_every_test_picture_gets_pytorchs_prediction(refcnn, tmp_path):
    train = training_script()
    pixels, labels = train.read_split(train.DATA, "t10k")
    net = train.Net().eval()
    net.load_state_dict(torch.load(SAMPLE / "model.pth"))
    with torch.no_grad():
        expected = torch.cat([net(part) for part in train.normalized(pixels).split(250)]).numpy()

    (tmp_path / "pictures").mkdir()
    for i, picture in enumerate(pixels):
        Image.fromarray(picture).save(tmp_path / "pictures" / f"{i:05}.png")
    model = (SAMPLE / "model.pth", "--graph", SAMPLE / "model.json")
    scores = np.concatenate(refcnn.outputs(*model, tmp_path / "pictures"))

    assert np.abs(scores - expected).max() < 1e-5 * np.abs(expected).max()
    assert np.array_equal(scores.argmax(1), expected.argmax(1))
    assert (scores.argmax(1) == labels.numpy()).mean() >= 0.91


def test_quantizing_loses_at_most_three_tenths_of_a_point(refcnn, tmp_path):
    train = training_script()
    pixels, labels = train.read_split(train.DATA, "t10k")
    np.save(tmp_path / "test.npy", train.normalized(pixels).numpy())
    seen = train.read_split(train.DATA, "train")[0][:500]
    np.save(tmp_path / "seen.npy", train.normalized(seen).numpy())
    model, small = (
        (SAMPLE / "model.pth", "--graph", SAMPLE / "model.json"),
        tmp_path / "q.safetensors",
    )
    refcnn("quantize", *model, tmp_path / "seen.npy", "-o", small)

    def right_answers(*args):
        return (refcnn.outputs(*args, tmp_path / "test.npy")[0].argmax(1) == labels.numpy()).sum()

    before, after = right_answers(*model), right_answers(small)
    assert before >= 9100
    assert after >= before - 30
