"""Keyword arguments as the text options that the engine reads."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _native

_PATHS_AND_NAMES = (str, os.PathLike)


def _text(name: str, value: Any) -> str:
    if isinstance(value, _PATHS_AND_NAMES):
        return str(os.fspath(value))
    if name in ("dtype", "raw"):
        return str(np.dtype(value))
    if isinstance(value, Mapping):
        return _native.layout_text([(key, [*shape]) for key, shape in value.items()])
    if name in ("bgr", "letterbox", "no_exif", "self_test", "integer_io", "segment", "fold"):
        return "true" if value else "false"
    numbers = np.ravel(value).tolist()
    return ",".join(map(repr, numbers))


def text_options(**given: Any) -> list[tuple[str, str]]:
    """An option that is None is left out."""
    pairs: list[tuple[str, Any]] = []
    for name, value in given.items():
        if value is None:
            continue
        if name == "input_shapes":
            pairs += [("input_shape", shape) for shape in value]
        elif name in ("only", "keep_float", "layer") and not isinstance(value, str):
            pairs += [(name, glob) for glob in value]
        elif name == "exif":
            pairs.append(("no_exif", not value))
        else:
            pairs.append((name, value))
    return [(name.replace("_", "-"), _text(name, value)) for name, value in pairs]


def model_options(labels: Any = None, **given: Any) -> _native.ModelOptions:
    if labels is None or isinstance(labels, _PATHS_AND_NAMES):
        return _native.ModelOptions(text_options(labels=labels, **given))
    options = _native.ModelOptions(text_options(**given))
    options.labels = list(labels)
    return options
