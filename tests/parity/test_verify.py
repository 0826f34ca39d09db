"""`refcnn verify` on ports that share no code with it: in C, in PyTorch and in ONNX Runtime."""

import copy
import json
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn

ROOT = Path(__file__).resolve().parents[2]
SAMPLE = ROOT / "samples" / "fashion-mnist"
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def findings(refcnn, *args, wrong):
    report = json.loads(refcnn("verify", *args, "--json", status=int(wrong)).stdout)
    return [(finding["layer"], finding["cause"]) for finding in report["findings"]]


C_MISTAKES = {
    "": None,
    "unscaled": ("input", "input-scale"),
    "flipped": ("conv1", "kernel-flipped"),
    "epsilon": ("bn1", "batchnorm-epsilon"),
    "no-sqrt": ("bn1", "variance-as-std"),
    "no-residual": ("block.add", "residual-missing"),
    "channels-last": ("flatten", "flatten-order"),
    "no-bias": ("fc", "bias-missing"),
}


@pytest.mark.parametrize("flags", ["-O0", "-O3 -ffast-math -march=native"])
def test_c_port(refcnn, tmp_path, flags):
    port = ROOT / "samples" / "c-port"
    include = f"-I{ROOT}/include/refcnn"
    command = ["cc", "-std=c99", *flags.split(), include, port / "port.c", "-lm", "-o", "port"]
    subprocess.run(command, cwd=tmp_path, check=True)
    refcnn("convert", SAMPLE / "model.pth", tmp_path / "weights.bin", "--dtype", "float32")
    (tmp_path / "trace").mkdir()
    model = (SAMPLE / "model.pth", "--graph", SAMPLE / "model.json")
    picture = port / "sneaker.pgm"
    for mistake, wanted in C_MISTAKES.items():
        subprocess.run(
            ["./port", "weights.bin", picture, *mistake.split()], cwd=tmp_path, check=True
        )
        for trace in ("trace", "trace/fc.npy"):
            got = findings(refcnn, *model, tmp_path / trace, "--input", picture, wrong=bool(wanted))
            assert got[:1] == ([wanted] if wanted else []), (mistake, trace)
            assert {cause for _, cause in got[1:]} <= {cause for _, cause in got[:1]}


def test_int8_port_from_its_log(refcnn, tmp_path):
    port = ROOT / "samples" / "c-port"
    include = f"-I{ROOT}/include/refcnn"
    command = ["cc", "-std=c99", "-O2", include, port / "port_int8.c", "-lm", "-o", "port"]
    subprocess.run(command, cwd=tmp_path, check=True)
    refcnn("convert", SAMPLE / "model.pth", tmp_path / "weights.bin", "--dtype", "float32")
    log, picture = tmp_path / "uart.log", port / "sneaker.pgm"
    given = (SAMPLE / "model.pth", log, "--graph", SAMPLE / "model.json", "--input", picture)
    for mistake, wanted in {
        "": [],
        "short-loop": [("block.conv2", "terms-missing")],
        "bias-unshifted": [("bn1", "bias-wrong")],
    }.items():
        command = ["./port", "weights.bin", picture, *mistake.split()]
        log.write_bytes(subprocess.check_output(command, cwd=tmp_path))
        assert findings(refcnn, *given, wrong=bool(wanted)) == wanted


LAYERS = [
    {"name": "0", "op": "conv", "padding": 1},
    {"name": "1", "op": "batch_norm"},
    {"name": "2", "op": "relu"},
    {"name": "3", "op": "max_pool", "kernel_size": 3, "stride": 2},
    {"name": "4", "op": "conv"},
    {"name": "5", "op": "adaptive_avg_pool", "output_size": 2},
    {"name": "6", "op": "flatten"},
    {"name": "7", "op": "linear"},
]


