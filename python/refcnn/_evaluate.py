"""Measuring a classifier's accuracy."""

import json
import os
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, FilePath, to_tensor
from ._model import Model


class Comparison(NamedTuple):
    top1: float
    top5: float
    agreement: float
    """The share of samples that both models give the same class."""


class Mistake(NamedTuple):
    input: str
    truth: int
    guess: int
    probability: float


class Evaluation(NamedTuple):
    samples: int
    top1: float
    top5: float
    labels: list[str]
    confusion: Array | None
    """Its rows are the true classes. None for a model with over 5,000."""
    against: Comparison | None
    mistakes: list[Mistake]
    """The worst comes first."""
    failures: dict[str, str]
    """Why each of the samples that the figures leave out could not be read or run."""
    notes: list[str]
    text: str
    html: str

    def __repr__(self) -> str:
        return self.text


def _path_or_tensor(given: FilePath | ArrayLike) -> Path | _native.Tensor:
    return Path(given) if isinstance(given, str | os.PathLike) else to_tensor(given)


def _engine_of(model: Model | FilePath) -> _native.Model:
    return (model if isinstance(model, Model) else Model(model))._engine


def evaluate(
    model: Model | FilePath,
    data: FilePath | ArrayLike,
    truth: FilePath | ArrayLike | None = None,
    *,
    against: Model | FilePath | None = None,
) -> Evaluation:
    """Does what `refcnn eval` does. Warns of what it assumed, and of samples that failed.

    `data` is a folder with a subfolder for each class, or a folder whose `truth` is a CSV table of
    file and class. Or both are arrays or tensor files, with the samples along the first axis.
    """
    found = _native.evaluate(
        _engine_of(model),
        _path_or_tensor(data),
        None if truth is None else _path_or_tensor(truth),
        None if against is None else _engine_of(against),
    )
    fields = json.loads(found.json())
    failures = {each["input"]: each["error"] for each in fields["failures"]}
    for note in found.notes:
        warnings.warn(note, stacklevel=2)
    if failures:
        warnings.warn(f"the figures leave out {len(failures)} inputs that failed", stacklevel=2)
    return Evaluation(
        fields["samples"],
        float(fields["top1"]),
        float(fields["top5"]),
        fields["labels"],
        None if fields["confusion"] is None else np.array(fields["confusion"]),
        Comparison(*map(float, fields["against"].values())) if "against" in fields else None,
        [Mistake(*each.values()) for each in fields["mistakes"]],
        failures,
        found.notes,
        found.text(),
        found.html(),
    )
