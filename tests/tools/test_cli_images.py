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
    def read(image, shape=(1, 4, 6, 3), dtype=np.uint8, quant=None, save=None, **options):
        image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
        path = tmp_path / ("image.tiff" if image.mode == "CMYK" else "image.png")
        image.save(path, **save or {})
        options = {"resize": "crop", "mean": None, "std": None, "bgr": False} | options
        spec = TensorSpec("x", shape, np.dtype(dtype), quant)
        x = read_image(path, spec, shape, False, Namespace(**options))
        assert x.dtype == dtype
        return x[0]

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


@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation(read, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    upright = read(np.rot90(PIXELS, turns), (1, None, None, 3), save={"exif": exif})
    np.testing.assert_array_equal(upright, PIXELS)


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
    np.testing.assert_array_equal(read(PIXELS, dtype=np.int8, quant=quant), PIXELS - np.int16(128))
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
