"""NumPy arrays to and from the engine's tensors and pictures."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._frames import Frame, to_pixels

Array: TypeAlias = NDArray[Any]
FilePath: TypeAlias = str | os.PathLike[str]
# What a model is run on: a picture file, a frame or an array.
Input: TypeAlias = FilePath | Frame | ArrayLike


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


def is_picture(given: Input) -> TypeGuard[FilePath | Frame]:
    return isinstance(given, str | os.PathLike | Frame)


def to_image(engine: _native.Model, picture: Input) -> _native.Image:
    if isinstance(picture, str | os.PathLike):
        return engine.load_image(Path(picture))
    return to_pixels(picture).copy()


def to_view(engine: _native.Model, picture: Input) -> _native.Pixels:
    if isinstance(picture, str | os.PathLike):
        return engine.load_image(Path(picture)).view()
    return to_pixels(picture)


def to_input(engine: _native.Model, given: Input) -> _native.Tensor | _native.Image:
    """A path or a frame stands for that picture, and anything else for a tensor."""
    if isinstance(given, str | os.PathLike | Frame):
        return to_image(engine, given)
    return to_tensor(given)


def prepare_into(engine: _native.Model, pixels: _native.Pixels, index: int, out: Array) -> None:
    if not 0 <= index < len(engine.inputs):
        raise _native.Error(f"the model has no input of index {index}")
    sample = tuple(engine.inputs[index].shape[1:])
    if out.shape not in (sample, (1, *sample)):
        raise _native.Error(f"out has shape {out.shape}, but one sample of the input has {sample}")
    if not (out.flags.c_contiguous and out.flags.writeable and out.dtype.isnative):
        raise _native.Error("out must be writable, contiguous and in this machine's byte order")
    engine.prepare_into(pixels, index, out.dtype.name, _bytes_of(out))
