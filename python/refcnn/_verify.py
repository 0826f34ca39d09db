"""Judging a port's layer outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from numpy.typing import ArrayLike

from . import _native
from ._arrays import FilePath, to_image, to_input, to_tensors
from ._model import Model


class Layer(NamedTuple):
    name: str
    ok: bool
    max_abs_error: float


class Finding(NamedTuple):
    layer: str
    cause: str
    message: str


@dataclass(frozen=True)
class Report:
    """What `verify` found, in the graph's order. It is true where the port has earned a pass."""

    layers: list[Layer]
    findings: list[Finding]
    notes: list[str]
    ok: bool
    missing: dict[str, str]
    """The outputs that could not be compared, each with the reason."""
    text: str = field(repr=False)
    json: str = field(repr=False)
    html: str = field(repr=False)

    @property
    def complete(self) -> bool:
        return not self.missing

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "".join(f"note: {note}\n" for note in self.notes) + self.text.rstrip("\n")


def verify(
    model: Model | FilePath,
    trace: FilePath | Mapping[str, ArrayLike],
    *inputs: FilePath | ArrayLike,
    picture: FilePath | ArrayLike | None = None,
    partial: bool = False,
    map: FilePath | None = None,
) -> Report:
    """Compares layer outputs, by name, with the float64 reference, and names each mistake.

    Give what the port ran on unless the trace holds it; a path among the inputs is a picture. Only
    a picture lets mistakes in preparing it be found. `partial` passes a port that is right as far
    as it was traced, although an output is missing. `map` is a JSON file that says which layer each
    of the trace's names is.
    """
    engine = (model if isinstance(model, Model) else Model(model))._engine
    given = [to_input(engine, x) for x in inputs]
    if picture is not None:
        if inputs:
            raise _native.Error("give inputs or a picture, not both")
        given = [to_image(engine, picture)]
    layers = to_tensors(trace) if isinstance(trace, Mapping) else Path(trace)
    report = _native.verify(engine, layers, given, partial, None if map is None else Path(map))
    return Report(
        [Layer(layer.name, layer.ok, layer.max_abs_error) for layer in report.layers],
        [Finding(finding.layer, finding.cause, finding.message) for finding in report.findings],
        report.notes,
        report.ok,
        {output.layer: output.reason for output in report.missing},
        report.text(),
        report.json(),
        report.html(),
    )
