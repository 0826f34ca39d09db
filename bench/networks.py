"""The float32 networks that are timed, saved in the form that each engine takes."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import other_networks as other
import pnnx
import timm
import torch
from onnxruntime import quantization
from torch import nn
from torchvision.models import get_model


@dataclass(frozen=True)
class Network:
    make: Callable[[], nn.Module]
    shape: tuple[int, ...] = (3, 224, 224)


def segmenter() -> nn.Module:
    return other.Only(get_model("lraspp_mobilenet_v3_large", weights_backbone=None), "out")


CLASSIC = (
    "resnet18",
    "resnet50",
    "squeezenet1_1",
    "mobilenet_v2",
    "mobilenet_v3_small",
    "shufflenet_v2_x1_0",
    "efficientnet_b0",
)
OTHERS = {
    "lenet": Network(other.lenet, (1, 28, 28)),
    "resnet20": Network(other.resnet20, (3, 32, 32)),
    "detector": Network(partial(other.Detector, 640), (3, 640, 640)),
    "anchor_detector": Network(partial(other.AnchorDetector, 240, 320), (3, 240, 320)),
    "unet": Network(other.UNet, (3, 161, 225)),
    "lraspp": Network(segmenter, (3, 257, 257)),
    "super_resolution": Network(other.super_resolution, (1, 128, 128)),
    "style_transfer": Network(other.style_transfer, (3, 128, 160)),
    "convnext_atto": Network(partial(timm.create_model, "convnext_atto")),
    "mobilenet_v4": Network(partial(timm.create_model, "mobilenetv4_conv_small"), (3, 256, 256)),
    "mobilevit": Network(partial(timm.create_model, "mobilevit_xxs"), (3, 192, 192)),
    "regnet_y_400mf": Network(partial(get_model, "regnet_y_400mf"), (3, 160, 160)),
    "densenet121": Network(partial(get_model, "densenet121"), (3, 97, 131)),
    "waveform": Network(other.waveform, (1, 16000)),
}
QUANTIZED = ("mobilenet_v1", "mobilenet_v2", "resnet18", "resnet50", "squeezenet1_1", "resnet20")
NETWORKS = {name: Network(partial(get_model, name)) for name in CLASSIC} | OTHERS
NETWORKS["mobilenet_v1"] = Network(partial(timm.create_model, "mobilenetv1_100"))


def calibrated(name: str) -> tuple[nn.Module, torch.Tensor]:
    """A network whose values stay near 1, as a trained one's do, and an input for it."""
    torch.manual_seed(0)
    model, shape = NETWORKS[name].make(), NETWORKS[name].shape
    for module in model.modules():
        if isinstance(module, nn.Conv1d | nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(module.weight)
            if module.bias is not None:
                nn.init.normal_(module.bias, 0, 0.1)
        elif isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.momentum = 1
            nn.init.uniform_(module.weight, 0.4, 0.8)
            nn.init.normal_(module.bias, 0.1, 0.1)
    model.train()(torch.randn(4, *shape))
    return model.eval(), torch.randn(1, *shape)


def convert_for_mnn(folder: Path) -> None:
    """The mnnconvert command reports to a server, and its library function does not."""
    flags = ["mnnconvert", "-f", "ONNX", "--modelFile", "net.onnx", "--MNNModel", "net.mnn"]
    program = f"import _tools; _tools.mnnconvert({flags})"
    subprocess.run([sys.executable, "-c", program], cwd=folder, check=True, capture_output=True)


@torch.no_grad()
def export(name: str, folder: Path) -> None:
    """Writes the network's files, its input and its float64 output, unless they are there."""
    if (folder / "expected.npy").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    model, x = calibrated(name)
    torch.save(model.state_dict(), folder / "net.pth")
    torch.onnx.export(model, (x,), folder / "net.onnx", dynamo=False)
    torch.jit.trace(model, x, check_trace=False).save(folder / "net.pt")
    converter = Path(pnnx.__file__).with_name("pnnx")
    shape = f"inputshape={list(x.shape)}".replace(" ", "")
    subprocess.run([converter, "net.pt", shape, "fp16=0"], cwd=folder, capture_output=True)
    convert_for_mnn(folder)
    np.save(folder / "input.npy", x.numpy())
    np.save(folder / "expected.npy", model.double()(x.double()).numpy())


class Samples(quantization.CalibrationDataReader):
    def __init__(self, x: torch.Tensor) -> None:
        self.feeds: Iterator[dict[str, np.ndarray]] = iter([{"input": x.numpy()}])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


@torch.no_grad()
def export_quantized(name: str, folder: Path) -> None:
    """Writes the network in ONNX's QDQ form, with uint8 values and int8 weights."""
    if (folder / "input.npy").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    model, x = calibrated(name)
    torch.onnx.export(model, (x,), folder / "float.onnx", dynamo=False, input_names=["input"])
    quantization.quantize_static(
        folder / "float.onnx",
        folder / "net.onnx",
        Samples(x),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    np.save(folder / "input.npy", x.numpy())
