"""Models from ONNX Runtime's quantizer fold into integer layers and give its results."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.wide = nn.Conv2d(3, 8, 3, 2, 1), nn.Conv2d(8, 8, 3, padding=1, groups=8)
        self.side, self.up = nn.Conv2d(8, 5, 1), nn.ConvTranspose2d(13, 4, 2, 2)
        self.fc, self.rows = nn.Linear(13, 6), nn.Linear(12, 3, bias=False)

    def forward(self, x):
        x = F.relu6(self.stem(x))
        x = x + F.leaky_relu(self.wide(x), 0.2) * x.sigmoid()
        x = torch.cat([x, F.relu(self.side(F.max_pool2d(x, 3, 1, 1)))], 1)
        scores = self.fc(F.adaptive_avg_pool2d(x, 1).flatten(1))
        return scores, scores.softmax(1), self.rows(self.up(x)), F.avg_pool2d(x, 3, 1)


class Samples:
    def __init__(self, samples):
        self.left = iter(samples)

    def get_next(self):
        return next(({"x": x} for x in self.left), None)


def quantized(folder, samples, **options):
    torch.manual_seed(1)
    example = (torch.from_numpy(samples[0]),)
    torch.onnx.export(Net(), example, folder / "real.onnx", input_names=["x"], dynamo=False)
    quantize_static(folder / "real.onnx", folder / "net.onnx", Samples(samples), **options)
    return folder / "net.onnx"


def output_steps(path):
    graph = onnx.load(path).graph
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    makers = {node.output[0]: node for node in graph.node}
    return [stored[makers[output.name].input[1]] for output in graph.output]


@pytest.mark.parametrize(
    ("form", "activations", "weights", "per_channel"),
    [
        (QuantFormat.QDQ, QuantType.QInt8, QuantType.QInt8, True),
        (QuantFormat.QDQ, QuantType.QUInt8, QuantType.QUInt8, False),
        (QuantFormat.QDQ, QuantType.QInt16, QuantType.QInt8, False),
        (QuantFormat.QOperator, QuantType.QUInt8, QuantType.QInt8, True),
        (QuantFormat.QOperator, QuantType.QUInt8, QuantType.QUInt8, False),
    ],
)
def test_gives_onnx_runtimes_steps(refcnn, tmp_path, form, activations, weights, per_channel):
    samples = np.random.default_rng(1).normal(size=(8, 1, 3, 12, 12)).astype(np.float32)
    # With whole bytes as weights, ONNX Runtime's sums saturate on some processors.
    types = {"activation_type": activations, "weight_type": weights, "reduce_range": True}
    path = quantized(tmp_path, samples, quant_format=form, per_channel=per_channel, **types)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    want = onnxruntime.InferenceSession(path, options).run(None, {"x": samples[0]})
    np.save(tmp_path / "x.npy", samples[0])
    refcnn("convert", path, tmp_path / "net.json")
    for model, backend in ((path, "reference"), (tmp_path / "net.json", "fast")):
        got = refcnn.outputs(model, tmp_path / "x.npy", "--backend", backend)
        for g, w, step in zip(got, want, output_steps(path), strict=True):
            # ONNX leaves ties open, so a few values may be a step apart. Steps of 16 bits are as
            # small as float32's errors on the way.
            assert np.abs(g - w).max() <= step * (3.5 if activations == QuantType.QInt16 else 1.5)
            assert activations == QuantType.QInt16 or np.isclose(g, w).mean() > 0.98

    layers = json.loads((tmp_path / "net.json").read_text())["layers"]
    integer = {"conv", "linear", "add", "mul"} | (
        {"conv_transpose"} if form == QuantFormat.QDQ else set()
    )
    if activations != QuantType.QInt16:
        assert [x["name"] for x in layers if x["op"] in integer and "requantize" not in x] == []
