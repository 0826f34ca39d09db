"""Turns the benchmark's times into the tables and the chart of docs/speed.md."""

import os
import re
from pathlib import Path
from statistics import geometric_mean
from typing import Any

# Milliseconds by network and engine; refcnn comes first.
Times = dict[str, dict[str, float]]
# A table's row; None leaves a cell empty.
Figures = list[float | None]

BEGIN, END = "<!-- bench/run writes from here -->", "<!-- to here -->"
# A shorter time is largely that of the peer's Python call.
COUNTED_FROM_MS = 0.1
GAINS = ("One sample", "With one core busy", "A batch of 10", "A folder of pictures")
COSTS = (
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


def leads(times: Times) -> dict[str, float]:
    """The fastest peer's time over refcnn's, for each network that counts."""
    fastest = {name: min([*ms.values()][1:], default=0) for name, ms in times.items()}
    return {
        name: ms / times[name]["refcnn"] for name, ms in fastest.items() if ms >= COUNTED_FROM_MS
    }


def cell(figure: float | None, form: str) -> str:
    return "" if figure is None else format(figure, form)


def times_table(times: Times) -> str:
    engines = [*dict.fromkeys(engine for ms in times.values() for engine in ms)]
    lead = leads(times)
    rows = [
        [name, *(cell(ms.get(engine), ".3g") for engine in engines), cell(lead.get(name), ".2f")]
        for name, ms in times.items()
    ]
    if lead:
        mean = geometric_mean(lead.values())
        rows.append(["Geometric mean", *[""] * len(engines), f"**{mean:.2f}**"])
    return table(("Network (ms)", *engines, "Fastest peer over refcnn"), rows)


def figures_table(header: tuple[str, ...], rows: dict[str, Figures], form: str) -> str:
    cells = [[name, *(cell(figure, form) for figure in row)] for name, row in rows.items()]
    return table(("Network", *header), cells)


def with_means(rows: dict[str, Figures]) -> dict[str, Figures]:
    columns = [[*filter(None, column)] for column in zip(*rows.values(), strict=True)]
    return rows | {"Geometric mean": [geometric_mean(c) if c else None for c in columns]}


def figures(
    machine: str, groups: dict[str, Times], gains: dict[str, Figures], costs: dict[str, Figures]
) -> str:
    sections = {title: times_table(times) for title, times in groups.items()}
    sections["Two threads' speed over one's"] = figures_table(GAINS, with_means(gains), ".2f")
    sections["Loading, memory and growth"] = figures_table(COSTS, costs, ".1f")
    return "\n\n".join([machine, *(f"### {title}\n\n{text}" for title, text in sections.items())])


def chart(groups: dict[str, Times]) -> str:
    """A column of bars for each group, with a line at the fastest peer's speed."""
    columns = {title: leads(times) for title, times in groups.items()}
    top, row, names, bars = 52, 16, 125, 165
    unit = (bars - 35) / max(lead for column in columns.values() for lead in column.values())
    width = (names + bars) * len(columns)
    height = top + row * max(map(len, columns.values())) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        'font-family="sans-serif" font-size="11">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        '<text x="8" y="18" font-size="13" font-weight="bold">Speed relative to the fastest other '
        "engine for each network (batch 1, one thread)</text>",
    ]
    for i, (title, column) in enumerate(columns.items()):
        left = (names + bars) * i + names
        parts.append(
            f'<text x="{left}" y="42" text-anchor="middle" font-weight="bold">{title}</text>'
        )
        for j, (name, lead) in enumerate(column.items()):
            y, length = top + row * j, round(lead * unit)
            parts += [
                f'<text x="{left - 6}" y="{y + 10}" text-anchor="end">{name}</text>',
                f'<rect x="{left}" y="{y}" width="{length}" height="{row - 4}" fill="#1f6feb"/>',
                f'<text x="{left + max(length, round(unit)) + 4}" y="{y + 10}">{lead:.2f}</text>',
            ]
        line = f"M{left + unit:.0f} {top - 3}v{row * len(column) + 2}"
        parts.append(f'<path d="{line}" stroke="black"/>')
    return "\n".join([*parts, "</svg>\n"])


def write(docs: Path, text: str, groups: dict[str, Times]) -> None:
    page = (docs / "speed.md").read_text()
    before, after = page.split(BEGIN)[0], page.split(END)[1]
    (docs / "speed.md").write_text(f"{before}{BEGIN}\n\n{text}\n\n{END}{after}")
    (docs / "speed.svg").write_text(chart(groups))