def tf32(x):
    return ((x.contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


def prepare(pixels, mistakes):
    if "no-antialias" in mistakes:
        x = torch.from_numpy(pixels).permute(2, 0, 1)[None].float()
        x = F.interpolate(x, (24, 24), mode="bilinear")[0]
    else:
        resized = Image.fromarray(pixels).resize((24, 24), Image.Resampling.BILINEAR)
        x = torch.from_numpy(np.array(resized)).permute(2, 0, 1).float()
    x = (x / 255 - torch.tensor(MEAN)[:, None, None]) / torch.tensor(STD)[:, None, None]
    return (x.flip(0) if "bgr-after" in mistakes else x)[None]


def port_trace(net, pixels, mistakes):
    net, x = copy.deepcopy(net), prepare(pixels, mistakes)
    net[1].eps = 1e-3 if "epsilon" in mistakes else 1e-5
    net[3].ceil_mode = "ceil" in mistakes
    trace = {"input": x.numpy()}
    for name, layer in net.named_children():
        if isinstance(layer, nn.Conv2d):
            w = layer.weight
            if "ohwi" in mistakes:
                w.copy_(w.permute(0, 2, 3, 1).reshape(w.shape).clone())
            if "tf32" in mistakes:
                x = tf32(x)
                w.copy_(tf32(w))
            if "bfloat16" in mistakes:
                x = x.bfloat16().float()
                w.copy_(w.bfloat16())
        x = layer(x)
        trace[name] = x.numpy()
    return trace


@pytest.mark.parametrize(
    ("mistakes", "wanted"),
    [
        ("", []),
        ("ceil", [("3", "ceil-mode")]),
        ("no-antialias", [("input", "resize-convention")]),
        ("bgr-after", [("input", "channels-swapped")]),
        ("ohwi", [("0", "weight-layout"), ("4", "weight-layout")]),
        ("tf32", [("0", "reduced-precision"), ("4", "reduced-precision")]),
        ("bfloat16", [("0", "reduced-precision"), ("4", "reduced-precision")]),
        ("bgr-after epsilon", [("input", "channels-swapped"), ("1", "batchnorm-epsilon")]),
    ],
)
@torch.no_grad()
def test_pytorch_port(refcnn, tmp_path, mistakes, wanted):
    torch.manual_seed(0)
    stem = (nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2))
    head = (nn.Conv2d(8, 8, 3), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(32, 20))
    net = nn.Sequential(*stem, *head).eval()
    net[1].running_var.uniform_(0.2, 1)
    torch.save(net.state_dict(), tmp_path / "net.pth")
    image = {"resize": 24, "mean": MEAN, "std": STD}
    inputs = [{"name": "input", "shape": [1, 3, 24, 24], "image": image}]
    (tmp_path / "net.json").write_text(
        json.dumps({"refcnn": 1, "inputs": inputs, "layers": LAYERS})
    )
    pixels = np.random.default_rng(0).integers(256, size=(61, 61, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "picture.png")

    trace = port_trace(net, pixels, mistakes.split())
    model = (tmp_path / "net.pth", tmp_path / "trace.npz", "--graph", tmp_path / "net.json")
    for kept in (trace, {"output": trace["7"]}):
        np.savez(tmp_path / "trace.npz", **kept)
        got = findings(refcnn, *model, "--input", tmp_path / "picture.png", wrong=bool(wanted))
        assert got == wanted, list(kept)


@torch.no_grad()
def test_deep_network_raises_no_alarm(refcnn, tmp_path):
    torch.manual_seed(0)
    net = nn.Sequential()
    for activation in [nn.ReLU, nn.SiLU, nn.GELU, nn.Hardswish, nn.Tanh] * 8:
        net.extend([nn.Conv2d(16, 16, 3, padding=1), nn.BatchNorm2d(16, momentum=1), activation()])
    net(torch.randn(8, 16, 24, 24))
    x, path, trace = torch.randn(1, 16, 24, 24), tmp_path / "net.onnx", tmp_path / "trace.npz"
    torch.onnx.export(net.eval(), (x,), path, dynamo=False, input_names=["input"])
    (theirs,) = onnxruntime.InferenceSession(path).run(None, {"input": x.numpy()})
    for output in (theirs, net(x).numpy()):
        np.savez(trace, input=x.numpy(), output=output)
        assert findings(refcnn, path, trace, wrong=False) == []
