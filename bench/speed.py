"""Times refcnn beside ONNX Runtime, OpenVINO and ncnn, and writes the figures into docs/."""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import version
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


@dataclass(frozen=True)
class Setting:
    title: str
    threads: int
    peers: tuple[str, ...]
    avx2: bool = False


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


def race(folder: Path, setting: Setting, rounds: int) -> dict[str, list[dict[str, Any]]]:
    """Each engine's results, from rounds in which they take turns."""
    flags = ("--threads", setting.threads, *(("--isa", "avx2") if setting.avx2 else ()))
    model, output = folder / "net.onnx", folder / "output.npy"
    output_of(REFCNN, "run", model, folder / "input.npy", "-o", output, *flags)
    require_correct("refcnn", folder, np.load(output))
    results: dict[str, list[dict[str, Any]]] = {name: [] for name in ("refcnn", *setting.peers)}
    for _ in range(rounds):
        for peer in setting.peers:
            results[peer].append(time_peer(peer, folder, setting))
        runs = max(5, int(250 / results[setting.peers[0]][-1]["median_ms"]))
        results["refcnn"].append(bench(model, "--runs", runs, *flags))
    return results


def best(results: list[dict[str, Any]], field: str) -> float:
    return min(result[field] for result in results)


def growth(folder: Path, rounds: int) -> list[str]:
    """The time for ten times the samples, and for ten times the pixels, over the time for one."""
    if folder.name not in networks.TORCHVISION:
        return ["", ""]
    runs = {"1x3x224x224": 30, "10x3x224x224": 3, "1x3x708x708": 3}
    results: dict[str, list[dict[str, Any]]] = {shape: [] for shape in runs}
    for _ in range(rounds):
        for shape, count in runs.items():
            results[shape].append(
                bench(folder / "net.pth", "--input-shape", shape, "--runs", count)
            )
    one, *larger = (best(result, "median_ms") for result in results.values())
    return [f"{time / one:.1f}" for time in larger]


def costs_row(folder: Path, results: dict[str, list[dict[str, Any]]], rounds: int) -> list[str]:
    weights = (folder / "net.onnx").stat().st_size / 1e6
    first_answers = (best(results[name], "first_answer_ms") for name in ("refcnn", "ONNX Runtime"))
    peak = max(result.get("peak_memory_mb", np.nan) for result in results["refcnn"])
    figures = [f"{figure:.1f}" for figure in (*first_answers, weights, peak)]
    return [folder.name, *figures, *growth(folder, rounds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    folders = [FILES / name for name in networks.NAMES]
    for folder in folders:
        networks.export(folder.name, folder)

    tables: dict[str, report.Times] = {}
    costs = []
    for setting in SETTINGS:
        for folder in folders:
            results = race(folder, setting, rounds)
            times = {engine: best(result, "median_ms") for engine, result in results.items()}
            tables.setdefault(setting.title, {})[folder.name] = times
            if setting is SETTINGS[0]:
                costs.append(costs_row(folder, results, rounds))
    machine = bench(folders[0] / "net.onnx", "--profile")
    versions = {peer: version(package) for peer, package in PEERS.items()}
    print(report.write(ROOT / "docs", tables, costs, report.conditions(machine, versions, rounds)))


if __name__ == "__main__":
    main()
