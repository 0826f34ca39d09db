"""Times `refcnn verify` on ResNet-18 ports with one mistake: a full trace, and the output alone.

It also compares its memory with that of `run`, and its time on ten times as many layers.
"""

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


def read_weights_late(net: nn.Module) -> None:
    """No list has this one, so the whole list is tried before the layer is measured."""
    weight = net.get_parameter("layer3.0.conv2.weight")
    weight.copy_(nn.functional.pad(weight.flatten(), (-2, 2)).view_as(weight))


MISTAKES: dict[str, tuple[Callable[[nn.Module], None], str]] = {
    "batchnorm-epsilon": (other_epsilon, "bn1"),
    "kernel-flipped": (flip_one_kernel, "layer3.0.conv2"),
    "bias-missing": (drop_first_bias, "bn1"),
    "weights-wrong": (read_weights_late, "layer3.0.conv2"),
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


def measured(*command: str | Path) -> tuple[float, float, bytes]:
    """Seconds, peak megabytes and standard output. GNU time keeps Python's memory out of it."""
    start = time.perf_counter()
    done = subprocess.run(["time", "-f", "%M", *command], capture_output=True, check=False)
    return time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024, done.stdout


def time_mistakes(refcnn: Path, folder: Path, causes: list[str]) -> None:
    net, x = make_network(), torch.randn(1, 3, 224, 224)
    model, path = folder / "resnet18.pth", folder / "trace.npz"
    torch.save(net.state_dict(), model)
    np.save(folder / "x.npy", x.numpy())
    _, plain, _ = measured(refcnn, "run", model, folder / "x.npy", "--backend", "reference")
    print("| Mistake | Trace | Seconds | Memory over `run`'s | Named |\n|---|---|---|---|---|")
    for cause in causes:
        plant, layer = MISTAKES[cause]
        port = copy.deepcopy(net)
        plant(port)
        full = record(port, x)
        traces = {"every layer": full, "output": {name: full[name] for name in ("input", "fc")}}
        if plant is read_weights_late:
            del traces["output"]  # Ten scores cannot be measured.
        for label, trace in traces.items():
            np.savez(path, allow_pickle=False, **trace)
            seconds, memory, report = measured(refcnn, "verify", model, path, "--json")
            found = [(f["layer"], f["cause"]) for f in json.loads(report)["findings"]]
            named = "yes" if found[:1] == [(layer, cause)] else f"NO: {found[:1]}"
            cells = (f"{cause} from {layer}", label, f"{seconds:.1f}", f"{memory / plain:.1f}")
            print("|", " | ".join(cells), f"| {named} |", flush=True)


def time_chain(refcnn: Path, folder: Path, count: int) -> float:
    """A full trace of so many small layers, of which the last is wrong."""
    layers = [{"name": f"l{i}", "op": ("tanh", "neg")[i % 2]} for i in range(count)]
    inputs = [{"name": "input", "shape": [1, 16]}]
    model = folder / "chain.json"
    model.write_text(json.dumps({"refcnn": 1, "inputs": inputs, "layers": layers}))
    x: NDArray[np.float32] = np.linspace(-1, 1, 16, dtype=np.float32)[None]
    trace = {"input": x}
    for i in range(count):
        x = trace[f"l{i}"] = -x if i % 2 and i + 1 < count else np.tanh(x)
    np.savez(folder / "chain.npz", allow_pickle=False, **trace)
    runs = [measured(refcnn, "verify", model, folder / "chain.npz", "--json") for _ in range(3)]
    assert [f["layer"] for f in json.loads(runs[0][2])["findings"]] == [f"l{count - 1}"]
    return min(run[0] for run in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("refcnn", type=Path)
    parser.add_argument("--only", choices=[*MISTAKES, "growth"])
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as folder:
        if causes := [cause for cause in MISTAKES if options.only in (None, cause)]:
            time_mistakes(options.refcnn, Path(folder), causes)
        if options.only in (None, "growth"):
            few, many = (time_chain(options.refcnn, Path(folder), n) for n in (10_000, 100_000))
            print(f"10,000 layers take {few:.2f} s, and 100,000 take {many / few:.1f} times that.")


if __name__ == "__main__":
    main()
