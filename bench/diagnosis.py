"""Times `refcnn verify` on ResNet-18 ports with one mistake: a full trace, and the output alone."""

from __future__ import annotations

import argparse
import copy
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torchvision
from numpy.typing import NDArray
from torch import Tensor, nn

Arrays = dict[str, NDArray[np.float32]]


def other_epsilon(net: nn.Module) -> None:
    for module in net.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.eps = 1e-3


def flip_one_kernel(net: nn.Module) -> None:
    weight = net.get_parameter("layer3.0.conv2.weight")
    weight.copy_(weight.flip(2, 3))


def drop_first_bias(net: nn.Module) -> None:
    """The search goes from the last layer to the first, so this is its slow case."""
    net.get_parameter("bn1.bias").zero_()


MISTAKES: dict[str, tuple[Callable[[nn.Module], None], str]] = {
    "batchnorm-epsilon": (other_epsilon, "bn1"),
    "kernel-flipped": (flip_one_kernel, "layer3.0.conv2"),
    "bias-missing": (drop_first_bias, "bn1"),
}


def make_network() -> nn.Module:
    """With batch norm calibrated, so that activations stay near 1 as in a trained network."""
    torch.manual_seed(0)
    net: nn.Module = torchvision.models.resnet18()
    for module in net.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
            nn.init.normal_(module.bias, 0.1, 0.2)
    net(torch.randn(2, 3, 224, 224))
    return net.eval()


def record(net: nn.Module, x: Tensor) -> Arrays:
    names = {module: name for name, module in net.named_modules() if not list(module.children())}
    trace = {"input": x.numpy()}

    def keep(module: nn.Module, _inputs: object, output: Tensor) -> None:
        name = names[module]
        trace[f"{name}@1" if name in trace else name] = output.numpy().copy()

    for module in names:
        module.register_forward_hook(keep)
    net(x)
    return trace


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("refcnn", type=Path)
    parser.add_argument("--only", choices=MISTAKES)
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    net, x = make_network(), torch.randn(1, 3, 224, 224)
    print("| Mistake | Trace | Seconds | Named |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        model, path = Path(folder, "resnet18.pth"), Path(folder, "trace.npz")
        torch.save(net.state_dict(), model)
        for cause in [options.only] if options.only else MISTAKES:
            plant, layer = MISTAKES[cause]
            port = copy.deepcopy(net)
            plant(port)
            full = record(port, x)
            ends = {name: full[name] for name in ("input", "fc")}
            for label, trace in (("every layer", full), ("output", ends)):
                np.savez(path, allow_pickle=False, **trace)
                start = time.perf_counter()
                command = [options.refcnn, "verify", model, path, "--json"]
                done = subprocess.run(command, capture_output=True, check=False)
                seconds = time.perf_counter() - start
                found = [(f["layer"], f["cause"]) for f in json.loads(done.stdout)["findings"]]
                named = "yes" if found[:1] == [(layer, cause)] else f"NO: {found[:1]}"
                print(f"| {cause} from {layer} | {label} | {seconds:.1f} | {named} |", flush=True)


if __name__ == "__main__":
    main()
