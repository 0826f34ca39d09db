"""The networks that are timed, saved in the form that each engine takes."""

from collections import OrderedDict
from pathlib import Path

import numpy as np
import pnnx
import torch
import torchvision
from torch import nn

TORCHVISION = (
    "resnet18",
    "resnet50",
    "squeezenet1_1",
    "mobilenet_v2",
    "mobilenet_v3_small",
    "shufflenet_v2_x1_0",
    "efficientnet_b0",
)
NAMES = ("lenet", *TORCHVISION)


def lenet() -> nn.Module:
    features = [nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)]
    features += [nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
    head = [nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)]
    # pnnx cannot convert modules whose names are only numbers.
    parts = {"features": nn.Sequential(*features), "head": nn.Sequential(*head, nn.LogSoftmax(1))}
    return nn.Sequential(OrderedDict(parts))


def calibrated(name: str) -> tuple[nn.Module, torch.Tensor]:
    """A network whose values stay near 1, as a trained one's do, and an input for it."""
    torch.manual_seed(0)
    model = lenet() if name == "lenet" else torchvision.models.get_model(name)
    shape = (1, 28, 28) if name == "lenet" else (3, 224, 224)
    for module in model.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(module.weight)
        elif isinstance(module, nn.BatchNorm2d):
            module.momentum = 1
            nn.init.uniform_(module.weight, 0.4, 0.8)
            nn.init.normal_(module.bias, 0.1, 0.1)
    model.train()(torch.randn(4, *shape))
    return model.eval(), torch.randn(1, *shape)


@torch.no_grad()
def export(name: str, folder: Path) -> None:
    """Writes the network's files, its input and its float64 output, unless they are there."""
    if (folder / "expected.npy").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    model, x = calibrated(name)
    torch.save(model.state_dict(), folder / "net.pth")
    torch.onnx.export(model, (x,), folder / "net.onnx", dynamo=False)
    torch.jit.trace(model, x).save(folder / "net.pt")
    pnnx.convert(str(folder / "net.pt"), x, fp16=False)
    np.save(folder / "input.npy", x.numpy())
    np.save(folder / "expected.npy", model.double()(x.double()).numpy())
