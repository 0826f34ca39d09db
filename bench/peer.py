"""Times one other engine on one network and one thread, and prints the result as JSON.

Each runs in a process of its own, so that nothing it leaves behind can slow the next engine.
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

Run = Callable[[], np.ndarray]
SECONDS = 0.2


def load_onnxruntime(engine: ModuleType, model: Path, x: np.ndarray) -> Run:
    options = engine.SessionOptions()
    options.intra_op_num_threads = 1
    # Without VNNI, its integer sums would otherwise saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = engine.InferenceSession(model, options)
    feed = {session.get_inputs()[0].name: x}
    return lambda: session.run(None, feed)[0]


def load_openvino(engine: ModuleType, model: Path, x: np.ndarray) -> Run:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": 1,
    }
    request = engine.Core().compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer([x], share_inputs=True, share_outputs=True)[0]


def load_ncnn(engine: ModuleType, model: Path, x: np.ndarray) -> Run:
    net = engine.Net()
    net.opt.num_threads = 1
    for option in dir(net.opt):
        if option.startswith(("use_fp16", "use_bf16", "use_vulkan")):
            setattr(net.opt, option, False)
    net.load_param(str(model.with_suffix(".ncnn.param")))
    net.load_model(str(model.with_suffix(".ncnn.bin")))

    def run() -> np.ndarray:
        with net.create_extractor() as extractor:
            extractor.input("in0", engine.Mat(x[0]))
            return np.asarray(extractor.extract("out0")[1])

    return run


def load_mnn(engine: ModuleType, model: Path, x: np.ndarray) -> Run:
    interpreter = engine.Interpreter(str(model.with_suffix(".mnn")))
    session = interpreter.createSession({"numThread": 1, "precision": "high"})
    first, last = interpreter.getSessionInput(session), interpreter.getSessionOutput(session)
    given, taken = (
        engine.Tensor(a.shape, engine.Halide_Type_Float, a, engine.Tensor_DimensionType_Caffe)
        for a in (x, np.zeros(last.getShape(), np.float32))
    )

    def run() -> np.ndarray:
        first.copyFrom(given)
        interpreter.runSession(session)
        last.copyToHostTensor(taken)
        return taken.getNumpyData()

    return run


def load_litert(engine: ModuleType, model: Path, x: np.ndarray) -> Run:
    interpreter = engine.Interpreter(str(model), num_threads=1)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    last = interpreter.get_output_details()[0]["index"]

    def run() -> np.ndarray:
        interpreter.invoke()
        return interpreter.get_tensor(last)

    return run


LOADERS = {
    "ONNX Runtime": ("onnxruntime", load_onnxruntime),
    "OpenVINO": ("openvino", load_openvino),
    "ncnn": ("ncnn", load_ncnn),
    "MNN": ("_mnncengine", load_mnn),
    "LiteRT": ("ai_edge_litert.interpreter", load_litert),
}


def main(name: str, model: Path) -> None:
    module, load = LOADERS[name]
    engine, x = importlib.import_module(module), np.load(model.with_name("input.npy"))
    start = time.perf_counter()
    run = load(engine, model, x)
    output = run().copy()
    first_answer = time.perf_counter() - start
    times: list[float] = []
    end = time.perf_counter() + SECONDS
    while (start := time.perf_counter()) < end or len(times) < 5:
        run()
        times.append(time.perf_counter() - start)
    np.save(model.with_name("output.npy"), output)
    result = {"median_ms": statistics.median(times) * 1e3, "first_answer_ms": first_answer * 1e3}
    print("\n" + json.dumps(result))  # MNN prints lines of its own.


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
