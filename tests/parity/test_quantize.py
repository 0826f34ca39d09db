"""Networks of many kinds of layer stay close to PyTorch once they are quantized."""

import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn


class Varied(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU6())
        self.depthwise = nn.Conv2d(8, 8, 3, padding=1, groups=8)
        self.gate = nn.Conv2d(8, 8, 1)
        self.up = nn.ConvTranspose2d(8, 4, 2, stride=2, groups=2)
        self.norm = nn.BatchNorm2d(12)
        self.instance_norm = nn.InstanceNorm2d(12, affine=True)
        self.head = nn.Conv2d(12, 5, 3)

    def forward(self, x):
        y = F.silu(self.depthwise(self.stem((x - 0.5) / 2)))
        y = y * self.gate(F.adaptive_avg_pool2d(y, 1)).sigmoid()
        y = torch.cat([self.up(F.max_pool2d(y, 2)), y], 1)
        y = F.pad(self.instance_norm(self.norm(y).relu()), (1, 1, 1, 1))
        y = self.head(F.interpolate(y, scale_factor=2.0))
        return y, (y.mean((2, 3)) * 8).softmax(1)


def decibels(got, want):
    return 10 * np.log10(np.square(want).sum() / np.square(got - want).sum())


def export(net, x, path, **options):
    torch.onnx.export(net.eval(), (x,), path, dynamo=False, input_names=["x"], **options)


@pytest.mark.parametrize("flags", [[], ["--integer-io"]])
def test_varied_layers_stay_close_and_keep_their_free_axes(refcnn, tmp_path, flags):
    torch.manual_seed(0)
    net, model, small = Varied(), tmp_path / "net.onnx", tmp_path / "small.safetensors"
    export(net, torch.randn(1, 3, 8, 8), model, dynamic_axes={"x": {2: "h", 3: "w"}})
    for name, shape in dict(a=(16, 3, 8, 8), b=(8, 3, 12, 6), x=(2, 3, 10, 14)).items():
        x = torch.randn(shape)
        np.save(tmp_path / f"{name}.npy", x.numpy())
    data = tmp_path / "a.npy", tmp_path / "b.npy"
    report = json.loads(refcnn("quantize", model, *data, "-o", small, "--json", *flags).stdout)
    assert (report["samples"], report["poor"]) == (24, False)
    assert min(output["decibels"] for output in report["outputs"]) > 20

    outputs = refcnn.outputs(small, tmp_path / "x.npy")
    exact = refcnn.outputs(small, tmp_path / "x.npy", "--backend", "reference")
    for got, same, want in zip(outputs, exact, net(x), strict=True):
        assert got.shape == want.shape
        if flags:
            assert got.dtype == np.int8 and np.abs(got - same.astype(int)).max() <= 1
        else:
            assert decibels(got, want.detach().numpy()) > 20


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.boxes, self.scores = nn.Conv2d(3, 4, 1), nn.Conv2d(3, 2, 1)

    def forward(self, x):
        return torch.cat([self.boxes(x) * 640, self.scores(x).sigmoid()], 1)


def test_scores_beside_boxes_are_kept_or_reported_lost(refcnn, tmp_path):
    torch.manual_seed(0)
    net, x = Detector(), torch.randn(16, 3, 4, 4)
    export(net, x[:1], tmp_path / "net.onnx")
    np.save(tmp_path / "x.npy", x.numpy())
    command = (
        "quantize",
        tmp_path / "net.onnx",
        tmp_path / "x.npy",
        "-o",
        tmp_path / "q.safetensors",
    )
    refcnn(*command)
    got = refcnn.outputs(tmp_path / "q.safetensors", tmp_path / "x.npy")[0]
    assert np.abs(got - net(x).detach().numpy())[:, 4:].max() < 0.02
    assert "one int8 scale cannot hold both" in refcnn(*command, "--integer-io").stderr
