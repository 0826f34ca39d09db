"""Picture files of many kinds, and resizes of many sizes, against Pillow."""

import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def noise(height, width, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 4), "u1"))


def prepared(refcnn, folder, channels, *flags):
    """The bytes that each picture of the folder becomes, by its file's name."""
    model = refcnn.folder / "same.json"
    layers = [{"name": "same", "op": "identity"}]
    inputs = [{"shape": [1, channels, None, None]}]
    model.write_text(json.dumps({"refcnn": 1, "inputs": inputs, "layers": layers}))
    outputs = refcnn.outputs(model, folder, "--scale", 1, *flags)
    names = sorted(path.name for path in folder.iterdir())
    return {name: out[0].transpose(1, 2, 0) for name, out in zip(names, outputs, strict=True)}


def tiff(samples, photometric, *, tile=None, planar=False, extra=None):
    """A big-endian, deflated file of a kind that Pillow reads but does not write."""
    height, width, count = samples.shape
    step_y, step_x = (tile, tile) if tile else (5, width)
    padding = ((0, -height % step_y if tile else 0), (0, -width % step_x), (0, 0))
    padded = np.pad(samples, padding).astype(samples.dtype.newbyteorder(">"))
    blocks = [
        zlib.compress(plane[y : y + step_y, x : x + step_x].tobytes())
        for plane in (np.split(padded, count, 2) if planar else [padded])
        for y in range(0, height, step_y)
        for x in range(0, width, step_x)
    ]
    sizes = [len(block) for block in blocks]
    offsets = np.cumsum([8, *sizes[:-1]]).tolist()
    tags = {256: [width], 257: [height], 258: [8 * samples.itemsize] * count, 259: [8]}
    tags |= {262: [photometric], 277: [count], 284: [2 if planar else 1]}
    if tile:
        tags |= {322: [tile], 323: [tile], 324: offsets, 325: sizes}
    else:
        tags |= {273: offsets, 278: [step_y], 279: sizes}
    if extra is not None:
        tags[338] = [extra]
    body, entries = b"".join(blocks), b""
    for tag, values in sorted(tags.items()):
        value = values[0] if len(values) == 1 else 8 + len(body)
        entries += struct.pack(">HHII", tag, 4, len(values), value)
        body += struct.pack(f">{len(values)}I", *values)
    directory = struct.pack(">H", len(tags)) + entries + bytes(4)
    return b"MM\0*" + struct.pack(">I", 8 + len(body)) + body + directory


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    rgba = noise(21, 37)
    rgb, palette = rgba.convert("RGB"), rgba.convert("RGB").quantize(16)
    for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK"):
        for compression in ("raw", "tiff_lzw", "packbits"):
            picture = palette if mode == "P" else rgba.convert(mode)
            picture.save(folder / f"{mode}-{compression}.tif", compression=compression)
    rgb.convert("1").save(folder / "fax.tif", compression="group4")
    for mode in ("L", "RGB", "YCbCr"):
        rgb.convert(mode).save(folder / f"{mode}-jpeg.tif", compression="jpeg")
    rgb.save(folder / "big.tif", big_tiff=True)
    for orientation in (2, 5, 6):
        exif = Image.Exif()
        exif[0x0112] = orientation
        rgb.save(folder / f"turned{orientation}.tif", exif=exif, compression="tiff_lzw")
        rgb.save(folder / f"turned{orientation}.webp", exif=exif)
    samples = np.asarray(rgba)
    deep = np.random.default_rng(1).integers(0, 1 << 16, (21, 37, 3), np.uint16)
    written = {
        "tiles": tiff(samples[..., :3], 2, tile=16),
        "planes": tiff(samples[..., :3], 2, planar=True),
        "tiled-planes": tiff(samples, 2, tile=16, planar=True, extra=2),
        "premultiplied": tiff(samples, 2, extra=1),
        "padded": tiff(samples, 2, extra=0),
        "unstated-alpha": tiff(samples, 2),
        "negative": tiff(samples[..., :1], 0),
        "deep": tiff(deep, 2),
    }
    for name, content in written.items():
        (folder / f"{name}.tiff").write_bytes(content)
    for extension in ("tif", "webp"):
        rgba.save(folder / f"frames.{extension}", save_all=True, append_images=[noise(21, 37, 1)])
    rgb.save(folder / "lossy.webp")
    rgba.save(folder / "lossy-alpha.webp")
    rgba.save(folder / "lossless.webp", lossless=True)
    for mode in ("RGBA", "LA", "L"):
        rgba.convert(mode).save(folder / f"{mode}.png")
    rgb.save(folder / "key.png", transparency=rgb.getpixel((3, 3)))
    palette.save(folder / "palette.png", transparency=bytes(range(0, 250, 25)))
    palette.save(folder / "transparent.gif", transparency=3, background=5)
    rgba.save(folder / "padded.bmp")
    masks = struct.pack("<4I", 0xFF0000, 0xFF00, 0xFF, 0xFF000000)
    header = struct.pack("<IiiHHI20x", 108, 37, 21, 1, 32, 3) + masks + bytes(52)
    start = b"BM" + struct.pack("<III", 0, 0, 122)
    (folder / "alpha.bmp").write_bytes(start + header + samples.tobytes())
    return folder


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize("channels", MODES)
def test_files_give_pillows_pixels(refcnn, files, channels):
    wrong = []
    for name, pixels in prepared(refcnn, files, channels).items():
        picture = ImageOps.exif_transpose(Image.open(files / name))
        # Colour comes first: Pillow has shorter ways to gray, which round otherwise.
        picture = picture.convert("RGBA" if channels == 4 else "RGB").convert(MODES[channels])
        if not np.array_equal(pixels, np.atleast_3d(picture)):
            wrong.append(name)
    assert not wrong


@pytest.mark.parametrize(
    ("samples", "photometric", "cause"),
    [
        (np.ones((7, 9, 1), np.uint16), 1, "16-bit numbers have no agreed 8-bit form"),
        (np.ones((7, 9, 3), np.uint8), 1, "3 bands"),
        (np.ones((7, 9, 3), np.uint8), 8, "not gray, RGB or CMYK"),
    ],
)
def test_a_tiff_that_is_no_plain_picture_is_refused(refcnn, tmp_path, samples, photometric, cause):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.tif").write_bytes(tiff(samples, photometric))
    with pytest.raises(AssertionError, match=cause):
        prepared(refcnn, tmp_path / "in", 3)


@pytest.mark.parametrize("channels", MODES)
@pytest.mark.parametrize("name", ["nearest", "bilinear", "bicubic", "area"])
def test_resizes_equal_pillows(refcnn, tmp_path, channels, name):
    folder = tmp_path / "in"
    folder.mkdir()
    sizes = [(1, 1), (45, 300), (200, 51), (15, 17), (333, 217), (900, 3), (45, 51), (90, 102)]
    for index, size in enumerate(sizes):
        noise(*size).save(folder / f"{index}.png")
    resampling = Image.Resampling["BOX" if name == "area" else name.upper()]
    flags = ("--resize", "45x51", "--interpolation", name)
    for file, pixels in prepared(refcnn, folder, channels, *flags).items():
        expected = Image.open(folder / file).convert(MODES[channels]).resize((51, 45), resampling)
        np.testing.assert_array_equal(pixels, np.atleast_3d(expected), file)
