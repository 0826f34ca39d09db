# The Python that the parity tests, the linters and the benchmarks use: see scripts/python-env.
channels: [conda-forge]
dependencies:
  - python=3.12
  - pytorch-cpu=2.10
  - torchvision=0.25=cpu*
  - onnxruntime=1.24=*cpu
  - onnx=1.21
  - onnxscript
  - timm
  - safetensors
  - numpy
  - pillow
  - pytest
  - pip
  - nanobind
  - dask-core
  - distributed
  - mypy
  - ruff
  - clang-tools=22
  - clang-22
