"""Every elementwise operator gives its source's type and values, on the values at the edges."""

import operator
import subprocess
from functools import partial
from math import inf, nan

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from onnx import helper, numpy_helper

pytestmark = pytest.mark.filterwarnings("ignore")

REALS = [0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 3, -3, 0.1, 1e-8, -1e-8, 1e-30, 20.5, -20.5]
REALS += [1e-40, 100, -100, 255.5, 16777216, 1e20, -1e20, inf, -inf, nan]
TYPES = ["float32", "uint8", "int8", "int16", "int32", "int64", "bool"]


def special_values(dtype, seed):
    random = np.random.default_rng(seed)
    if dtype == "bool":
        return np.array([False, True])
    if dtype.startswith("float"):
        return np.concatenate([REALS, random.normal(0, 3, 6)]).astype(dtype)
    info = np.iinfo(dtype)
    edges = [0, 1, 2, 3, 7, -1, -2, -7, info.max, info.max - 1, info.min + 1]
    drawn = random.integers(info.min, info.max, 3, dtype).tolist()
    return np.array([v for v in edges if v >= info.min] + drawn, dtype)


def operands(dtype, other=None):
    """Every pair of special values."""
    a, b = np.meshgrid(special_values(dtype, 1), special_values(other or dtype, 2), indexing="ij")
    return {"a": np.ascontiguousarray(a), "b": np.ascontiguousarray(b)}


def differences(refcnn, model, inputs, wanted):
    """For each output that is wrong on some back end, its first wrong element."""
    np.savez(refcnn.folder / "in.npz", **inputs)
    shipped = refcnn.folder / "shipped.safetensors"
    refcnn("convert", model, shipped)
    wrong = {}
    for path, backend in ((model, "reference"), (shipped, "fast")):
        outputs = refcnn.outputs(path, refcnn.folder / "in.npz", "--backend", backend)
        for (name, want), got in zip(wanted.items(), outputs, strict=True):
            if want.dtype.kind == "f" and got.dtype.kind == "f":
                same = np.isclose(got.astype(want.dtype), want, 2e-5, 1e-37, equal_nan=True)
                if name in ABSOLUTE:
                    same |= np.isclose(got, want, 0, 1e-6)
            else:
                same = (got == want) & (got.dtype == want.dtype)
            if not same.all():
                at = tuple(np.argwhere(~same)[0])
                given = [x[at] for x in inputs.values()] if len(at) == 2 else at
                wrong[f"{name}, {backend}"] = f"{given}: {got[at]!r}, not {want[at]!r}"
    return "\n".join(f"{name}: {text}" for name, text in wrong.items())


# The sources' own float32 formulas cancel near these functions' zeros.
ABSOLUTE = {"gelu", "gelu_tanh", "hardsigmoid", "hardswish", "Elu", "Selu", "Celu", "Sigmoid"}
ABSOLUTE |= {"HardSigmoid", "HardSwish", "Gelu", "Mish", "Softplus"}

UNARY = """abs neg sign floor ceil round trunc sqrt rsqrt reciprocal square exp expm1 log log1p log2
    log10 erf tanh sigmoid sin cos relu isnan isinf isfinite nan_to_num logical_not bitwise_not"""
ACTIVATIONS = """relu6 elu selu celu gelu silu mish hardsigmoid hardswish hardtanh leaky_relu
    softplus softsign logsigmoid hardshrink softshrink"""
BINARY = """add sub mul div pow minimum maximum fmod remainder floor_divide eq ne lt le gt ge
    logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor"""
DIVIDING = ("fmod", "remainder", "floor_divide", "div_floor", "div_trunc")


def of_first(function, *arguments, **options):
    return lambda a, b: function(a, *arguments, **options)


TORCH = {
    **{name: of_first(getattr(torch, name)) for name in UNARY.split()},
    **{name: of_first(getattr(F, name)) for name in ACTIVATIONS.split()},
    **{name: getattr(torch, name) for name in BINARY.split()},
    **{
        f"{name} {number}": of_first(getattr(operator, name), number)
        for name in ("add", "mul", "truediv", "floordiv", "mod", "pow", "lt", "eq")
        for number in (3, 0.1, 0.5)
    },
    **{f"to {name}": of_first(torch.Tensor.to, getattr(torch, name)) for name in TYPES},
    **{
        f"through {name}": lambda a, b, name=name: a.to(getattr(torch, name)).float()
        for name in ("float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")
    },
    "gelu_tanh": of_first(F.gelu, approximate="tanh"),
    "div_floor": partial(torch.div, rounding_mode="floor"),
    "div_trunc": partial(torch.div, rounding_mode="trunc"),
    "add alpha": partial(torch.add, alpha=2),
    "rsub": lambda a, b: 3 - a,
    "clamp": of_first(torch.clamp, 1, 5),
    "clamp real": of_first(torch.clamp, -0.5, 2.5),
    "clamp tensor": lambda a, b: torch.clamp(a, min=b),
    "threshold": of_first(F.threshold, 1, 7),
    "where": lambda a, b: torch.where(a > b, a, b),
    "masked_fill": lambda a, b: a.masked_fill(b > 1, 5),
    "shift": lambda a, b: (a >> 2) + (a << 3),
    "pad": lambda a, b: F.pad(a[:, 1:], (1, 0), value=100),
    "sum": lambda a, b: b[:, :9].sum(1),
    "cumsum": lambda a, b: b.cumsum(1) if not b.is_floating_point() else b[:, -9:].cumsum(1),
    "amax": lambda a, b: torch.stack([a, b]).amax(0),
    "argmax": lambda a, b: torch.stack([a, b]).argmax(0),
    "argmin": lambda a, b: torch.stack([a, b], 1).min(1)[1],
    "any": lambda a, b: torch.stack([a, b]).any(0),
    "logsumexp": lambda a, b: torch.stack([a, b]).clamp(min=-inf).logsumexp(0) + 200,
}


