"""Pages of text for an OCR program to read, drawn with Pillow's own font."""

from __future__ import annotations

import random

from PIL import Image, ImageDraw, ImageFont

# A label, a receipt, a screenshot, a slide, a half page and a page.
SIZES = ((420, 160), (380, 760), (900, 520), (1280, 720), (830, 1170), (1240, 1754))
_WORDS = """invoice total amount number date order paid delivery street north river garden window
    morning report summary figure table between under several within 2024 17.50 308 No.46"""


def draw_page(width: int, height: int, seed: int = 0) -> tuple[Image.Image, list[str]]:
    """A page, and its lines, which differ in length and in size."""
    rng, page, lines = random.Random(seed), Image.new("RGB", (width, height), "white"), []
    draw, top, margin = ImageDraw.Draw(page), 20, 20
    while top + 2 * (size := rng.randint(20, 32)) < height:
        font, words = ImageFont.load_default(size), [rng.choice(_WORDS.split())]
        room = rng.uniform(0.3, 1) * (width - 2 * margin)
        while font.getlength(" ".join([*words, word := rng.choice(_WORDS.split())])) < room:
            words.append(word)
        lines.append(" ".join(words))
        draw.text((margin, top), lines[-1], "black", font)
        top += round(2.4 * size)
    return page, lines
