"""Times refcnn beside five other engines, and writes the figures into docs/."""

import argparse
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatch
from importlib.metadata import version
from pathlib import Path

import engines
import networks
import numpy as np
import report
from engines import REFCNN, ROOT, Turn, own_turn, runs_in_turn
from PIL import Image

FILES = ROOT / "build" / "bench"
PACKAGES = {
    "ONNX Runtime": "onnxruntime",
    "OpenVINO": "openvino",
    "ncnn": "ncnn",
    "MNN": "MNN",
    "LiteRT": "ai-edge-litert",
}
FLOAT_PEERS = ("ONNX Runtime", "OpenVINO", "ncnn", "MNN")
CLASSIC, OTHERS, QUANTIZED = "Float32 classifiers at 224x224", "Float32, other kinds", "Exact int8"
# A shorter run gains too little from a second thread to be worth the table's room.
THREADED_FROM_MS = 3
BATCH, MORE_PIXELS = "10x3x224x224", "1x3x708x708"
FOLDER_MS = 1000


@dataclass
class Race:
    group: str
    model: Path
    peers: list[str]
    # By engine, or by one of refcnn's other settings.
    turns: dict[str, list[Turn]] = field(default_factory=lambda: defaultdict(list))

    @property
    def name(self) -> str:
        return self.model.parent.name

    def best(self, key: str, figure: str = "median_ms") -> float:
        return min(turn[figure] for turn in self.turns[key])

    def ratio(self, slower: str, faster: str) -> float | None:
        return self.best(slower) / self.best(faster) if self.turns[slower] else None


def races() -> Iterator[Race]:
    for group, names in ((CLASSIC, networks.CLASSIC), (OTHERS, networks.OTHERS)):
        for name in names:
            networks.export(name, FILES / name)
            yield Race(group, FILES / name / "net.onnx", [*FLOAT_PEERS])
    # Without VNNI, OpenVINO lets pairs of products saturate.
    exact = ["OpenVINO"] if "vnni" in Path("/proc/cpuinfo").read_text() else []
    for name in networks.QUANTIZED:
        networks.export_quantized(name, FILES / f"{name}.qdq")
        yield Race(QUANTIZED, FILES / f"{name}.qdq" / "net.onnx", ["ONNX Runtime", *exact])
    for model in sorted(FILES.glob("*.tflite/net.tflite")):
        yield Race(QUANTIZED, model, ["LiteRT", *exact])


def time_engines(race: Race) -> None:
    for peer in race.peers.copy():
        if turn := engines.peer_turn(peer, race.model):
            race.turns[peer].append(turn)
        else:
            race.peers.remove(peer)
    race.turns["refcnn"].append(own_turn(race.model, runs=runs_in_turn(race.model)))


@contextmanager
def busy_core() -> Iterator[None]:
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as program:
        try:
            yield
        finally:
            program.kill()


def time_threads(race: Race) -> None:
    runs = runs_in_turn(race.model)
    race.turns["two"].append(own_turn(race.model, "--threads", 2, runs=runs))
    with busy_core():
        for threads in (1, 2):
            turn = own_turn(race.model, "--threads", threads, runs=runs)
            race.turns[f"busy {threads}"].append(turn)


def folder_of(count: int) -> Path:
    folder = FILES / "pictures" / str(count)
    folder.mkdir(parents=True, exist_ok=True)
    picture = Image.effect_mandelbrot((500, 375), (-2, -1, 1, 1), 100).convert("RGB")
    for i in range(len([*folder.iterdir()]), count):
        picture.save(folder / f"{i}.jpg")
    return folder


def time_folder(race: Race, threads: int) -> None:
    """Loading takes one thread, so the time of a folder of two pictures is kept to be deducted."""
    for key, count in (("loading", 2), ("folder", 2 + int(FOLDER_MS / race.best("refcnn")))):
        command = (REFCNN, "run", race.model.with_name("net.pth"), folder_of(count), "--csv")
        start = time.perf_counter()
        engines.output_of(*command, "--threads", threads)
        picture_ms = (time.perf_counter() - start) * 1e3
        race.turns[f"{key} {threads}"].append({"median_ms": picture_ms, "count": count})


def time_sizes(race: Race) -> None:
    checkpoint = race.model.with_name("net.pth")
    race.turns["pixels"].append(own_turn(checkpoint, "--input-shape", MORE_PIXELS, runs=2))
    for threads in (1, 2):
        turn = own_turn(checkpoint, "--input-shape", BATCH, "--threads", threads, runs=2)
        race.turns[f"batch {threads}"].append(turn)
        time_folder(race, threads)


def folder_gain(race: Race) -> float | None:
    def picture_ms(threads: int) -> float:
        loading = race.best(f"loading {threads}")
        turns = race.turns[f"folder {threads}"]
        return min((turn["median_ms"] - loading) / (turn["count"] - 2) for turn in turns)

    return picture_ms(1) / picture_ms(2) if race.turns["folder 1"] else None


def gains(race: Race) -> report.Figures:
    pairs = (("refcnn", "two"), ("busy 1", "busy 2"), ("batch 1", "batch 2"))
    return [*(race.ratio(*pair) for pair in pairs), folder_gain(race)]


def costs(race: Race) -> report.Figures:
    return [
        *(race.best(engine, "first_answer_ms") for engine in ("refcnn", "ONNX Runtime")),
        race.model.stat().st_size / 1e6,
        max(turn.get("peak_memory_mb", np.nan) for turn in race.turns["refcnn"]),
        race.ratio("batch 1", "refcnn"),
        race.ratio("pixels", "refcnn"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", help="a glob of networks; the figures are then only printed")
    args = parser.parse_args()
    chosen = [race for race in races() if fnmatch(race.name, args.only or "*")]
    for race in chosen:
        engines.require_own_correct(race.model)
    # A round covers everything, so that a busy minute on the host cannot spoil all of one figure.
    for number in range(args.rounds):
        print(f"Round {number + 1} of {args.rounds}", file=sys.stderr)
        for race in chosen:
            time_engines(race)
            if race.turns["two"] or race.best("refcnn") > THREADED_FROM_MS:
                time_threads(race)
            if race.group == CLASSIC:
                time_sizes(race)

    groups: dict[str, report.Times] = defaultdict(dict)
    for race in chosen:
        groups[race.group][race.name] = {e: race.best(e) for e in ("refcnn", *race.peers)}
    versions = {peer: version(package) for peer, package in PACKAGES.items()}
    machine = own_turn(chosen[0].model, "--profile", runs=1)
    figures = report.figures(
        report.conditions(machine, versions, args.rounds),
        groups,
        {race.name: gains(race) for race in chosen if race.turns["two"]},
        {race.name: costs(race) for race in chosen if race.group == CLASSIC},
    )
    print(figures)
    if not args.only:
        report.write(ROOT / "docs", figures, groups)


if __name__ == "__main__":
    main()
