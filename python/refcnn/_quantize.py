"""Making an int8 model of a float one."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from numpy.typing import ArrayLike

from . import _native
from ._arrays import FilePath, to_input
from ._model import Model
from ._options import text_options


class Quantized(NamedTuple):
    files: list[Path]
    samples: int
    outputs: dict[str, float]
    """Signal-to-noise ratios in decibels, on the calibration samples."""
    layers: dict[str, float]
    """The same for each layer that rounds, worst first."""
    float_layers: list[str]
    poor: bool
    keep_float: list[str]
    """For a poor model, the layers that cost most."""
    notes: list[str]


def _calibration_data(
    model: Model, given: FilePath | ArrayLike | Mapping[str, ArrayLike]
) -> Path | list[_native.Tensor | _native.Image]:
    if isinstance(given, str | os.PathLike):
        return Path(given)
    if not isinstance(given, Mapping):
        return [to_input(model._engine, given)]
    if given.keys() != model.inputs.keys():
        raise _native.Error(f"the model's inputs are {[*model.inputs]}, but got {[*given]}")
    return [to_input(model._engine, given[name]) for name in model.inputs]


def quantize(
    model: Model | FilePath,
    *data: FilePath | ArrayLike | Mapping[str, ArrayLike],
    output: FilePath,
    integer_io: bool = False,
    keep_float: str | Sequence[str] | None = None,
) -> Quantized:
    """Calibrates on `data`, and writes the int8 model. Warns where it is poor.

    A path is a picture, a folder of them or a tensor file. An array holds samples along its first
    axis, and a mapping holds such an array for each input. `keep_float` takes globs of layer names.
    """
    model = model if isinstance(model, Model) else Model(model)
    report = _native.quantize(
        model._engine,
        [_calibration_data(model, given) for given in data],
        Path(output),
        text_options(integer_io=integer_io, keep_float=keep_float),
    )
    if report.poor:
        warnings.warn("\n".join(report.notes), stacklevel=2)
    return Quantized(
        report.files,
        report.samples,
        {each.name: each.decibels for each in report.outputs},
        {each.name: each.decibels for each in report.layers},
        report.float_layers,
        report.poor,
        report.keep_float,
        report.notes,
    )
