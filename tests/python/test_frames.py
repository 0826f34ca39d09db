"""Pixels in memory, and preparing them into the caller's arrays."""

import json

import numpy as np
import pytest
from PIL import Image

import refcnn

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 4), np.uint8)


def passing_on(channels=3):
    layers = [{"name": "same", "op": "identity"}]
    description = {"refcnn": 1, "inputs": [{"shape": [1, channels, 4, 6]}], "layers": layers}
    return refcnn.Model(json.dumps(description).encode(), scale=1)


def test_a_frame_stands_for_a_picture():
    model = passing_on()
    planes = PIXELS.transpose(2, 0, 1)[None]
    np.testing.assert_array_equal(model(refcnn.Frame(PIXELS, "bgra")), planes[:, 2::-1])
    np.testing.assert_array_equal(model(refcnn.Frame(PIXELS[..., :3])), planes[:, :3])
    np.testing.assert_array_equal(passing_on(4).prepare(Image.fromarray(PIXELS)), planes)

    # BT.601's red is Y 81, U 90 and V 240.
    nv12 = np.array([[81] * 6] * 4 + [[90, 240] * 3] * 2, np.uint8)
    yuyv = np.array([[[81, 90], [81, 240]] * 3] * 4, np.uint8)
    for frame in (refcnn.Frame(nv12, "nv12"), refcnn.Frame(yuyv, "yuyv")):
        assert model(frame)[0, :, 3, 5].tolist() == [254, 0, 0]
    with pytest.raises(refcnn.Error, match="3 rows for each 2"):
        model(refcnn.Frame(nv12[:4], "nv12"))
    with pytest.raises(refcnn.Error, match="height by width by 2"):
        model(refcnn.Frame(nv12, "yuyv"))


def test_a_picture_fills_one_sample_of_a_batch():
    model = passing_on()
    batch = np.zeros((2, 3, 4, 6), np.float32)
    model.prepare(PIXELS, out=batch[1])
    assert not batch[0].any()
    np.testing.assert_array_equal(batch[1:], model.prepare(PIXELS, dtype="float32"), strict=True)
    np.testing.assert_array_equal(batch[1:], model.prepare(PIXELS))
    with pytest.raises(refcnn.Error, match="one sample"):
        model.prepare(PIXELS, out=batch[1, :2])
    with pytest.raises(refcnn.Error, match="contiguous"):
        model.prepare(PIXELS, out=batch[1, ::-1])
