"""Times emitted C for MobileNetV3-Small beside the fast path, and weighs its workspace."""

import json
import math
import re
from typing import Any

import networks
from engines import REFCNN, output_of, own_turn
from speed import FILES

ROUNDS = 5
TIMER = """#include <stdio.h>
#include <time.h>
#include "net.h"
static float input[NET_INPUT_SIZE], output[NET_OUTPUT_SIZE], workspace[NET_WORKSPACE_BYTES / 4];
int main(void) {
  for (int i = 0; i < NET_INPUT_SIZE; ++i) input[i] = (float)(i * 7919L % 256) / 128 - 1;
  net_run(input, output, workspace);
  const clock_t start = clock();
  for (int run = 0; run < 100; ++run) net_run(input, output, workspace);
  return printf("%f", 10.0 * (clock() - start) / CLOCKS_PER_SEC) < 0;
}
"""
# These run in place, so their output is no tensor of its own.
IN_PLACE = {"batch_norm", "relu", "hardswish", "hardsigmoid", "identity", "flatten", "mul", "add"}


def most_bytes_alive(layers: list[dict[str, Any]]) -> int:
    """The largest set of tensors that exist at once, the model's input among them."""
    owner: dict[str, str] = {}
    spans: dict[str, list[int]] = {}
    for step, layer in enumerate(layers):
        for name in layer["inputs"]:
            spans[owner[name]][1] = step
        if layer["op"] in IN_PLACE:
            owner[layer["name"]] = max(
                (owner[n] for n in layer["inputs"]), key=lambda n: spans[n][2]
            )
        else:
            owner[layer["name"]] = layer["name"]
            spans[layer["name"]] = [step, step, 4 * math.prod(layer["shape"])]
    return max(
        sum(size for first, last, size in spans.values() if first <= step <= last)
        for step in range(len(layers))
    )


def main() -> None:
    folder = FILES / "mobilenet_v3_small"
    networks.export(folder.name, folder)
    model, code = folder / "net.pth", folder / "c"
    output_of(REFCNN, "emit-c", model, "-o", code)
    (code / "timer.c").write_text(TIMER)
    sources = (code / "net.c", code / "timer.c")
    output_of("cc", "-O3", "-march=native", *sources, "-lm", "-o", code / "timer")
    rounds = [
        (float(output_of(code / "timer")), own_turn(model, runs=300)["median_ms"])
        for _ in range(ROUNDS)
    ]
    emitted, fast = map(min, zip(*rounds, strict=True))
    print(f"emitted C {emitted:.2f} ms, fast path {fast:.2f} ms: {emitted / fast:.1f} times")

    workspace = int(re.findall(r"WORKSPACE_BYTES (\d+)", (code / "net.h").read_text())[0])
    alive = most_bytes_alive(json.loads(output_of(REFCNN, "inspect", model, "--json"))["layers"])
    print(f"workspace {workspace:,} bytes, tensors alive {alive:,}: {workspace / alive:.2f} times")


if __name__ == "__main__":
    main()
