"""Runs small CNNs straight from their checkpoints, and verifies ports of them."""

from ._arrays import load, save
from ._export import export
from ._model import Model
from ._native import Error
from ._native import version as __version__
from ._verify import Finding, Layer, Report, verify

__all__ = [
    "Error",
    "Finding",
    "Layer",
    "Model",
    "Report",
    "__version__",
    "export",
    "load",
    "save",
    "verify",
]
