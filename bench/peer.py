"""Times one other engine on one network, in float32, and prints the result as JSON.

Each runs in a process of its own, so that its spinning threads cannot slow the next engine.
"""

import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import numpy as np

Run = Callable[[np.ndarray], np.ndarray]
SECONDS = 0.25


def load_onnxruntime(engine: ModuleType, folder: Path, threads: int) -> Run:
    options = engine.SessionOptions()
    options.intra_op_num_threads = threads
    session = engine.InferenceSession(folder / "net.onnx", options)
    name = session.get_inputs()[0].name
    return lambda x: session.run(None, {name: x})[0]


def load_openvino(engine: ModuleType, folder: Path, threads: int) -> Run:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
    }
    model = engine.Core().compile_model(folder / "net.onnx", "CPU", settings)
    request = model.create_infer_request()
    return lambda x: request.infer([x], share_inputs=True, share_outputs=True)[0]


def load_ncnn(engine: ModuleType, folder: Path, threads: int) -> Run:
    net = engine.Net()
    net.opt.num_threads = threads
    for option in dir(net.opt):
        if option.startswith(("use_fp16", "use_bf16", "use_vulkan")):
            setattr(net.opt, option, False)
    net.load_param(str(folder / "net.ncnn.param"))
    net.load_model(str(folder / "net.ncnn.bin"))

    def run(x: np.ndarray) -> np.ndarray:
        with net.create_extractor() as extractor:
            extractor.input("in0", engine.Mat(x[0]))
            return np.array(extractor.extract("out0")[1])

    return run


LOADERS = {"onnxruntime": load_onnxruntime, "openvino": load_openvino, "ncnn": load_ncnn}


def main(name: str, folder: Path, threads: int) -> None:
    engine, x = importlib.import_module(name), np.load(folder / "input.npy")
    start = time.perf_counter()
    run = LOADERS[name](engine, folder, threads)
    output = run(x).copy()
    first_answer = time.perf_counter() - start
    times: list[float] = []
    while sum(times) < SECONDS or len(times) < 5:
        start = time.perf_counter()
        run(x)
        times.append(time.perf_counter() - start)
    result = {
        "median_ms": statistics.median(times) * 1e3,
        "first_answer_ms": first_answer * 1e3,
        "output": output.ravel().tolist(),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
