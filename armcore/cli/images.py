"""From an image file to a model's input."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import numpy as np

import armcore as ac
from armcore._extras import require
from armcore.cli.options import numbers
from armcore.graph.source import TensorSpec

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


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
    """A batch of one. An open height or width in `shape` takes the image's own."""
    image = _open(path)
    axes = (1, 3) if prefer_planar else (3, 1)
    axis = next((axis for axis in axes if len(shape) == 4 and shape[axis] in _MODES), None)
    if axis is None or shape[0] not in (None, 1):
        raise ValueError(
            f"{path} is an image, but input {spec.name!r} has shape {shape}; "
            "expected a batch of 1 with 1, 3 or 4 channels"
        )
    height, width = shape[2:] if axis == 1 else shape[1:3]
    size = (width or image.width, height or image.height)
    pixels = _pixels(image, _MODES[shape[axis] or 0], size, options.resize)
    if options.bgr and pixels.shape[2] > 1:
        pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
    x = _normalised(pixels, spec, options.mean, options.std)[None]
    return x.transpose(0, 3, 1, 2) if axis == 1 else x


def _open(path: Path) -> Any:
    pillow, operations = require("PIL.Image", "models"), require("PIL.ImageOps", "models")
    try:
        with pillow.open(path) as image:
            if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
                raise ValueError(
                    f"{path} has signed or floating-point pixels, whose range is unknown; "
                    "expected 8 or 16 unsigned bits, or an .npy file"
                )
            return operations.exif_transpose(image)
    except pillow.UnidentifiedImageError:
        raise ValueError(f"{path} is not an image, an .npy or an .npz file") from None
    except (OSError, SyntaxError, pillow.DecompressionBombError) as error:
        raise ValueError(f"cannot read {path}: {error}") from error


def _pixels(image: Any, mode: str, size: tuple[int, int], resize: str) -> np.ndarray:
    from PIL import Image, ImageOps

    if image.mode.startswith("I"):  # 16 bits a pixel, which Pillow would clip and not scale
        image = Image.fromarray(np.rint(np.asarray(image) / 257).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data and mode != "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image, bilinear = image.convert(mode), Image.Resampling.BILINEAR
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
            raise ValueError("--mean needs --std, which says what scale it is on")
        if spec.dtype.kind == "f":
            return (pixels / 255).astype(spec.dtype)
        return (pixels.astype(np.int16) - (128 if spec.dtype == np.int8 else 0)).astype(spec.dtype)
    mean = mean or (0.0,)
    for name, values in (("--mean", mean), ("--std", std)):
        if len(values) not in (1, pixels.shape[2]) or not np.isfinite(values).all():
            raise ValueError(
                f"{name} is {values}; expected one finite number, "
                f"or one for each of {pixels.shape[2]} channels"
            )
    if min(std) <= 0:
        raise ValueError(f"--std is {std}; expected numbers above 0")
    real = (pixels / (255 if max(std) < 1 else 1) - np.array(mean)) / np.array(std)
    if spec.dtype.kind == "f":
        return real.astype(spec.dtype)
    if spec.quantization is None:
        raise ValueError(
            f"input {spec.name!r} takes raw {spec.dtype} pixels; drop --mean and --std"
        )
    return ac.quantize(real.astype(np.float32), spec.quantization, spec.dtype)
