"""From an image file to a model's input."""

from __future__ import annotations

import argparse
import struct
from pathlib import Path
from typing import Any

import numpy as np

import armcore as ac
from armcore._extras import require
from armcore.cli.options import BadOption, numbers
from armcore.graph.source import TensorSpec

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_BITS, _PHOTOMETRIC, _ORIENTATION = 0x0102, 0x0106, 0x0112
_WHITE_IS_ZERO = 0
_WHITE_16 = 65535


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("images").add_argument
    add(
        "--resize",
        choices=("crop", "stretch"),
        default="crop",
        help="keep the proportions and take the centre (the default), or keep the whole image",
    )
    add("--mean", type=numbers, help="subtracted from pixels: one number, or one per channel")
    add("--std", type=numbers, help="pixels are divided by it; below 1, both are on a 0-1 scale")
    add("--bgr", action="store_true", help="the model takes blue first")


def read_image(
    path: Path,
    spec: TensorSpec,
    shape: tuple[int | None, ...],
    prefer_planar: bool,
    options: argparse.Namespace,
) -> np.ndarray:
    """A batch of one, or at rank 3 the image alone. An open height or width takes the image's."""
    image, batched = _open(path), _as_batch(shape)
    axes = (1, 3) if prefer_planar else (3, 1)
    axis = next((axis for axis in axes if len(batched) == 4 and batched[axis] in _MODES), None)
    if axis is None or batched[0] not in (None, 1):
        raise ValueError(
            f"{path} is an image, but input {spec.name!r} has shape {shape}; "
            "expected one image, or a batch of 1, with 1, 3 or 4 channels"
        )
    height, width = batched[2:] if axis == 1 else batched[1:3]
    size = (width or image.width, height or image.height)
    read = _deep_pixels if image.mode.startswith("I") else _pixels
    pixels = read(image, _MODES[batched[axis] or 0], size, options.resize)
    if options.bgr and pixels.shape[2] > 1:
        pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
    x = _normalised(pixels, spec, options.mean, options.std)
    x = x.transpose(2, 0, 1) if axis == 1 else x
    return x[None] if len(shape) == 4 else x


def _as_batch(shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
    if len(shape) != 3:
        return shape
    is_grey_batch = shape[0] is None and shape[2] not in (None, *_MODES)
    return (1, 1, *shape[1:]) if is_grey_batch else (1, *shape)


def _open(path: Path) -> Any:
    """The image, loaded and upright."""
    pillow, operations = require("PIL.Image", "models"), require("PIL.ImageOps", "models")
    try:
        # Given a name, Pillow maps an uncompressed file, and scrambles a rotated one.
        with path.open("rb") as file:
            image = pillow.open(file)
            image.load()
            exif = image.getexif()
            for tag in set(exif) - {_ORIENTATION}:  # Turning rewrites each, and may fail at one.
                del exif[tag]
            operations.exif_transpose(image, in_place=True)
    except pillow.UnidentifiedImageError:
        raise ValueError(
            f"{path} is in a format that Pillow cannot read (HEIC is one), or is damaged; "
            "expected an image such as a PNG or JPEG, or an .npy or .npz file"
        ) from None
    except (OSError, ValueError, SyntaxError, struct.error, pillow.DecompressionBombError) as error:
        raise ValueError(f"cannot read {path}: {error}") from error
    if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
        raise ValueError(
            f"{path} has signed or floating-point pixels, whose range is unknown; "
            "expected 8 or 16 unsigned bits, or an .npy file"
        )
    return image


def _pixels(image: Any, mode: str, size: tuple[int, int], resize: str) -> np.ndarray:
    from PIL import Image

    if image.has_transparency_data and mode != "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return _resized(image.convert(mode), size, resize)


def _deep_pixels(image: Any, mode: str, size: tuple[int, int], resize: str) -> np.ndarray:
    """Deep grey as fractions from 0 to 255. Pillow's own conversion would clip, not scale."""
    from PIL import Image

    tags = getattr(image, "tag_v2", {})  # Pillow leaves a deep TIFF's samples as they are stored.
    grey = np.asarray(image, np.float64) * _WHITE_16 / (2 ** tags.get(_BITS, (16,))[0] - 1)
    grey = _WHITE_16 - grey if tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO else grey
    alpha = np.where(grey == image.info.get("transparency", -1), 0, np.full_like(grey, _WHITE_16))
    planes = (
        [grey] * 3 + [alpha] if mode == "RGBA" else [np.where(alpha, grey, _WHITE_16)] * len(mode)
    )
    resized = [
        _resized(Image.fromarray(plane.astype(np.float32)), size, resize) for plane in planes
    ]
    return np.dstack(resized).astype(np.float64) / (_WHITE_16 / 255)


def _resized(image: Any, size: tuple[int, int], resize: str) -> np.ndarray:
    from PIL import Image, ImageOps

    bilinear = Image.Resampling.BILINEAR
    image = (
        ImageOps.fit(image, size, bilinear) if resize == "crop" else image.resize(size, bilinear)
    )
    return np.atleast_3d(np.asarray(image))


def _normalised(
    pixels: np.ndarray,
    spec: TensorSpec,
    mean: tuple[float, ...] | None,
    std: tuple[float, ...] | None,
) -> np.ndarray:
    if std is None:
        if mean is not None:
            raise BadOption("--mean needs --std, which says what scale it is on")
        if spec.dtype.kind == "f":
            return (pixels / 255).astype(spec.dtype)
        return (np.rint(pixels, dtype=float) - 128 * (spec.dtype == np.int8)).astype(spec.dtype)
    mean = mean or (0.0,)
    for name, values in (("--mean", mean), ("--std", std)):
        if len(values) not in (1, pixels.shape[2]) or not np.isfinite(values).all():
            raise BadOption(
                f"{name} is {values}; expected one finite number, "
                f"or one for each of {pixels.shape[2]} channels"
            )
    if min(std) <= 0:
        raise BadOption(f"--std is {std}; expected numbers above 0")
    real = (pixels / (255 if max(std) < 1 else 1) - np.array(mean)) / np.array(std)
    if spec.dtype.kind == "f":
        return real.astype(spec.dtype)
    if spec.quantization is None:
        raise BadOption(f"input {spec.name!r} takes raw {spec.dtype} pixels; drop --mean and --std")
    return ac.quantize(real.astype(np.float32), spec.quantization, spec.dtype)
