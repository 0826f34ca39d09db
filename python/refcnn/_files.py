"""Reading, writing and converting tensor files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._arrays import Array, FilePath, to_array, to_tensors
from ._options import model_options, text_options
from ._results import Written


def load(
    path: FilePath,
    *,
    raw: DTypeLike | None = None,
    layout: Mapping[str, Sequence[int]] | str | None = None,
    format: Literal["tensor-map"] | None = None,
) -> dict[str, Array]:
    """The tensors of any supported file. Types that NumPy lacks become float32, exactly.

    The options are for a file with no header: the type of its numbers, and their shapes by name.
    """
    tensors = _native.load(Path(path), text_options(raw=raw, layout=layout, format=format))
    return {name: to_array(tensor) for name, tensor in tensors}


def save(path: FilePath, arrays: Mapping[str, ArrayLike], *, to: str = "") -> None:
    """Writes arrays in the format that `to`, or else the extension, names."""
    _native.save(Path(path), to_tensors(arrays), to)


def convert(
    path: FilePath,
    output: FilePath,
    *,
    dtype: DTypeLike | None = None,
    to: str | None = None,
    kernel_order: Literal["hwio", "ohwi"] | None = None,
    only: str | Sequence[str] | None = None,
    fold: bool = False,
    **options: Any,
) -> Written:
    """Does what `refcnn convert` does. The other options are those of Model."""
    conversion = text_options(dtype=dtype, to=to, kernel_order=kernel_order, only=only, fold=fold)
    written = _native.convert(Path(path), Path(output), conversion, model_options(**options))
    return Written(written.files, written.notes)
