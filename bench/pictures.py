"""Times preparing a 1080p frame for a 224x224 input, beside Pillow and OpenCV, on one thread.

Needs the refcnn package and opencv-python-headless. Pillow is timed on its resize alone, from a
picture that it already holds. refcnn and OpenCV are timed from the frame to the normalised floats.
"""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np
from PIL import Image

import refcnn

SIDE = 224
ROUNDS = 200
Action = Callable[[], Any]


def preparer(frame: refcnn.Frame, **options: Any) -> Action:
    layers = [{"name": "same", "op": "identity"}]
    description = {"refcnn": 1, "inputs": [{"shape": [1, 3, SIDE, SIDE]}], "layers": layers}
    model = refcnn.Model(
        json.dumps(description).encode(), resize=(SIDE, SIDE), scale=1 / 255, mean=0.5, **options
    )
    return partial(model.prepare, frame, out=np.empty((1, 3, SIDE, SIDE), np.float32))


def blob(pixels: np.ndarray, conversion: int | None = None) -> np.ndarray:
    bgr = pixels if conversion is None else cv2.cvtColor(pixels, conversion)
    return cv2.dnn.blobFromImage(bgr, 1 / 255, (SIDE, SIDE), (127.5,) * 3, swapRB=True)


def levels(prepared: np.ndarray) -> np.ndarray:
    return np.rint((prepared[0].transpose(1, 2, 0) + 0.5) * 255)


def cases() -> Iterator[tuple[str, Action, Action]]:
    """Each with refcnn's action and its peer's, whose results are compared first."""
    noise = partial(np.random.default_rng(0).integers, 0, 256, dtype=np.uint8)
    colour = noise((1080, 1920, 3))
    for name in ("bilinear", "bicubic"):
        ours = preparer(refcnn.Frame(colour), interpolation=name)
        peer = partial(Image.fromarray(colour).resize, (SIDE, SIDE), Image.Resampling[name.upper()])
        np.testing.assert_array_equal(levels(ours()), peer())
        yield f"RGB, Pillow's {name}", ours, peer
    for frame, conversion in (
        (refcnn.Frame(colour, "bgr"), None),
        (refcnn.Frame(noise((1620, 1920)), "nv12"), cv2.COLOR_YUV2BGR_NV12),
        (refcnn.Frame(noise((1080, 1920, 2)), "yuyv"), cv2.COLOR_YUV2BGR_YUYV),
    ):
        ours, peer = preparer(frame, resizer="opencv"), partial(blob, frame.pixels, conversion)
        np.testing.assert_allclose(levels(ours()), levels(peer()), atol=1)
        yield f"{str(frame.format).upper()}, OpenCV's blobFromImage", ours, peer


def milliseconds(action: Action) -> float:
    start = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - start)


def main() -> None:
    cv2.setNumThreads(1)
    print("| Frame and peer | refcnn, ms | Peer, ms | Peer over refcnn |\n|---|---|---|---|")
    for name, *actions in cases():
        # They take turns, so that a change in the machine's speed reaches both.
        rounds = [[*map(milliseconds, actions)] for _ in range(ROUNDS)]
        ours, peer = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {name} | {ours:.2f} | {peer:.2f} | {peer / ours:.2f} |")


if __name__ == "__main__":
    main()
