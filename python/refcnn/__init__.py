"""Runs small CNNs straight from their checkpoints, and verifies ports of them."""

from ._export import export
from ._files import convert, load, save
from ._frames import Frame
from ._model import Model
from ._native import Error
from ._native import version as __version__
from ._quantize import Quantized, quantize
from ._results import CSource, ElementType, Guess, LayerInfo, StepTime, Timing, Written
from ._verify import Finding, Layer, Report, verify

__all__ = [
    "CSource",
    "ElementType",
    "Error",
    "Finding",
    "Frame",
    "Guess",
    "Layer",
    "LayerInfo",
    "Model",
    "Quantized",
    "Report",
    "StepTime",
    "Timing",
    "Written",
    "__version__",
    "convert",
    "export",
    "load",
    "quantize",
    "save",
    "verify",
]
