"""A bare state dict gives PyTorch's results, under the layer names of the network's own .pt2."""

import copy

import numpy as np
import pytest
import timm
import torch
import torchvision
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")


def calibrated(model, side):
    """Untrained networks have outputs near 0, and biases that would hide their misuse."""
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.dim() == 1 or name.endswith("layer_scale"):
                parameter.uniform_(0.2, 0.8)
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 1.0
        model.train()(torch.randn(4, 3, side, side))
    return model.eval()


def check(refcnn, folder, model, source, name, side=64):
    x = torch.randn(1, 3, side, side)
    np.save(folder / "x.npy", x.numpy())
    torch.export.save(torch.export.export(model, (x,)), folder / "net.pt2")
    with torch.no_grad():
        want = copy.deepcopy(model).double()(x.double()).numpy()
    layers = []
    for path in (folder / "net.pt2", source):
        files = ("-o", folder / "y.npy", "--trace", folder / "trace.npz")
        done = refcnn("run", path, folder / "x.npy", "--backend", "reference", *files)
        assert np.abs(np.load(folder / "y.npy") - want).max() <= 1e-10 * np.abs(want).max()
        with np.load(folder / "trace.npz") as trace:
            layers.append(set(trace) - {"x", "input"})
    assert layers[0] == layers[1], layers[0] ^ layers[1]
    assert f"Recognised {name} " in done.stderr


@pytest.mark.parametrize(
    "name",
    [
        "resnet18",
        "squeezenet1_0",
        "mobilenet_v2",
        "mobilenet_v3_large",
        "shufflenet_v2_x0_5",
        "efficientnet_b0",
        "regnet_x_400mf",
    ],
)
def test_torchvision(refcnn, tmp_path, name):
    torch.manual_seed(1)
    model = calibrated(torchvision.models.get_model(name, num_classes=7), 64)
    saved = {"epoch": 3, "state_dict": nn.DataParallel(model).state_dict()}
    torch.save(saved, tmp_path / "net.pth")
    check(refcnn, tmp_path, model, tmp_path / "net.pth", name)


def timm_folder(model, folder):
    timm.models._hub.save_for_hf(model, folder / "model", safe_serialization=True)
    return folder / "model"


def test_timm_folder(refcnn, tmp_path):
    model = calibrated(timm.create_model("resnet18", num_classes=7), 64)
    check(refcnn, tmp_path, model, timm_folder(model, tmp_path), "resnet18")


@pytest.mark.parametrize(
    "name",
    [
        "resnet10t",
        "resnetblur18",
        "mobilenetv2_035",
        "tf_mobilenetv3_small_075",
        "tf_efficientnetv2_b0",
    ],
)
def test_timm_variants(refcnn, tmp_path, name):
    model = calibrated(timm.create_model(name, num_classes=7), 64)
    x = torch.randn(1, 3, 46, 35)
    np.save(tmp_path / "x.npy", x.numpy())
    (got,) = refcnn.outputs(
        timm_folder(model, tmp_path), tmp_path / "x.npy", "--backend", "reference"
    )
    with torch.no_grad():
        want = model.double()(x.double()).numpy()
    assert np.abs(got - want).max() <= 1e-10 * np.abs(want).max()


def test_timm_lookalike_is_refused(refcnn, tmp_path):
    folder = timm_folder(timm.create_model("spnasnet_100", num_classes=7), tmp_path)
    assert "timm.create_model(" in refcnn("bench", folder, status=2).stderr
