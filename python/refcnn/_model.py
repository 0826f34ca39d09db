"""A loaded network."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._arrays import Array, FilePath, Input, is_picture, prepare_into, to_array, to_input, to_view
from ._options import model_options, text_options
from ._results import (
    CSource,
    Detection,
    ElementType,
    Guess,
    LayerInfo,
    Region,
    Segmentation,
    StepTime,
    Timing,
    Written,
    layer_info,
    type_of,
)

# These name other files, or say how to find the network in its own. A saved model needs none.
_LOCATING = ("graph", "arch", "weights_key", "raw", "layout", "format", "labels", "mean_file")


def _stamp(path: Path) -> tuple[int, int, int] | None:
    """What changes when a file is written."""
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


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
        labels: FilePath | Sequence[str] | None = None,
        raw: DTypeLike | None = None,
        layout: Mapping[str, Sequence[int]] | str | None = None,
        format: Literal["tensor-map"] | None = None,
        backend: Literal["fast", "reference"] = "fast",
        threads: int = 1,
        isa: str | None = None,
        rounding: Literal["double", "double-up", "single", "float32", "float64"] | None = None,
        resize: int | Sequence[int] | None = None,
        crop: int | Sequence[int] | None = None,
        interpolation: Literal["nearest", "bilinear", "bicubic", "area"] | None = None,
        resizer: Literal["pillow", "opencv"] | None = None,
        letterbox: bool | None = None,
        fill: int | None = None,
        bgr: bool | None = None,
        scale: float | None = None,
        mean: float | Sequence[float] | None = None,
        mean_file: FilePath | None = None,
        std: float | Sequence[float] | None = None,
        exif: bool = True,
        layer: str | Sequence[str] | None = None,
        detect: Literal["yolov8", "yolov5", "ssd", "none"] | None = None,
        confidence: float | None = None,
        iou: float | None = None,
        segment: bool | None = None,
    ) -> None:
        given: dict[str, Any] = dict(graph=graph, arch=arch, weights_key=weights_key)
        given.update(input_shapes=input_shapes, labels=labels, raw=raw, layout=layout)
        given.update(format=format, backend=backend, threads=threads, isa=isa, rounding=rounding)
        given.update(resize=resize, crop=crop, interpolation=interpolation, bgr=bgr)
        given.update(resizer=resizer, letterbox=letterbox, fill=fill)
        given.update(scale=scale, mean=mean, mean_file=mean_file, std=std, exif=exif)
        given.update(layer=layer, detect=detect, confidence=confidence, iou=iou, segment=segment)
        self._load(source, {name: value for name, value in given.items() if value is not None})

    def _load(self, source: FilePath | bytes, options: dict[str, Any]) -> None:
        self._options = options
        self._source = source if isinstance(source, bytes) else Path(source)
        self._engine = _native.Model(self._source, model_options(**options))
        self._stamps = {path: _stamp(path) for path in self._engine.files}

    @property
    def inputs(self) -> dict[str, tuple[int, ...]]:
        """The usual shapes; -1 on an axis whose size only an input can give."""
        return {info.name: tuple(info.shape) for info in self._engine.inputs}

    @property
    def outputs(self) -> dict[str, tuple[int, ...]]:
        """The shapes for inputs of the usual ones."""
        return {info.name: tuple(info.shape) for info in self._engine.outputs()}

    @property
    def input_types(self) -> dict[str, ElementType]:
        return {info.name: type_of(info) for info in self._engine.inputs}

    @property
    def output_types(self) -> dict[str, ElementType]:
        return {info.name: type_of(info) for info in self._engine.outputs()}

    @property
    def layers(self) -> list[LayerInfo]:
        """In the order in which they run, for inputs of the usual shapes."""
        return [*map(layer_info, self._engine.layers())]

    @property
    def labels(self) -> list[str]:
        """Class names, where the model has them."""
        return self._engine.labels

    @property
    def notes(self) -> list[str]:
        """What was recognised and assumed in loading."""
        return self._engine.notes

    def _warn_of_picture_settings(self, stacklevel: int) -> None:
        for note in self._engine.picture_notes:
            warnings.warn(note, stacklevel=stacklevel + 1)

    def _fitted(self, inputs: Sequence[Input]) -> list[_native.Tensor]:
        if any(is_picture(x) for x in inputs):
            self._warn_of_picture_settings(stacklevel=3)
        return self._engine.fit([to_input(self._engine, x) for x in inputs])

    def prepare(
        self,
        picture: Input,
        index: int = 0,
        *,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
    ) -> Array:
        """What a picture file, a frame or uint8 pixels become for the input of that index.

        Real numbers are float64 unless you give a `dtype`, or an array to fill as `out`.
        """
        self._warn_of_picture_settings(stacklevel=2)
        pixels = to_view(self._engine, picture)
        if out is None:
            name = "" if dtype is None else np.dtype(dtype).name
            return to_array(self._engine.prepare(pixels, index, name))
        if dtype is not None and np.dtype(dtype) != out.dtype:
            raise _native.Error(f"dtype is {np.dtype(dtype)}, but out is {out.dtype}")
        prepare_into(self._engine, pixels, index, out)
        return out

    def run(self, *inputs: Input) -> list[Array]:
        """Every output, in the graph's order. A path stands for that picture, prepared.

        Other Python threads go on meanwhile.
        """
        return [*map(to_array, self._engine.run(self._fitted(inputs)))]

    def __call__(self, *inputs: Input) -> Array:
        """The first output."""
        return to_array(self._engine.run(self._fitted(inputs))[0])

    def trace(self, *inputs: Input) -> dict[str, Array]:
        """The inputs and each layer's output, by name."""
        return {name: to_array(layer) for name, layer in self._engine.trace(self._fitted(inputs))}

    def classify(self, *inputs: Input, top: int = 5) -> list[list[Guess]]:
        """The best classes of each sample, from the first output that has a score for each."""
        for output in self._engine.summarize(self._engine.run(self._fitted(inputs)), top):
            if output.top:
                return [
                    [Guess(each.index, each.label, each.score, each.probability) for each in sample]
                    for sample in output.top
                ]
        raise _native.Error("none of the model's outputs has a score for each class")

    def detect(self, picture: Input) -> list[Detection]:
        """The boxes in a picture file, a frame or uint8 pixels, best first."""
        self._warn_of_picture_settings(stacklevel=2)
        found = _native.detect(self._engine, to_view(self._engine, picture))
        return [Detection(*each.fields()) for each in found]

    def segment(self, picture: Input) -> Segmentation:
        """Each pixel's best class, in a picture file, a frame or uint8 pixels."""
        self._warn_of_picture_settings(stacklevel=2)
        found = _native.segment(self._engine, to_view(self._engine, picture))
        regions = [Region(*each.fields()) for each in found.regions]
        return Segmentation(to_array(found.mask), to_array(found.classes), regions)

    def draw(self, picture: Input) -> Array:
        """The picture as RGB pixels, with the boxes or the mask that the model finds in it."""
        self._warn_of_picture_settings(stacklevel=2)
        return to_array(_native.draw(self._engine, to_view(self._engine, picture)))

    def save(self, path: FilePath, *, dtype: DTypeLike | None = None) -> Written:
        """Writes the model so that it runs alone, as .safetensors or .json."""
        written = self._engine.save(Path(path), text_options(dtype=dtype))
        return Written(written.files, written.notes)

    def emit_c(
        self,
        folder: FilePath,
        *,
        name: str = "net",
        dtype: DTypeLike = "float32",
        self_test: bool = False,
    ) -> CSource:
        """Writes the model as C99 that needs only libm."""
        options = text_options(name=name, dtype=dtype, self_test=self_test)
        source = self._engine.emit_c(Path(folder), options)
        sizes = source.constant_bytes, source.workspace_bytes, source.stack_bytes
        return CSource(source.files, *sizes, source.peak_layer)

    def benchmark(self, *, runs: int = 0, profile: bool = False) -> Timing:
        """Times runs on random inputs: by default, as many as fit in a second."""
        timing = self._engine.benchmark(runs, profile)
        steps = [StepTime(step.name, step.kernel, step.ms, step.gflops) for step in timing.steps]
        return Timing(timing.median_ms, timing.min_ms, timing.runs, timing.isa, steps)

    def _original_content(self) -> bytes | None:
        """What it was opened from, where that was one file that is still as it was."""
        if self._options.keys() & _LOCATING:
            return None
        if isinstance(self._source, bytes):
            return self._source
        (path, stamp), *others = self._stamps.items()
        return (
            path.read_bytes() if not others and path.is_file() and _stamp(path) == stamp else None
        )

    def __getstate__(self) -> tuple[bytes, dict[str, Any]]:
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.safetensors")
            written = self._engine.save(path, [])
            if not written.whole_model:
                if (content := self._original_content()) is not None:
                    return content, self._options
                warnings.warn(" ".join(written.notes), stacklevel=2)
            stored = (*_LOCATING, "layer")
            return path.read_bytes(), {k: v for k, v in self._options.items() if k not in stored}

    def __setstate__(self, state: tuple[bytes, dict[str, Any]]) -> None:
        self._load(*state)
