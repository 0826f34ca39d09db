"""ONNX files as converters and optimizers leave them give ONNX Runtime's results."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from onnx.helper import make_node as node
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")

X = np.random.default_rng(1).normal(size=(1, 3, 6, 8)).astype(np.float32)


def save(folder, nodes, outputs=("y",), functions=(), opset=17, **stored):
    stored["w"] = np.random.default_rng(2).normal(size=(4, 3, 3, 3)).astype(np.float32)
    graph = helper.make_graph(
        nodes,
        "net",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, X.shape)],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in stored.items()],
    )
    opsets = [helper.make_opsetid(*pair) for pair in (("", opset), ("own", 1), ("ai.onnx.ml", 1))]
    model = helper.make_model(graph, opset_imports=opsets, functions=functions, ir_version=9)
    onnx.save(model, folder / "net.onnx")
    np.save(folder / "x.npy", X)
    return folder / "net.onnx"


def check(refcnn, path, want=None):
    want = want or onnxruntime.InferenceSession(path).run(None, {"x": X})
    for backend in ("fast", "reference"):
        got = refcnn.outputs(path, refcnn.folder / "x.npy", "--backend", backend)
        for g, w in zip(got, want, strict=True):
            np.testing.assert_allclose(g, w, rtol=1e-4, atol=1e-4, strict=False)
            assert g.shape == w.shape


def test_unsorted_and_unused_nodes(refcnn, tmp_path):
    nodes = [node("Relu", ["c"], ["y"]), node("Tan", ["x"], ["t"]), node("Conv", ["x", "w"], ["c"])]
    check(refcnn, save(tmp_path, nodes))
    circle = save(tmp_path, [node("Relu", ["c"], ["y"]), node("Add", ["x", "y"], ["c"])])
    assert "circle" in refcnn("bench", circle, status=2).stderr


def function(name, nodes, **options):
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("own", 1)]
    return helper.make_function("own", name, ["a"], ["b"], nodes, opsets, **options)


def test_functions_with_attributes(refcnn, tmp_path):
    leak = node("LeakyRelu", ["a"], ["b"])
    leak.attribute.append(AttributeProto(name="alpha", ref_attr_name="slope", type=1))
    inner = function("Leak", [leak], attribute_protos=[helper.make_attribute("slope", 0.5)])
    twice = [
        node("Leak", ["a"], ["t"], domain="own"),
        node("Leak", ["t"], ["b"], domain="own", slope=3.0),
    ]
    calls = [node("Twice", ["x"], ["t"], domain="own"), node("Twice", ["t"], ["y"], domain="own")]
    check(
        refcnn,
        save(tmp_path, calls, functions=[inner, function("Twice", twice)]),
        [np.where(X < 0, 2.25 * X, X)],
    )
    endless = function("Twice", [node("Twice", ["a"], ["b"], domain="own")])
    message = refcnn("bench", save(tmp_path, calls, functions=[endless]), status=2).stderr
    assert "nested too deeply" in message


def test_if_on_sizes_only(refcnn, tmp_path):
    def branch(op):
        result = helper.make_tensor_value_info(op, TensorProto.FLOAT, None)
        two = numpy_helper.from_array(np.float32(2), f"{op}_two")
        return helper.make_graph([node(op, ["r", two.name], [op])], op, [], [result], [two])

    choice = node("If", ["large"], ["y"], then_branch=branch("Mul"), else_branch=branch("Sub"))
    nodes = [choice, node("Relu", ["x"], ["r"]), node("Greater", ["n", "bound"], ["large"])]
    for bound in (10, 1000):
        check(refcnn, save(tmp_path, [*nodes, node("Size", ["x"], ["n"])], bound=np.int64(bound)))
    on_values = save(tmp_path, [*nodes, node("ReduceMax", ["x"], ["n"])], bound=np.float32(0))
    assert "input's values" in refcnn("bench", on_values, status=2).stderr


def test_rarer_operators(refcnn, tmp_path):
    nodes = [
        node("LpNormalization", ["x"], ["a"], axis=1, p=1),
        node("LpPool", ["x"], ["b"], kernel_shape=[2, 3], pads=[1, 0, 0, 1], p=3),
        node("GlobalLpPool", ["x"], ["c"]),
        node("MeanVarianceNormalization", ["x"], ["d"]),
        node("CumSum", ["x", "two"], ["e"], exclusive=1, reverse=1),
        node("ReduceProd", ["x"], ["f"], axes=[1, 2]),
        node("ReduceLogSumExp", ["x"], ["g"], axes=[3], keepdims=0),
        node("Reshape", ["x", "column"], ["signal"]),
        node("STFT", ["signal", "two", "window"], ["h"]),
        node("DFT", ["signal"], ["i"], axis=1, onesided=1),
        node("Floor", ["x"], ["ties"]),
        node("ArgMax", ["ties"], ["l"], axis=3, select_last_index=1),
        node("ArgMin", ["ties"], ["m"], axis=1, keepdims=0),
        node("Shrink", ["x"], ["j"], bias=0.25),
        node("Einsum", ["x", "x"], ["k"], equation="nchw,ndhw->cd"),
    ]
    window = np.hanning(8).astype(np.float32)
    stored = {"two": np.int64(2), "column": np.int64([2, -1, 1]), "window": window}
    check(refcnn, save(tmp_path, nodes, "abcdefghijklm", **stored))


def test_saved_by_the_optimizer(refcnn, tmp_path):
    torch.manual_seed(1)
    activations = (nn.ReLU6(), nn.LeakyReLU(0.3), nn.Hardsigmoid(), nn.SiLU(), nn.GELU())
    layers = [layer for f in activations for layer in (nn.Conv2d(3, 3, 3, padding=1), f)]
    net = nn.Sequential(*layers, nn.Flatten(), nn.Linear(144, 9), nn.ELU(0.5), nn.Linear(9, 4))
    example = (torch.from_numpy(X),)
    torch.onnx.export(net, example, tmp_path / "plain.onnx", input_names=["x"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(tmp_path / "plain.onnx", options)
    assert "FusedConv" in {n.op_type for n in onnx.load(tmp_path / "fused.onnx").graph.node}
    np.save(tmp_path / "x.npy", X)
    check(refcnn, tmp_path / "fused.onnx")


def test_core_ml_classifier(refcnn, tmp_path):
    names = ["cat", "dog", "owl"]
    nodes = [
        node("ImageScaler", ["x"], ["s"], scale=2.0, bias=[1.0, 2.0, 3.0]),
        node("Crop", ["s"], ["c"], border=[1, 2, 3, 0]),
        node("Affine", ["c"], ["a"], alpha=0.5, beta=1.0),
        node("ScaledTanh", ["a"], ["t"], alpha=3.0, beta=0.25),
        node("GlobalAveragePool", ["t"], ["p"]),
        node("Flatten", ["p"], ["scores"]),
        node("ArgMax", ["scores"], ["best"], axis=1),
        node("ArrayFeatureExtractor", ["names", "best"], ["label"], domain="ai.onnx.ml"),
        node("ZipMap", ["scores"], ["y"], domain="ai.onnx.ml", classlabels_strings=names),
    ]
    path = save(tmp_path, nodes, ["label", "y"], opset=7, names=np.array(names, object))
    cropped = (2 * X + np.float32([1, 2, 3])[:, None, None])[:, :, 2:, 1:-3]
    check(refcnn, path, [(3 * np.tanh(0.25 * (0.5 * cropped + 1))).mean((2, 3))])
    (result,) = json.loads(refcnn("run", path, tmp_path / "x.npy", "--json").stdout)
    assert result["outputs"][0]["top"][0]["label"] == "owl"
