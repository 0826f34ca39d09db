"""Turns the benchmark's times into the tables and the chart of docs/speed.md."""

import os
import re
from pathlib import Path
from statistics import geometric_mean
from typing import Any

# Milliseconds by network and engine; refcnn comes first.
Times = dict[str, dict[str, float]]

BEGIN, END = "<!-- bench/run writes from here -->", "<!-- to here -->"
COLOURS = {"refcnn": "#1f6feb", "ONNX Runtime": "#6e7781", "OpenVINO": "#bf8700", "ncnn": "#8250df"}
COSTS = (
    "Network",
    "Load and first answer (ms)",
    "The same, ONNX Runtime (ms)",
    "Weights (MB)",
    "Peak memory (MB)",
    "Batch 10 (x the time)",
    "708x708 (x the time)",
)


def conditions(machine: dict[str, Any], versions: dict[str, str], rounds: int) -> str:
    facts = Path("/proc/cpuinfo").read_text()
    name, family = (
        re.findall(rf"{key}\s*: (.*)", facts)[0] for key in ("model name", "cpu family")
    )
    peers = ", ".join(f"{peer} {number}" for peer, number in versions.items())
    return (
        f"{name} (family {family}), {os.cpu_count()} cores, {machine['isa']}, with an FMA limit of "
        f"{machine['fma_limit_gflops']:.0f} GFLOP/s on one core.\n{peers}. {rounds} rounds."
    )


def table(header: tuple[str, ...], rows: list[list[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def times_table(times: Times) -> str:
    own, *peers = next(iter(times.values()))
    rows = [
        [name, f"{ms[own]:.3g}", *(f"{ms[p]:.3g} ({ms[p] / ms[own]:.2f}x)" for p in peers)]
        for name, ms in times.items()
    ]
    means = (geometric_mean(ms[peer] / ms[own] for ms in times.values()) for peer in peers)
    rows.append(["Geometric mean", "", *(f"**{mean:.2f}x**" for mean in means)])
    return table(("Network (ms)", own, *peers), rows)


def chart(times: Times) -> str:
    """Bars of each engine's speed, with ONNX Runtime's as 1."""
    speeds = {
        name: {engine: ms["ONNX Runtime"] / time for engine, time in ms.items()}
        for name, ms in times.items()
    }
    left, top, bar, group = 150, 56, 11, 56
    unit = 500 / max(speed for row in speeds.values() for speed in row.values())
    height = top + group * len(speeds)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 700 {height}" width="700" '
        'font-family="sans-serif" font-size="13">',
        f'<rect width="700" height="{height}" fill="white"/>',
        f'<text x="{left}" y="18" font-weight="bold">Speed relative to ONNX Runtime '
        "(float32, batch 1, one thread)</text>",
    ]
    for i, (engine, colour) in enumerate(COLOURS.items()):
        parts.append(f'<rect x="{left + 125 * i}" y="30" width="12" height="12" fill="{colour}"/>')
        parts.append(f'<text x="{left + 125 * i + 17}" y="41">{engine}</text>')
    for i, (name, row) in enumerate(speeds.items()):
        y = top + group * i
        parts.append(f'<text x="{left - 8}" y="{y + 26}" text-anchor="end">{name}</text>')
        for engine, speed in row.items():
            size = f'width="{speed * unit:.0f}" height="{bar - 1}"'
            parts.append(f'<rect x="{left}" y="{y}" {size} fill="{COLOURS[engine]}"/>')
            end = left + speed * unit + 4
            parts.append(f'<text x="{end:.0f}" y="{y + 9}" font-size="10">{speed:.2f}</text>')
            y += bar
    return "\n".join([*parts, "</svg>\n"])


def write(docs: Path, tables: dict[str, Times], costs: list[list[str]], machine: str) -> str:
    sections = [machine, *(f"### {title}\n\n{times_table(t)}" for title, t in tables.items())]
    figures = "\n\n".join([*sections, f"### Loading, memory and growth\n\n{table(COSTS, costs)}"])
    page = (docs / "speed.md").read_text()
    before, after = page.split(BEGIN)[0], page.split(END)[1]
    (docs / "speed.md").write_text(f"{before}{BEGIN}\n\n{figures}\n\n{END}{after}")
    (docs / "speed.svg").write_text(chart(next(iter(tables.values()))))
    return figures
