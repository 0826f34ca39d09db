"""Exporting a PyTorch module with every layer's output. Only a call imports PyTorch."""

from __future__ import annotations

import os
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from . import _native
from ._arrays import Array, FilePath
from ._files import save
from ._model import Model
from ._verify import Report, verify

if TYPE_CHECKING:
    import torch


def _record(program: Any, inputs: list[torch.Tensor], names: dict[str, str]) -> dict[str, Array]:
    """Runs the exported graph, in which functional ops show too, as they do not to hooks."""
    import torch

    layers: dict[str, Array] = {}

    class Recorder(torch.fx.Interpreter):
        def run_node(self, node: torch.fx.Node) -> Any:
            value = super().run_node(node)
            if node.name in names and names[node.name] not in layers:
                plain = value.float() if value.dtype == torch.bfloat16 else value
                # A later in-place op may overwrite it.
                layers[names[node.name]] = plain.numpy(force=True).copy()
            return value

    stored = {**program.state_dict, **program.constants}
    given = iter(inputs)
    arguments = [
        next(given) if spec.target is None else stored[spec.target]
        for spec in program.graph_signature.input_specs
    ]
    with torch.no_grad():
        Recorder(program.graph_module).run(*arguments)
    return layers


def export(
    module: torch.nn.Module,
    example: torch.Tensor | tuple[torch.Tensor, ...],
    folder: FilePath,
    *,
    dynamic_shapes: Any = None,
) -> Report:
    """Writes `model.pt2` and `layers.npz`, which holds the example and every layer's output for it.

    The module must be in eval mode. The report compares PyTorch's layers with the engine's.
    """
    import torch

    examples = tuple(example) if isinstance(example, tuple | list) else (example,)
    if not all(isinstance(x, torch.Tensor) for x in examples):
        raise _native.Error("the example must be a torch.Tensor, or a tuple of them")
    model_path, layers_path = Path(folder, "model.pt2"), Path(folder, "layers.npz")
    for path in (model_path, layers_path):
        if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
            raise _native.Error(f"{path}: cannot be written: it is write-protected")
    program = torch.export.export(module, examples, dynamic_shapes=dynamic_shapes)
    archive = BytesIO()
    torch.export.save(program, archive)
    content = archive.getvalue()
    layers = _record(program, [x.clone() for x in examples], _native.pt2_layer_names(content))

    Path(folder).mkdir(parents=True, exist_ok=True)
    # Neither file is replaced until both are complete.
    with TemporaryDirectory(prefix=".refcnn-", dir=folder) as unfinished:
        Path(unfinished, model_path.name).write_bytes(content)
        save(Path(unfinished, layers_path.name), layers)
        for path in (model_path, layers_path):
            Path(unfinished, path.name).replace(path)
    return verify(Model(content), layers)
