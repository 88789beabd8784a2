import struct
import zlib
from argparse import Namespace

import numpy as np
import pytest

import armcore as ac
from armcore.cli.images import read_image
from armcore.graph.source import TensorSpec

Image = pytest.importorskip("PIL.Image")

PIXELS = (np.arange(72).reshape(4, 6, 3) * 3).astype(np.uint8)
GREY = PIXELS[..., 0]


@pytest.fixture
def read(tmp_path):
    def read(
        image, shape=(1, 4, 6, 3), dtype=np.uint8, quant=None, save=None, suffix="png", **options
    ):
        image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
        path = tmp_path / ("image.tiff" if image.mode == "CMYK" else f"image.{suffix}")
        image.save(path, **save or {})
        options = {"resize": "crop", "mean": None, "std": None, "bgr": False} | options
        spec = TensorSpec("x", shape, np.dtype(dtype), quant)
        x = read_image(path, spec, shape, False, Namespace(**options))
        assert x.dtype == dtype
        return x[0] if len(shape) == 4 else x

    return read


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "CMYK"])
def test_colour_modes_give_the_same_pixels(read, mode):
    image = Image.fromarray(PIXELS).convert(mode, palette=Image.Palette.ADAPTIVE)
    np.testing.assert_array_equal(read(image), PIXELS)


@pytest.mark.parametrize("pixels", [GREY, GREY.astype(np.uint16) * 257], ids=["8 bits", "16 bits"])
@pytest.mark.parametrize("channels", [1, 3])
def test_greyscale(read, pixels, channels):
    np.testing.assert_array_equal(read(pixels, (1, 4, 6, channels)), np.dstack([GREY] * channels))


def test_transparent_parts_are_white(read):
    alpha = np.where(GREY > 100, 0, 255).astype(np.uint8)
    expected = np.where(alpha[..., None], PIXELS, 255)
    np.testing.assert_array_equal(read(np.dstack([PIXELS, alpha])), expected)


# How each EXIF orientation stores an upright image.
STORED = {
    1: lambda x: x,
    2: np.fliplr,
    3: lambda x: np.rot90(x, 2),
    4: np.flipud,
    5: lambda x: x.swapaxes(0, 1),
    6: np.rot90,
    7: lambda x: np.rot90(x, 2).swapaxes(0, 1),
    8: lambda x: np.rot90(x, 3),
}


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize(
    ("suffix", "save"), [("png", {}), ("tiff", {}), ("tiff", {"compression": "tiff_lzw"})]
)
def test_every_orientation_comes_upright(read, orientation, suffix, save):
    exif = Image.Exif()
    exif[0x0112] = orientation
    grey = GREY[..., None]
    for pixels, expected in [(PIXELS, PIXELS), (GREY, grey), (GREY.astype(np.uint16) * 257, grey)]:
        stored, shape = STORED[orientation](pixels), (1, None, None, expected.shape[2])
        upright = read(stored, shape, save=save | {"exif": exif}, suffix=suffix)
        np.testing.assert_array_equal(upright, expected)


@pytest.mark.parametrize(
    "entry",
    [
        struct.pack("<HHI4s", 0x011A, 2, 3, b"72"),
        struct.pack("<HHI4s", 0x0128, 2, 4, b"dpi"),
        struct.pack("<HHIf", 0x0131, 11, 1, 1.5),
        struct.pack("<HHIi", 0x0213, 9, 1, -1),
    ],
    ids=["text for a ratio", "text for a number", "a float for text", "a negative short"],
)
def test_a_mistyped_exif_tag_does_not_stop_the_rotation(read, entry):
    turned = struct.pack("<HHII", 0x0112, 3, 1, 6)
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + turned + entry + bytes(4)
    shape, stored = (1, None, None, 3), np.rot90(PIXELS)
    upright = read(stored, shape, save={"exif": exif}, suffix="jpg")
    np.testing.assert_array_equal(upright, np.rot90(read(stored, shape, suffix="jpg"), -1))


@pytest.mark.parametrize(
    ("suffix", "stored"), [("png", "<u2"), ("tiff", "<u2"), ("tiff", ">u2"), ("pgm", "i4")]
)
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_sixteen_bits_reach_a_float_input(read, suffix, stored, channels):
    x = read(np.array([[100, 4000]], stored), (1, 1, 2, channels), np.float32, suffix=suffix)
    expected = np.array([[[100] * 3 + [65535], [4000] * 3 + [65535]]]) / 65535
    np.testing.assert_array_equal(x, np.float32(expected[..., :channels]))


def test_sixteen_bits_survive_resizing_and_normalising(read):
    deep = np.uint16([[100, 4000]])
    mean = read(deep, (1, 1, 1, 1), np.float32, resize="stretch")
    assert mean.item() == np.float32(2050 / 65535)
    codes = read(deep, (1, 1, 2, 1), np.uint8, ac.Quantization(0.001), std=(0.5,))
    assert codes.ravel().tolist() == [3, 122]


