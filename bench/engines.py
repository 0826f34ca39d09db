"""One timed turn of refcnn or of a peer, and the check that its output is right."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
REFCNN = os.environ.get("REFCNN", ROOT / "build" / "bin" / "refcnn")
TURN_MS = 200
OWN_TOLERANCE = 1e-4
# MNN's Winograd tiles are large, and lose a digit.
PEER_TOLERANCE = 2e-3
# A peer may round in another way, and each layer passes the difference on.
QUANTIZED_PEER_TOLERANCE = 0.2

Turn = dict[str, Any]


def output_of(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


def own_turn(model: Path, *flags: object, runs: int) -> Turn:
    turn = json.loads(output_of(REFCNN, "bench", model, "--json", "--runs", runs, *flags))
    return turn | {"first_answer_ms": turn["load_ms"] + turn["first_ms"]}


@cache
def runs_in_turn(model: Path) -> int:
    return max(5, int(TURN_MS / own_turn(model, runs=3)["median_ms"]))


def own_output(model: Path, *flags: object) -> np.ndarray:
    output = model.with_name("output.npy")
    output_of(REFCNN, "run", model, model.with_name("input.npy"), "-o", output, *flags)
    return np.load(output)


def is_quantized(model: Path) -> bool:
    return not model.with_name("expected.npy").exists()


@cache
def expected_output(model: Path) -> np.ndarray:
    if is_quantized(model):
        return own_output(model, "--backend", "reference")
    return np.load(model.with_name("expected.npy"))


def error_of(output: np.ndarray, model: Path) -> float:
    expected: np.ndarray = expected_output(model).astype(np.float32).ravel()
    return float(np.abs(output.ravel() - expected).max() / np.abs(expected).max())


def require_own_correct(model: Path) -> None:
    error = error_of(own_output(model), model)
    if not error <= (0 if is_quantized(model) else OWN_TOLERANCE):
        sys.exit(f"refcnn is off by {error:.1e} on {model}")


def peer_turn(peer: str, model: Path) -> Turn | None:
    """None if the peer cannot run the network, or gets it wrong."""
    try:
        printed = output_of(sys.executable, Path(__file__).with_name("peer.py"), peer, model)
        error = error_of(np.load(model.with_name("output.npy")), model)
    except (subprocess.CalledProcessError, ValueError):
        print(f"{peer} fails on {model}", file=sys.stderr)
        return None
    if not error <= (QUANTIZED_PEER_TOLERANCE if is_quantized(model) else PEER_TOLERANCE):
        print(f"{peer} is off by {error:.1e} on {model}", file=sys.stderr)
        return None
    return json.loads(printed.splitlines()[-1])
