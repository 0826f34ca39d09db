from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

version: str

class Error(Exception): ...

class Tensor:
    dtype: str
    shape: list[int]
    def __init__(self, dtype: str, shape: Sequence[int], data: NDArray[np.uint8], /) -> None: ...
    def cast(self, dtype: str, /) -> Tensor: ...
    def copy_to(self, out: NDArray[np.uint8], /) -> None: ...

class Pixels:
    def __init__(
        self, data: NDArray[np.uint8], height: int, width: int, format: int, /
    ) -> None: ...
    def copy(self) -> Image: ...

class Image:
    def view(self) -> Pixels: ...

_Options: TypeAlias = list[tuple[str, str]]
_NamedTensors: TypeAlias = list[tuple[str, Tensor]]

class TensorInfo:
    name: str
    shape: list[int]
    dtype: str
    scale: float | None
    zero_point: int

class LayerInfo:
    output: TensorInfo
    op: str
    inputs: list[str]
    parameters: int
    flops: int

class Guess:
    index: int
    label: str
    score: float
    probability: float

class OutputSummary:
    top: list[list[Guess]]

class Written:
    files: list[Path]
    notes: list[str]
    whole_model: bool

class CSource:
    files: list[Path]
    constant_bytes: int
    workspace_bytes: int
    stack_bytes: int
    peak_layer: str

class StepTime:
    name: str
    kernel: str
    ms: float
    gflops: float

class Benchmark:
    median_ms: float
    min_ms: float
    runs: int
    isa: str
    steps: list[StepTime]

class ModelOptions:
    labels: list[str]
    def __init__(self, options: _Options, /) -> None: ...

class Model:
    labels: list[str]
    notes: list[str]
    picture_notes: list[str]
    files: list[Path]
    inputs: list[TensorInfo]
    def __init__(self, source: bytes | Path, options: ModelOptions, /) -> None: ...
    def outputs(self) -> list[TensorInfo]: ...
    def layers(self) -> list[LayerInfo]: ...
    def load_image(self, path: Path, /) -> Image: ...
    def prepare(self, image: Pixels, index: int, dtype: str, /) -> Tensor: ...
    def prepare_into(
        self, image: Pixels, index: int, dtype: str, out: NDArray[np.uint8], /
    ) -> None: ...
    def fit(self, inputs: list[Tensor | Image], /) -> list[Tensor]: ...
    def run(self, inputs: list[Tensor], /) -> list[Tensor]: ...
    def trace(self, inputs: list[Tensor], /) -> _NamedTensors: ...
    def summarize(self, outputs: list[Tensor], top: int, /) -> list[OutputSummary]: ...
    def save(self, path: Path, options: _Options, /) -> Written: ...
    def emit_c(self, folder: Path, options: _Options, /) -> CSource: ...
    def benchmark(self, runs: int, profile: bool, /) -> Benchmark: ...

_Box: TypeAlias = tuple[float, float, float, float]

class Detection:
    def fields(self) -> tuple[int, str, float, _Box]: ...

class Region:
    def fields(self) -> tuple[int, str, int, float, _Box]: ...

class Segmentation:
    classes: Tensor
    mask: Tensor
    regions: list[Region]

class Evaluation:
    notes: list[str]
    def text(self) -> str: ...
    def json(self) -> str: ...
    def html(self) -> str: ...

class SignalToNoise:
    name: str
    decibels: float

class QuantizeReport:
    files: list[Path]
    samples: int
    outputs: list[SignalToNoise]
    layers: list[SignalToNoise]
    float_layers: list[str]
    poor: bool
    keep_float: list[str]
    notes: list[str]

class LayerResult:
    name: str
    ok: bool
    max_abs_error: float

class Finding:
    layer: str
    cause: str
    message: str

class MissingOutput:
    layer: str
    reason: str

class Report:
    ok: bool
    notes: list[str]
    layers: list[LayerResult]
    findings: list[Finding]
    missing: list[MissingOutput]
    def text(self) -> str: ...
    def json(self) -> str: ...
    def html(self) -> str: ...

def load(path: Path, options: _Options, /) -> _NamedTensors: ...
def save(path: Path, tensors: _NamedTensors, format: str, /) -> None: ...
def convert(path: Path, output: Path, options: _Options, model: ModelOptions, /) -> Written: ...
def layout_text(layout: list[tuple[str, list[int]]], /) -> str: ...
def pt2_layer_names(content: bytes, /) -> dict[str, str]: ...
def detect(model: Model, image: Pixels, /) -> list[Detection]: ...
def segment(model: Model, image: Pixels, /) -> Segmentation: ...
def draw(model: Model, image: Pixels, /) -> Tensor: ...
def evaluate(
    model: Model, samples: Path | Tensor, truth: Path | Tensor | None, against: Model | None, /
) -> Evaluation: ...
def quantize(
    model: Model, data: list[Path | list[Tensor | Image]], output: Path, options: _Options, /
) -> QuantizeReport: ...
def verify(
    model: Model,
    trace: Path | _NamedTensors,
    inputs: list[Tensor | Image],
    partial: bool,
    map: Path | None,
    /,
) -> Report: ...
