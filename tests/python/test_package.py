"""The installed package. scripts/test-python builds it and runs these."""

import csv
import json
import pickle
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
from PIL import Image
from torch import nn

import refcnn

SAMPLES = Path(__file__).resolve().parents[2] / "samples"
SAMPLE = SAMPLES / "fashion-mnist"
SNEAKER = SAMPLE / "pictures" / "sneaker.png"
LAYERS = dict(np.load(SAMPLE / "sneaker-layers.npz"))


def sample_model(**options):
    return refcnn.Model(SAMPLE / "model.pth", graph=SAMPLE / "model.json", **options)


def python(*args):
    done = subprocess.run([sys.executable, *map(str, args)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Mixed(nn.Module):
    """In-place and functional ops, a module called twice, a constant, two inputs and outputs."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 3, 3, padding=1)
        self.relu = nn.ReLU(inplace=True)
        self.drop = nn.Dropout()
        self.register_buffer("gain", torch.rand(3, 1, 1), persistent=False)
        self.shift = torch.rand(3, 1, 1)

    def forward(self, x, y):
        z = self.relu(self.conv(x))
        z += y * self.gain - self.shift
        z = self.drop(self.relu(z))
        return F.max_pool2d(z, 2).flatten(1), z.chunk(3, 1)[1].mean((2, 3))


def test_load_keeps_types_and_widens_those_that_numpy_lacks(tmp_path):
    saved = {
        "half": torch.rand(2, 3).half().T,
        "count": torch.tensor(2**62 + 1),
        "mask": torch.tensor([True, False]),
        "empty": torch.zeros(0, 4),
        "brain": torch.rand(5).bfloat16(),
    }
    torch.save(saved, tmp_path / "a.pth")
    saved["brain"] = saved["brain"].float()
    refcnn.save(tmp_path / "b.safetensors", refcnn.load(tmp_path / "a.pth"))
    for file in ("a.pth", "b.safetensors"):
        loaded = refcnn.load(tmp_path / file)
        assert loaded.keys() == saved.keys()
        for name, tensor in saved.items():
            np.testing.assert_array_equal(loaded[name], tensor.numpy(), strict=True)


def test_a_model_takes_arrays_of_any_layout_and_pictures():
    model, x = sample_model(), LAYERS["input"]
    assert model.inputs == {"input": (1, 1, 28, 28)}
    assert list(model.outputs.values()) == [(1, 10)]
    spaced = np.repeat(x, 2, axis=3)[..., ::2]
    picture = Image.open(SNEAKER)
    pictures = [picture, picture.quantize(), np.asarray(picture), np.array(picture.convert("RGBA"))]
    arrays = [x, np.asfortranarray(x), spaced, x.astype(">f8"), x.tolist(), torch.tensor(x)]
    for given in [SNEAKER, str(SNEAKER), *arrays, *map(model.prepare, pictures)]:
        np.testing.assert_allclose(model(given), LAYERS["fc"], atol=5e-5)
    assert sample_model(backend="reference")(x).dtype == np.float64
    assert sample_model(scale=1, mean=0, std=[1]).prepare(SNEAKER).max() == np.max(picture)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: refcnn.load("absent.pth"), "absent.pth"),
        (lambda: refcnn.Model(SAMPLE / "model.pth"), "model.pth"),
        (lambda: sample_model(backend="gpu"), "backend: 'gpu' is not fast or reference"),
        (lambda: sample_model()(np.zeros((1, 1, 28, 27))), "1x1x28x27"),
        (lambda: sample_model()(np.zeros((1, 1, 28, 28), complex)), "complex128"),
        (lambda: sample_model(resize=20)(SNEAKER), "with resize= and crop="),
        (lambda: sample_model()(None), "array of numbers"),
        (lambda: sample_model().prepare(np.zeros((28, 28))), "uint8"),
    ],
)
def test_errors_name_their_cause(action, message):
    with pytest.raises(refcnn.Error, match=message):
        action()


def test_a_run_releases_the_gil():
    engine = sample_model(backend="reference")._engine
    batch = refcnn._arrays.to_tensor(np.zeros((64, 1, 28, 28)))
    finished = []
    thread = threading.Thread(target=lambda: finished.append(engine.run([batch])))
    interval = sys.getswitchinterval()
    # Now only a thread that gives the GIL up lets another have it.
    sys.setswitchinterval(1000)
    try:
        thread.start()
        assert not finished
    finally:
        sys.setswitchinterval(interval)
        thread.join()
    assert finished


@pytest.mark.parametrize("files", ["graph", "description", "single"])
def test_a_pickle_needs_no_files(files, tmp_path):
    folder = shutil.copytree(SAMPLE, tmp_path / "sample")
    path, graph = folder / "model.pth", folder / "model.json"
    if files != "graph":
        converted = folder / ("net.json" if files == "description" else "net.safetensors")
        python("-m", "refcnn", "convert", path, converted, "--graph", graph)
        path, graph = converted, None
    model = refcnn.Model(path, graph=graph, mean=0.5, backend="reference")
    shutil.rmtree(folder)
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy(SNEAKER), model(SNEAKER), strict=True)
    assert copy.labels == model.labels


def test_verify_passes_pytorch_and_names_a_mistake():
    model = sample_model()
    report = refcnn.verify(model, SAMPLE / "sneaker-layers.npz", picture=SNEAKER)
    assert report and json.loads(report.json)["ok"]
    assert refcnn.verify(model, {"fc": LAYERS["fc"]}, LAYERS["input"]).ok

    bias = refcnn.load(SAMPLE / "model.pth")["fc.bias"]
    report = refcnn.verify(model, {**LAYERS, "fc": LAYERS["fc"] - bias})
    assert not report
    assert [finding[:2] for finding in report.findings] == [("fc", "bias-missing")]
    assert [layer.name for layer in report.layers if not layer.ok] == ["fc"]
    assert "fc" in str(report) and "<html" in report.html


def test_a_verdict_needs_every_output():
    model, first = sample_model(), {"conv1": LAYERS["conv1"]}
    report = refcnn.verify(model, first, SNEAKER)
    assert not report and not report.complete and not report.findings
    assert report.missing == {"fc": "it is not in the trace"}
    assert refcnn.verify(model, first, SNEAKER, partial=True)


def test_a_model_does_what_the_command_does(tmp_path):
    model = sample_model(labels=list("abcdefghij"))
    (best,) = model.classify(SNEAKER, top=2)
    probabilities = torch.tensor(LAYERS["fc"][0]).softmax(0)
    assert [guess.class_index for guess in best] == probabilities.topk(2).indices.tolist()
    assert best[0].label == "h" and best[0].probability == pytest.approx(probabilities[7], abs=1e-5)
    assert [layer.name for layer in model.layers] == list(LAYERS)
    assert model.input_types == {"input": ("float32", None, 0)}
    assert refcnn.verify(model, model.trace(SNEAKER))
    assert model.benchmark(runs=2, profile=True).runs == 2
    assert tmp_path / "c" / "shoe.c" in model.emit_c(tmp_path / "c", name="shoe").files
    model.save(tmp_path / "half.safetensors", dtype="float16")
    assert refcnn.Model(tmp_path / "half.safetensors").classify(SNEAKER)[0][0].label == "h"


def test_bare_numbers_come_back_through_their_layout(tmp_path):
    refcnn.save(tmp_path / "w.npz", {"a,b": np.eye(2), "c": np.ones(3), "other": np.ones(1)})
    refcnn.convert(tmp_path / "w.npz", tmp_path / "w.bin", dtype="float32", only=["a*", "c"])
    loaded = refcnn.load(tmp_path / "w.bin", raw="float32", layout={"a,b": (2, 2), "c": (3,)})
    np.testing.assert_array_equal(loaded["a,b"], np.eye(2, dtype="f4"), strict=True)


def test_missing_picture_settings_are_reported():
    layers = [{"name": "same", "op": "identity"}]
    net = {"refcnn": 1, "inputs": [{"shape": [1, 1, 28, 28]}], "layers": layers}
    model = refcnn.Model(json.dumps(net).encode())
    assert "scale=" in model.notes[0]
    with pytest.warns(UserWarning, match="how training prepared"):
        model(SNEAKER)


def test_integers_and_masks_keep_their_types_and_verify(tmp_path):
    class Segmenter(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.Conv2d(3, 4, 3)

        def forward(self, pixels):
            y = self.conv(pixels.permute(0, 3, 1, 2).float() / 255)
            mask = y > 0
            return torch.where(mask, y, -y), mask, mask.sum((2, 3))

    torch.manual_seed(0)
    net, x = Segmenter().eval(), torch.randint(0, 256, (1, 9, 8, 3), dtype=torch.uint8)
    report = refcnn.export(net, x, tmp_path)
    assert report.ok, str(report)
    model = refcnn.Model(tmp_path / "model.pt2")
    np.testing.assert_array_equal(model.prepare(x[0].numpy()), x.numpy(), strict=True)
    for each in (model, pickle.loads(pickle.dumps(model))):
        for actual, wanted in zip(each.run(x)[1:], net(x)[1:], strict=True):
            np.testing.assert_array_equal(actual, wanted.numpy(), strict=True)

    swapped = dict(zip(model.outputs, model.run(x.flip(3)), strict=True))
    found = refcnn.verify(model, swapped, picture=x[0].numpy())
    assert [finding.cause for finding in found.findings] == ["channels-swapped"]


def test_export_records_functional_and_in_place_ops(tmp_path):
    torch.manual_seed(0)
    net, x, y = Mixed().eval(), torch.randn(2, 3, 8, 8), torch.randn(2, 3, 8, 8)
    batch = {0: torch.export.Dim("batch")}
    report = refcnn.export(net, (x, y), tmp_path / "out", dynamic_shapes=(batch, batch))
    assert report.ok, str(report)

    layers = np.load(tmp_path / "out" / "layers.npz")
    assert {"x", "y", "conv", "relu", "relu@1", "add", "mul", "max_pool2d"} <= set(layers)
    with torch.no_grad():
        np.testing.assert_array_equal(layers["conv"], net.conv(x))
        expected = net(x[:1], y[:1])
    model = refcnn.Model(tmp_path / "out" / "model.pt2")
    (tmp_path / "out" / "model.pt2").write_bytes(b"")
    for each in (model, pickle.loads(pickle.dumps(model))):
        for actual, wanted in zip(each.run(x[:1], y[:1]), expected, strict=True):
            np.testing.assert_allclose(actual, wanted, atol=1e-5)


def test_export_names_every_layer_as_the_engine_does(tmp_path):
    torch.manual_seed(0)
    net, x = torchvision.models.resnet18().eval(), torch.randn(1, 3, 32, 32)
    report = refcnn.export(net, x, tmp_path)
    assert report.ok, str(report)
    np.save(tmp_path / "x.npy", x)
    run = ["run", tmp_path / "model.pt2", tmp_path / "x.npy", "--backend", "reference"]
    python("-m", "refcnn", *run, "--trace", tmp_path / "own.npz")
    assert set(np.load(tmp_path / "layers.npz")) == set(np.load(tmp_path / "own.npz"))


def test_export_refuses_training_mode(tmp_path):
    with pytest.raises(refcnn.Error, match="eval"):
        refcnn.export(nn.BatchNorm2d(3), torch.rand(2, 3, 4, 4), tmp_path)


def test_importing_needs_no_pytorch():
    python("-c", "import refcnn, sys; assert 'torch' not in sys.modules")


def test_the_dask_sample_scores_a_folder(tmp_path):
    folder = shutil.copytree(SAMPLE / "pictures", tmp_path / "pictures")
    (folder / "cut.png").write_bytes(SNEAKER.read_bytes()[:50])
    script = SAMPLES / "dask" / "score_folder.py"
    printed = python(script, SAMPLE / "model.pth", folder, "--graph", SAMPLE / "model.json")
    rows = list(csv.DictReader(printed.splitlines()))
    assert [row["label"] for row in rows] == ["Ankle boot", "Bag", "", "Sneaker", "Trouser"]
    assert "cut.png" in rows[2]["error"]


def test_a_quantized_model_stands_in_for_the_original(tmp_path):
    model, path = sample_model(), tmp_path / "small.safetensors"
    x = model.prepare(SNEAKER)
    report = refcnn.quantize(
        model, SAMPLE / "pictures", x, {"input": x}, output=path, keep_float=["fc"]
    )
    assert (report.samples, report.poor, report.float_layers) == (6, False, ["fc"])
    assert report.outputs["output"] > 30
    small = refcnn.Model(path, rounding="single")
    assert small.classify(SNEAKER)[0][0].label == "Sneaker"
    assert np.array_equal(pickle.loads(pickle.dumps(small))(x), small(x))

    refcnn.quantize(model, SAMPLE / "pictures", output=path, integer_io=True)
    assert refcnn.Model(path)(x).dtype == np.int8
    with pytest.raises(refcnn.Error, match="rounding= is for a quantized model"):
        sample_model(rounding="single")


def test_boxes_and_masks():
    model = refcnn.Model(SAMPLES / "frames" / "bright-squares.json")
    frame = np.uint8([[0, 255]])
    assert pickle.loads(pickle.dumps(model)).detect(frame) == [(0, "light", 1, (1, 0, 2, 1))]
    assert model.draw(frame).shape == (1, 2, 3)
    model = refcnn.Model(
        SAMPLES / "frames" / "bright-squares.json", layer="brightness", segment=True
    )
    assert pickle.loads(pickle.dumps(model)).segment(frame).mask.tolist() == [[0, 1]]


def test_evaluate():
    samples = np.concatenate([LAYERS["input"]] * 2)
    result = refcnn.evaluate(sample_model(), samples, [7, 5], against=sample_model())
    assert (result.top1, result.confusion[5, 7], result.against.agreement) == (0.5, 1, 1)
    assert result.mistakes[0][:3] == ("sample 1", 5, 7)
