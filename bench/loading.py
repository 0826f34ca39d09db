"""Times listing and reading large checkpoints, beside torch.load, and how the time grows.

Build the reader first: cmake --build build --target read_checkpoint. Needs GNU time.
"""

import argparse
import subprocess
import tempfile
import time
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch


def best_ms(action: Callable[[], object]) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def command_ms(*command: str | Path) -> float:
    return best_ms(partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True))


def peak_mb(*command: str | Path) -> float:
    # A child of this process would count PyTorch's memory as its own.
    done = subprocess.run(["time", "-f", "%M", *command], capture_output=True, check=True)
    return int(done.stderr.split()[-1]) / 1024


def torch_load_and_crc(path: Path) -> None:
    for tensor in torch.load(path, weights_only=True).values():
        zlib.crc32(tensor.numpy())


def large_files(refcnn: Path, reader: Path, folder: Path, megabytes: int) -> None:
    state = {f"layer{i}.weight": torch.rand(500, 500) for i in range(megabytes)}
    pth, safe = folder / "large.pth", folder / "large.safetensors"
    torch.save(state, pth)
    safetensors.torch.save_file(state, safe)
    for path in (pth, safe):
        listing = (refcnn, "inspect", path)
        print(f"list {path.name}: {command_ms(*listing):.1f} ms, {peak_mb(*listing):.1f} MB")
    ours, theirs = command_ms(reader, pth), best_ms(partial(torch_load_and_crc, pth))
    print(f"read {pth.name}: {ours:.0f} ms, {ours / theirs:.2f} of torch.load with a CRC pass")


def write_scaled(path: Path, count: int) -> None:
    values = np.random.default_rng(1).random((count, 40))
    if path.suffix == ".csv":
        np.savetxt(path, values, delimiter=",")
    elif path.suffix == ".txt":
        path.write_text(str(values.tolist()))
    else:
        save = torch.save if path.suffix == ".pth" else safetensors.torch.save_file
        save({f"layer{i}.weight": torch.tensor(row) for i, row in enumerate(values)}, path)


def growth(refcnn: Path, folder: Path) -> None:
    for name in ("many.pth", "many.safetensors", "table.csv", "brackets.txt"):
        times = []
        for count in (3000, 30000):
            write_scaled(folder / name, count)
            times.append(command_ms(refcnn, "inspect", folder / name))
        print(f"ten times {name}: {times[1] / times[0]:.1f} times the time ({times[1]:.0f} ms)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--megabytes", type=int, default=500)
    options = parser.parse_args()
    refcnn = options.build / "bin" / "refcnn"
    reader = options.build / "samples" / "checkpoints" / "read_checkpoint"
    with tempfile.TemporaryDirectory() as folder:
        large_files(refcnn, reader, Path(folder), options.megabytes)
        growth(refcnn, Path(folder))


if __name__ == "__main__":
    main()