@pytest.mark.parametrize(
    ("bits", "photometric", "data", "expected"),
    [(12, 1, b"\xff\xf8\x00", [1, 2048 / 4095]), (16, 0, b"\0\0\xff\xbf", [1, 0x4000 / 0xFFFF])],
)
def test_a_deep_tiff_has_its_own_white(
    command, onnx_file, tmp_path, bits, photometric, data, expected
):
    tags = {256: 2, 257: 1, 258: bits, 259: 1, 262: photometric, 273: 110, 278: 1, 279: len(data)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    (image := tmp_path / "x.tif").write_bytes(b"II*\0\x08\0\0\0\x08\0" + entries + bytes(4) + data)
    model = onnx_file([("Relu", ["x"], "y")], {"x": (1, 1, 1, 2)})
    command.json("run", model, image, "-o", tmp_path / "y.npy")
    np.testing.assert_allclose(np.load(tmp_path / "y.npy").ravel(), expected, rtol=1e-6)


def test_a_transparent_sixteen_bit_grey_is_white(command, onnx_file, tmp_path):
    path, chunk = tmp_path / "x.png", b"tRNS" + struct.pack(">H", 100)
    Image.fromarray(np.uint16([[100, 4000]])).save(path)
    png = path.read_bytes()  # Older Pillows read this chunk, but do not write it.
    path.write_bytes(png[:33] + struct.pack(">I6sI", 2, chunk, zlib.crc32(chunk)) + png[33:])
    model = onnx_file([("Relu", ["x"], "y")], {"x": (1, 1, 1, 2)})
    assert command.json("run", model, path)["outputs"][0]["range"] == [np.float32(4000 / 65535), 1]


@pytest.mark.parametrize(
    ("shape", "pixels", "expected"),
    [
        ((1, 4, 6), GREY, GREY[None]),
        ((None, 4, 6), GREY, GREY[None]),
        ((6, 4, 1), GREY.T, GREY.T[..., None]),
        ((3, 4, 6), PIXELS, PIXELS.transpose(2, 0, 1)),
        ((None, None, 3), PIXELS, PIXELS),
    ],
)
def test_an_input_of_rank_3(command, onnx_file, tmp_path, shape, pixels, expected):
    model = onnx_file([("Relu", ["x"], "y")], {"x": shape})
    Image.fromarray(pixels).save(tmp_path / "x.png")
    command.text("run", model, tmp_path / "x.png", "-o", tmp_path / "y.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), np.float32(expected / 255))


def test_a_format_that_pillow_lacks(command, colour_model, tmp_path):
    (tmp_path / "x.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(64))
    assert "format that Pillow cannot read" in command.error(
        "run", colour_model, tmp_path / "x.heic"
    )


def test_layout_and_channel_order(read):
    planes = read(PIXELS, (1, 3, 4, 6), bgr=True)
    np.testing.assert_array_equal(planes, PIXELS.transpose(2, 0, 1)[::-1])


def test_crop_takes_the_centre_and_stretch_keeps_the_edges(read):
    np.testing.assert_array_equal(read(PIXELS, (1, 4, 4, 3)), PIXELS[:, 1:5])
    assert (read(PIXELS, (1, 4, 4, 3), resize="stretch")[:, 0] < PIXELS[:, 1]).all()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, PIXELS / 255),
        ({"std": (1,)}, PIXELS),
        ({"mean": (127.5,), "std": (127.5,)}, PIXELS / 127.5 - 1),
        ({"mean": (0.5,), "std": (0.5,)}, PIXELS / 127.5 - 1),
        ({"mean": (1, 2, 3), "std": (2, 4, 8)}, (PIXELS - np.array([1, 2, 3])) / [2, 4, 8]),
    ],
)
def test_normalisation(read, options, expected):
    np.testing.assert_allclose(read(PIXELS, dtype=np.float32, **options), expected, atol=1e-6)


def test_quantised_inputs(read):
    quant = ac.Quantization(1.5, -100)
    np.testing.assert_array_equal(read(PIXELS, dtype=np.int8, quant=quant), np.int16(PIXELS) - 128)
    normalised = read(PIXELS, dtype=np.int8, quant=quant, mean=(3,), std=(2,))
    np.testing.assert_array_equal(normalised, PIXELS / 3 - 101)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mean": (0.5,)}, "--mean needs --std"),
        ({"std": (1, 2)}, "each of 3 channels"),
        ({"std": (0,)}, "above 0"),
        ({"std": (2,)}, "raw uint8"),
        ({"shape": (1, 10)}, "is an image, but"),
    ],
)
def test_refusals(read, options, message):
    with pytest.raises(ValueError, match=message):
        read(PIXELS, **options)


def test_an_image_through_the_command(command, colour_model, tmp_path):
    path = tmp_path / "photo.png"
    Image.new("RGB", (50, 30), (51, 102, 255)).save(path)
    top = command.json("run", colour_model, "--mean", "1,0,0", "--std", "2", path)["outputs"][0][
        "top"
    ]
    assert [(row["class"], row["score"]) for row in top] == [(2, 127.5), (1, 51), (0, 25)]
    path.write_bytes(path.read_bytes()[:60])
    assert "cannot read" in command.error("run", colour_model, path)


@pytest.mark.parametrize("mode", ["I", "F"])
def test_pixels_of_unknown_range_are_refused(command, colour_model, tmp_path, mode):
    Image.new(mode, (4, 4), 1).save(tmp_path / "x.tif")
    assert "range is unknown" in command.error("run", colour_model, tmp_path / "x.tif")
