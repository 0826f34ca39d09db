"""A loaded network."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, FilePath, to_array, to_image, to_tensor

# These say how to find the network in its files, so one that has been saved whole needs none.
_LOCATING = ("graph", "arch", "weights_key")


def _native_options(given: dict[str, Any]) -> _native.ModelOptions:
    options = _native.ModelOptions()
    choices = {"backend": _native.Backend, "interpolation": _native.Interpolation}
    for name, value in given.items():
        if name in choices:
            members = choices[name].__members__
            if value not in members:
                raise _native.Error(f"{name} is {value!r}, but must be one of {', '.join(members)}")
            value = members[value]
        elif name in ("resize", "crop", "mean", "std"):
            value = np.ravel(value).tolist()
        setattr(options if hasattr(options, name) else options.image, name, value)
    return options


def _open(path: Path, options: _native.ModelOptions) -> tuple[_native.Model, bytes | None]:
    """The model, and the file's content where the model needs no file beside it.

    The engine would map the file, and a training script may well overwrite it in the meantime.
    """
    if path.is_file() and not path.with_name("config.json").exists():
        # Opening it by its path then finds its other files, or fails with the file's name.
        with suppress(_native.Error, OSError):
            content = path.read_bytes()
            return _native.Model(content, options), content
    return _native.Model(path, options), None


class Model:
    """A network from a file or its content. Threads may share it, and it pickles with its weights.

    The options are those of the command line. Picture settings override the model's own.
    """

    def __init__(
        self,
        source: FilePath | bytes,
        *,
        graph: FilePath | None = None,
        arch: str | None = None,
        weights_key: str | None = None,
        input_shapes: Sequence[Sequence[int]] | None = None,
        backend: Literal["fast", "reference"] = "fast",
        threads: int = 1,
        isa: str | None = None,
        resize: int | Sequence[int] | None = None,
        crop: int | Sequence[int] | None = None,
        interpolation: Literal["nearest", "bilinear", "bicubic"] | None = None,
        bgr: bool | None = None,
        scale: float | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
    ) -> None:
        given: dict[str, Any] = dict(graph=graph, arch=arch, weights_key=weights_key)
        given.update(input_shapes=input_shapes, backend=backend, threads=threads, isa=isa)
        given.update(resize=resize, crop=crop, interpolation=interpolation, bgr=bgr)
        given.update(scale=scale, mean=mean, std=std)
        self._load(source, {name: value for name, value in given.items() if value is not None})

    def _load(self, source: FilePath | bytes, options: dict[str, Any]) -> None:
        self._options = options
        self._content: bytes | None
        if isinstance(source, bytes):
            self._engine, self._content = _native.Model(source, _native_options(options)), source
        else:
            self._engine, self._content = _open(Path(source), _native_options(options))
        # A wrong weight should be found on loading, not at the first run.
        if all(-1 not in shape for shape in self.inputs.values()):
            self._engine.outputs()

    @property
    def inputs(self) -> dict[str, tuple[int, ...]]:
        """The usual shapes; -1 on an axis whose size only an input can give."""
        return {name: tuple(shape) for name, shape in self._engine.inputs}

    @property
    def outputs(self) -> dict[str, tuple[int, ...]]:
        """The shapes for inputs of the usual ones."""
        return {name: tuple(shape) for name, shape in self._engine.outputs()}

    @property
    def labels(self) -> list[str]:
        """Class names, where the model has them."""
        return self._engine.labels

    @property
    def notes(self) -> list[str]:
        """What was recognised and assumed in loading."""
        return self._engine.notes

    def prepare(self, picture: FilePath | ArrayLike) -> Array:
        """The input that a picture file, or uint8 gray or RGB pixels, become."""
        return to_array(self._engine.prepare(to_image(picture)))

    def run(self, *inputs: ArrayLike) -> list[Array]:
        """Every output, in the graph's order. Other Python threads go on meanwhile."""
        return [to_array(output) for output in self._engine.run([*map(to_tensor, inputs)])]

    def __call__(self, *inputs: FilePath | ArrayLike) -> Array:
        """The first output. A path stands for that picture, prepared."""
        arrays = [self.prepare(x) if isinstance(x, str | os.PathLike) else x for x in inputs]
        return self.run(*arrays)[0]

    def __getstate__(self) -> tuple[bytes, dict[str, Any]]:
        if self._content is not None and "graph" not in self._options:
            return self._content, self._options
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.safetensors")
            self._engine.save(path)
            return path.read_bytes(), {k: v for k, v in self._options.items() if k not in _LOCATING}

    def __setstate__(self, state: tuple[bytes, dict[str, Any]]) -> None:
        self._load(*state)
