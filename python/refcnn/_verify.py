"""Judging a port's layer outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from numpy.typing import ArrayLike

from . import _native
from ._arrays import FilePath, to_image, to_tensor, to_tensors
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
    """What `verify` found, in the graph's order. It is true where the port is right."""

    layers: list[Layer]
    findings: list[Finding]
    notes: list[str]
    text: str = field(repr=False)
    json: str = field(repr=False)
    html: str = field(repr=False)

    @property
    def ok(self) -> bool:
        return not self.findings

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "".join(f"note: {note}\n" for note in self.notes) + self.text.rstrip("\n")


def verify(
    model: Model | FilePath,
    trace: FilePath | Mapping[str, ArrayLike],
    *inputs: ArrayLike,
    picture: FilePath | ArrayLike | None = None,
) -> Report:
    """Compares layer outputs, by name, with the float64 reference, and names each mistake.

    Give what the port ran on unless the trace holds it. Only a picture lets mistakes in preparing
    it be found.
    """
    given = _native.VerifyInput()
    given.tensors = [*map(to_tensor, inputs)]
    if picture is not None:
        if inputs:
            raise _native.Error("give inputs or a picture, not both")
        given.picture = to_image(picture)
    engine = (model if isinstance(model, Model) else Model(model))._engine
    layers = to_tensors(trace) if isinstance(trace, Mapping) else Path(trace)
    report = _native.verify(engine, layers, given)
    return Report(
        [Layer(*layer) for layer in report.layers],
        [Finding(*finding) for finding in report.findings],
        report.notes,
        report.text(),
        report.json(),
        report.html(),
    )
