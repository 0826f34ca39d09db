"""Pixels in memory, as cameras and other libraries give them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _native

# The length of the last axis for each format, in the order of the engine's PixelFormat.
_CHANNELS = {"gray": 1, "rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4, "nv12": 1, "yuyv": 2}
_USUAL_FORMATS = {1: "gray", 3: "rgb", 4: "rgba"}


@dataclass(frozen=True, eq=False)
class Frame:
    """uint8 pixels that stand for a picture wherever a path does, shaped as OpenCV holds them.

    That is height by width by channels. YUYV has 2 channels, and NV12 has 1.5 times the height.
    Without a format, the number of channels says whether they are gray, RGB or RGBA.
    """

    pixels: ArrayLike
    format: Literal["gray", "rgb", "bgr", "rgba", "bgra", "nv12", "yuyv"] | None = None


def to_pixels(picture: Frame | ArrayLike) -> _native.Pixels:
    """A view, which copies only an array that has gaps."""
    frame = picture if isinstance(picture, Frame) else Frame(picture)
    given = frame.pixels
    # As an array, a Pillow picture with a palette would pass its indices off as gray levels.
    if hasattr(given, "convert"):
        given = given.convert("RGBA" if getattr(given, "has_transparency_data", False) else "RGB")
    pixels = np.asarray(given)
    shape = (*pixels.shape, 1) if pixels.ndim == 2 else pixels.shape
    found = f"this is {pixels.dtype} of shape {pixels.shape}"
    if (
        pixels.dtype != np.uint8
        or len(shape) != 3
        or not (frame.format or shape[2] in _USUAL_FORMATS)
    ):
        raise _native.Error(
            f"a picture is uint8, height by width, with any 3 or 4 channels last; {found}"
        )
    height, width, channels = shape
    name = frame.format or _USUAL_FORMATS[channels]
    if name not in _CHANNELS:
        raise _native.Error(f"'{name}' is not a pixel format; choose from {', '.join(_CHANNELS)}")
    if channels != _CHANNELS[name]:
        raise _native.Error(f"a frame of {name} is height by width by {_CHANNELS[name]}; {found}")
    if name == "nv12":
        if height % 3:
            raise _native.Error(f"a frame of nv12 has 3 rows for each 2 of the picture; {found}")
        height = height // 3 * 2
    flat = np.ascontiguousarray(pixels).reshape(-1)
    return _native.Pixels(flat, height, width, list(_CHANNELS).index(name))
