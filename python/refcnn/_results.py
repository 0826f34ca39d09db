"""What a model tells about itself and its runs."""

from pathlib import Path
from typing import NamedTuple

from . import _native
from ._arrays import Array


class ElementType(NamedTuple):
    """Where there is a scale, a stored q stands for (q - zero_point) * scale."""

    dtype: str
    scale: float | None
    zero_point: int


class LayerInfo(NamedTuple):
    name: str
    op: str
    inputs: list[str]
    shape: tuple[int, ...]
    type: ElementType
    parameters: int
    flops: int


class Guess(NamedTuple):
    class_index: int
    label: str
    score: float
    probability: float


class Detection(NamedTuple):
    class_index: int
    label: str
    score: float
    box: tuple[float, float, float, float]
    """Left, top, right and bottom, in pixels of the picture."""


class Region(NamedTuple):
    """The pixels of one class."""

    class_index: int
    label: str
    pixels: int
    share: float
    box: tuple[float, float, float, float]


class Segmentation(NamedTuple):
    mask: Array
    """Each pixel's best class at the picture's size; -1 where a crop hid it from the model."""
    classes: Array
    """The same at the output's size, 1 x height x width."""
    regions: list[Region]
    """The largest comes first."""


class Written(NamedTuple):
    """The notes say what was left out or changed."""

    files: list[Path]
    notes: list[str]


class CSource(NamedTuple):
    files: list[Path]
    constant_bytes: int
    workspace_bytes: int
    stack_bytes: int
    peak_layer: str


class StepTime(NamedTuple):
    name: str
    kernel: str
    ms: float
    gflops: float


class Timing(NamedTuple):
    median_ms: float
    min_ms: float
    runs: int
    isa: str
    steps: list[StepTime]


def type_of(info: _native.TensorInfo) -> ElementType:
    return ElementType(info.dtype, info.scale, info.zero_point)


def layer_info(layer: _native.LayerInfo) -> LayerInfo:
    name, shape, element = layer.output.name, tuple(layer.output.shape), type_of(layer.output)
    return LayerInfo(name, layer.op, layer.inputs, shape, element, layer.parameters, layer.flops)