class Functions(torch.nn.Module):
    def __init__(self, functions):
        super().__init__()
        self.functions = functions

    def forward(self, a, b):
        divisor = b if b.is_floating_point() else b.masked_fill(b == 0, 1)
        return [f(a, divisor if name in DIVIDING else b) for name, f in self.functions.items()]


def torch_model(folder, inputs):
    """Exports the functions that PyTorch has for these types."""
    a, b = map(torch.from_numpy, inputs.values())
    wanted = {}
    for name, function in TORCH.items():
        try:
            Functions({name: function})(a.to("meta"), b.to("meta"))
            # Strided operands take PyTorch's scalar code, which is right where, as in fmod with a
            # quotient that overflows, its vector code gives NaN.
            strided = (torch.stack([x, x], -1)[..., 0] for x in (a, b))
            wanted[name] = Functions({name: function})(*strided)[0].numpy()
        except (RuntimeError, TypeError, ValueError):
            continue
    program = torch.export.export(Functions({name: TORCH[name] for name in wanted}), (a, b))
    torch.export.save(program, folder / "net.pt2")
    return folder / "net.pt2", wanted


@pytest.mark.parametrize(
    "types", [*TYPES, "uint8 int8", "int32 float32", "float32 bool", "int64 uint8"]
)
def test_pytorch(refcnn, tmp_path, types):
    inputs = operands(*types.split())
    model, wanted = torch_model(tmp_path, inputs)
    assert len(wanted) > 70
    assert differences(refcnn, model, inputs, wanted) == ""


def test_emitted_c(refcnn, tmp_path):
    for types in ("float32", "int8", "int64"):
        model, _ = torch_model(tmp_path, operands(types))
        refcnn("emit-c", model, "-o", tmp_path / types, "--self-test")
        command = "cc -std=c99 -pedantic -Wall -Werror -fsanitize=undefined *.c -lm && ./a.out"
        done = subprocess.run(command, shell=True, cwd=tmp_path / types, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b""), done.stdout


ONNX_UNARY = """Abs Neg Sign Floor Ceil Round Sqrt Reciprocal Exp Log Erf Tanh Sigmoid Relu Elu Selu
    Celu Gelu Mish Softplus Softsign HardSigmoid HardSwish LeakyRelu ThresholdedRelu IsNaN IsInf Not
    BitwiseNot"""
ONNX_BINARY = """Add Sub Mul Div Min Max Mod Equal Less LessOrEqual Greater GreaterOrEqual And Or
    Xor BitwiseAnd BitwiseOr BitwiseXor PRelu"""


def onnx_nodes(dtype):
    divisor = "b" if dtype == "float32" else "nonzero"
    for op in ONNX_UNARY.split():
        yield helper.make_node(op, ["a"], [op])
    for op in ONNX_BINARY.split():
        if (op, dtype) != ("Mod", "float32"):
            yield helper.make_node(op, ["a", divisor if op in ("Div", "Mod") else "b"], [op])
    if dtype != "int64":  # ONNX Runtime takes the remainder of these as doubles.
        yield helper.make_node("Mod", ["a", divisor], ["fmod"], fmod=1)
    yield helper.make_node("Clip", ["a", "one", "five"], ["Clip"])
    yield helper.make_node("Where", ["mask", "a", "b"], ["Where"])
    for name in TYPES if dtype != "float32" else ["bool"]:
        to = helper.np_dtype_to_tensor_dtype(np.dtype(name))
        yield helper.make_node("Cast", ["a"], [f"to_{name}"], to=to)


def onnx_model(nodes, inputs):
    a, b = inputs.values()
    stored = {"one": 1, "five": 5, "nonzero": np.where(b == 0, 1, b)}
    tensors = [numpy_helper.from_array(np.asarray(v).astype(a.dtype), k) for k, v in stored.items()]
    tensors.append(numpy_helper.from_array(np.indices(a.shape).sum(0) % 2 == 0, "mask"))
    element = helper.np_dtype_to_tensor_dtype(a.dtype)
    graph = helper.make_graph(
        nodes,
        "net",
        [helper.make_tensor_value_info(name, element, a.shape) for name in inputs],
        [helper.make_empty_tensor_value_info(node.output[0]) for node in nodes],
        tensors,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


@pytest.mark.parametrize("dtype", TYPES)
def test_onnx_runtime(refcnn, tmp_path, dtype):
    onnxruntime.set_default_logger_severity(4)
    inputs, nodes, wanted = operands(dtype), [], {}
    for node in onnx_nodes(dtype):
        try:
            session = onnxruntime.InferenceSession(onnx_model([node], inputs).SerializeToString())
        except Exception:  # It has no kernel for this type.
            continue
        nodes.append(node)
        (wanted[node.output[0]],) = session.run(None, inputs)
    if dtype == "float32":  # Here ONNX Runtime departs from ONNX's definitions.
        wanted["Erf"][np.isnan(inputs["a"])] = nan
        wanted["PRelu"] = np.where(inputs["a"] < 0, inputs["a"] * inputs["b"], inputs["a"])
    onnx.save(onnx_model(nodes, inputs), tmp_path / "net.onnx")
    assert len(nodes) > 10
    assert differences(refcnn, tmp_path / "net.onnx", inputs, wanted) == ""
