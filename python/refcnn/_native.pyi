from collections.abc import Sequence
from enum import Enum
from pathlib import Path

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

class Image:
    def __init__(self, *path_or_pixels: object) -> None: ...

class Backend(Enum):
    fast = 0
    reference = 1

class Interpolation(Enum):
    nearest = 0
    bilinear = 1
    bicubic = 2

class ImageSettings:
    resize: list[int]
    interpolation: Interpolation | None
    crop: list[int]
    bgr: bool | None
    scale: float | None
    mean: list[float]
    std: list[float]

class ModelOptions:
    graph: Path
    arch: str
    weights_key: str
    input_shapes: Sequence[Sequence[int]]
    image: ImageSettings
    backend: Backend
    threads: int
    isa: str

class Model:
    labels: list[str]
    notes: list[str]
    inputs: list[tuple[str, list[int]]]
    def __init__(self, source: bytes | Path, options: ModelOptions, /) -> None: ...
    def outputs(self) -> list[tuple[str, list[int]]]: ...
    def prepare(self, image: Image, /) -> Tensor: ...
    def run(self, inputs: list[Tensor], /) -> list[Tensor]: ...
    def save(self, path: Path, /) -> None: ...

class Report:
    notes: list[str]
    layers: list[tuple[str, bool, float]]
    findings: list[tuple[str, str, str]]
    def text(self) -> str: ...
    def json(self) -> str: ...
    def html(self) -> str: ...

class VerifyInput:
    picture: Image | None
    tensors: list[Tensor]

def load(path: Path, /) -> list[tuple[str, Tensor]]: ...
def save(path: Path, tensors: list[tuple[str, Tensor]], /) -> None: ...
def pt2_layer_names(content: bytes, /) -> dict[str, str]: ...
def verify(
    model: Model, trace: Path | list[tuple[str, Tensor]], given: VerifyInput, /
) -> Report: ...
