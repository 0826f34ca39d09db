"""Runs `refcnn eval` on Fashion-MNIST's test pictures, and prints its accuracy, time and memory.

A tenth of the pictures is timed too, to show that the time grows in step with their number and the
memory does not. It needs Debian's dataset-fashion-mnist and GNU time.
"""

import argparse
import json
import runpy
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from PIL import Image

SAMPLE = Path(__file__).resolve().parents[1] / "samples" / "fashion-mnist"


def measure(command: list[str | Path], runs: int) -> tuple[int, float, float]:
    """The pictures that were right, and the least seconds and megabytes of several runs."""
    seconds, megabytes = [], []
    for _ in range(runs):
        start = time.perf_counter()
        # A child of this process would count PyTorch's memory as its own.
        done = subprocess.run(["time", "-f", "%M", *command], check=True, capture_output=True)
        seconds.append(time.perf_counter() - start)
        megabytes.append(int(done.stderr.split()[-1]) / 1024)
    result = json.loads(done.stdout)
    return round(result["top1"] * result["samples"]), min(seconds), min(megabytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("refcnn", type=Path)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--threads", default="1")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()

    training = runpy.run_path(str(SAMPLE / "train.py"))
    pixels, classes = training["read_split"](training["DATA"], "t10k")
    pixels, classes = pixels[: args.count], classes[: args.count]
    net = training["Net"]().eval()
    net.load_state_dict(torch.load(SAMPLE / "model.pth"))
    with torch.no_grad():
        scores = torch.cat([net(batch) for batch in training["normalized"](pixels).split(250)])
    right = scores.argmax(1) == classes

    print("| Pictures | Right in PyTorch | Right in refcnn | Seconds | Peak memory, MB |")
    print("|---|---|---|---|---|")
    times = []
    for count in (len(pixels) // 10, len(pixels)):
        with TemporaryDirectory() as folder:
            for index in range(10):
                Path(folder, str(index)).mkdir()
            for i in range(count):
                Image.fromarray(pixels[i]).save(Path(folder, str(int(classes[i])), f"{i}.png"))
            command = [args.refcnn.resolve(), "eval", SAMPLE / "model.pth", folder, "--json"]
            command += ["--graph", SAMPLE / "model.json", "--threads", args.threads]
            own, seconds, megabytes = measure(command, args.runs)
        times.append(seconds)
        print(f"| {count} | {int(right[:count].sum())} | {own} | {seconds:.3f} | {megabytes:.1f} |")
    print(f"Ten times the pictures took {times[1] / times[0]:.2f} times as long.")


if __name__ == "__main__":
    main()
