"""NumPy arrays to and from the engine's tensors and pictures."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native

Array: TypeAlias = NDArray[Any]
FilePath: TypeAlias = str | os.PathLike[str]


def _bytes_of(array: Array) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)


def to_tensor(values: ArrayLike) -> _native.Tensor:
    array = np.asarray(values)
    array = array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
    if array.dtype.hasobject:
        raise _native.Error(f"expected an array of numbers, but got {type(values).__name__}")
    return _native.Tensor(array.dtype.name, array.shape, _bytes_of(array))


def to_tensors(arrays: Mapping[str, ArrayLike]) -> list[tuple[str, _native.Tensor]]:
    return [(name, to_tensor(values)) for name, values in arrays.items()]


def to_array(tensor: _native.Tensor) -> Array:
    if tensor.dtype.startswith(("bfloat16", "float8")):
        tensor = tensor.cast("float32")
    array: Array = np.empty(tensor.shape, tensor.dtype)
    tensor.copy_to(_bytes_of(array))
    return array


def to_image(engine: _native.Model, picture: FilePath | ArrayLike) -> _native.Image:
    if isinstance(picture, str | os.PathLike):
        return engine.load_image(Path(picture))
    # As an array, a Pillow picture with a palette would pass its indices off as gray levels.
    pixels = np.asarray(picture.convert("RGB") if hasattr(picture, "convert") else picture)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4):
        raise _native.Error(
            "a picture is uint8, height by width, with any 3 or 4 channels last; "
            f"this is {pixels.dtype} of shape {pixels.shape}"
        )
    height, width, channels = pixels.shape
    colours = np.ascontiguousarray(pixels[..., :3])
    return _native.Image(height, width, channels == 1, _bytes_of(colours))


def to_input(engine: _native.Model, given: FilePath | ArrayLike) -> _native.Tensor | _native.Image:
    """A path stands for that picture, and anything else for a tensor."""
    return to_image(engine, given) if isinstance(given, str | os.PathLike) else to_tensor(given)
