"""Runs small CNNs straight from their checkpoints, and verifies ports of them."""

from ._evaluate import Comparison, Evaluation, Mistake, evaluate
from ._export import export
from ._files import convert, load, save
from ._frames import Frame
from ._model import Model
from ._native import Error
from ._native import version as __version__
from ._quantize import Quantized, quantize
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
)
from ._verify import Finding, Layer, Report, verify

__all__ = [
    "CSource",
    "Comparison",
    "Detection",
    "ElementType",
    "Error",
    "Evaluation",
    "Finding",
    "Frame",
    "Guess",
    "Layer",
    "LayerInfo",
    "Mistake",
    "Model",
    "Quantized",
    "Region",
    "Report",
    "Segmentation",
    "StepTime",
    "Timing",
    "Written",
    "__version__",
    "convert",
    "evaluate",
    "export",
    "load",
    "quantize",
    "save",
    "verify",
]
