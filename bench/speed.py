"""Times refcnn beside ONNX Runtime, OpenVINO and ncnn, and writes the figures into docs/."""

import argparse
import json
import os
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

import networks
import numpy as np
import report

ROOT = Path(__file__).resolve().parents[1]
REFCNN = ROOT / "build" / "bin" / "refcnn"
FILES = ROOT / "build" / "bench"
PEERS = {"ONNX Runtime": "onnxruntime", "OpenVINO": "openvino", "ncnn": "ncnn"}
TOLERANCE = 1e-4
RUNS_BY_SIZE = {"1x3x224x224": 30, "10x3x224x224": 3, "1x3x708x708": 3}

# What each turn measured, by engine or by input size.
Results = dict[str, list[dict[str, Any]]]


@dataclass(frozen=True)
class Setting:
    title: str
    threads: int
    peers: tuple[str, ...]
    avx2: bool = False

    @property
    def flags(self) -> tuple[object, ...]:
        return ("--threads", self.threads, *(("--isa", "avx2") if self.avx2 else ()))


SETTINGS = (
    Setting("One thread", 1, tuple(PEERS)),
    Setting("Two threads", 2, tuple(PEERS)),
    Setting("One thread, held to AVX2", 1, ("OpenVINO",), avx2=True),
)


def output_of(*command: object, **environment: str) -> str:
    words = [str(word) for word in command]
    env = os.environ | environment
    return subprocess.run(words, check=True, capture_output=True, text=True, env=env).stdout


def bench(model: Path, *flags: object) -> dict[str, Any]:
    result = json.loads(output_of(REFCNN, "bench", model, "--json", *flags))
    return result | {"first_answer_ms": result["load_ms"] + result["first_ms"]}


def require_correct(engine: str, folder: Path, output: np.ndarray) -> None:
    expected = np.load(folder / "expected.npy").ravel()
    error = np.abs(output.ravel() - expected).max() / np.abs(expected).max()
    if not error <= TOLERANCE:
        sys.exit(f"{engine} is off by {error:.1e} on {folder.name}")


def time_peer(peer: str, folder: Path, setting: Setting) -> dict[str, Any]:
    limit = {"ONEDNN_MAX_CPU_ISA": "AVX2"} if setting.avx2 else {}
    script = Path(__file__).with_name("peer.py")
    printed = output_of(sys.executable, script, PEERS[peer], folder, setting.threads, **limit)
    result = json.loads(printed)
    require_correct(peer, folder, np.array(result["output"]))
    return result


def require_own_correct(folder: Path, setting: Setting) -> None:
    output = folder / "output.npy"
    output_of(
        REFCNN, "run", folder / "net.onnx", folder / "input.npy", "-o", output, *setting.flags
    )
    require_correct("refcnn", folder, np.load(output))


def race(folder: Path, setting: Setting, results: Results) -> None:
    """Adds one turn of each engine."""
    for peer in setting.peers:
        results[peer].append(time_peer(peer, folder, setting))
    runs = max(5, int(250 / results[setting.peers[0]][-1]["median_ms"]))
    results["refcnn"].append(bench(folder / "net.onnx", "--runs", runs, *setting.flags))


def time_sizes(folder: Path, results: Results) -> None:
    """Adds one turn at each input size."""
    if folder.name in networks.TORCHVISION:
        for shape, runs in RUNS_BY_SIZE.items():
            results[shape].append(bench(folder / "net.pth", "--input-shape", shape, "--runs", runs))


def best(results: list[dict[str, Any]], field: str) -> float:
    return min(result[field] for result in results)


def growth(sizes: Results) -> list[str]:
    """The time for ten times the samples, and for ten times the pixels, over the time for one."""
    if not sizes:
        return ["", ""]
    one, *larger = (best(result, "median_ms") for result in sizes.values())
    return [f"{time / one:.1f}" for time in larger]


def costs_row(folder: Path, results: Results, sizes: Results) -> list[str]:
    weights = (folder / "net.onnx").stat().st_size / 1e6
    first_answers = (best(results[name], "first_answer_ms") for name in ("refcnn", "ONNX Runtime"))
    peak = max(result.get("peak_memory_mb", np.nan) for result in results["refcnn"])
    figures = [f"{figure:.1f}" for figure in (*first_answers, weights, peak)]
    return [folder.name, *figures, *growth(sizes)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=8)
    rounds = parser.parse_args().rounds
    folders = [FILES / name for name in networks.NAMES]
    for folder in folders:
        networks.export(folder.name, folder)

    races: dict[tuple[Path, Setting], Results] = {}
    for setting, folder in product(SETTINGS, folders):
        require_own_correct(folder, setting)
        races[folder, setting] = {engine: [] for engine in ("refcnn", *setting.peers)}
    sizes: dict[Path, Results] = {folder: defaultdict(list) for folder in folders}
    # A round covers everything, so that a busy minute on the host cannot spoil all of one figure.
    for _ in range(rounds):
        for (folder, setting), results in races.items():
            race(folder, setting, results)
        for folder, results in sizes.items():
            time_sizes(folder, results)

    tables: dict[str, report.Times] = defaultdict(dict)
    for (folder, setting), results in races.items():
        times = {engine: best(turns, "median_ms") for engine, turns in results.items()}
        tables[setting.title][folder.name] = times
    costs = [costs_row(folder, races[folder, SETTINGS[0]], sizes[folder]) for folder in folders]
    machine = bench(folders[0] / "net.onnx", "--profile")
    versions = {peer: version(package) for peer, package in PEERS.items()}
    print(report.write(ROOT / "docs", tables, costs, report.conditions(machine, versions, rounds)))


if __name__ == "__main__":
    main()
