"""Layers' names, made short enough for a column or a plot and still told apart."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from armcore.runtime.cpu import ISA

JOINT = " + "  # Between the parts of a fused layer, each of which is shortened alone.
_GAP = ".."
_COPY = " (input)"  # Ends the name of the copy that feeds a layer.


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def cells(text: str) -> int:
    """How many columns of a terminal it takes."""
    if text.isascii():
        return len(text)
    spacing = (c for c in text if not unicodedata.combining(c))
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in spacing)


def lines(text: str) -> list[str]:
    """The parts of a fused layer each get a line."""
    return printable(text).replace(JOINT, "\n+ ").split("\n")


def shortened(names: Sequence[str], width: int) -> list[list[str]]:
    """The lines of each name, none wider than `width`."""
    split = [printable(name).split(JOINT) for name in names]
    short = _short_parts([part for parts in split for part in parts], width)
    tight = _short_parts(list(short), width - 2)
    return [[short[first], *(f"+ {tight[part]}" for part in rest)] for first, *rest in split]


def distinct(names: Sequence[str], width: int) -> list[list[str]]:
    """As `shortened`, and those whose first lines would read alike are numbered in order."""
    labels = shortened(names, width)
    counts = Counter(label[0] for label in labels)
    alike = [i for i, label in enumerate(labels) if counts[label[0]] > 1]
    # These are cut further to make room, which may leave more alike, and so need another digit.
    digits = 1
    while alike:
        narrow, seen = shortened(names, width - len(" []") - digits), Counter[str]()
        for index in alike:
            first, *rest = narrow[index]
            seen[first] += 1
            labels[index] = [f"{first} [{seen[first]}]", *rest]
        if max(seen.values()) < 10**digits:
            break
        digits += 1
    return labels


def _short_parts(parts: Sequence[str], width: int) -> dict[str, str]:
    """Long ones lose what says least: the tail of TFLite's lists of fused nodes, the folders that
    all share, and then a stretch of the middle, placed so that the most stay distinct."""
    short = {part: part for part in parts}
    long = {part: _first_listed(part) for part in short if cells(part) > width}
    if not long:
        return short
    levels = zip(*(text.split("/")[:-1] for text in long.values()), strict=False)
    common = "/".join(x[0] for x in takewhile(lambda folders: len(set(folders)) == 1, levels))
    for part, text in long.items():
        if cells(text) > width and len(common) > len(_GAP):
            long[part] = _GAP + text[len(common) :]
    room = max(width - len(_GAP), 0)
    are_kernels = all(part.startswith(f"{ISA}_") for part in long)  # whose start says nothing
    usual = 0 if are_kernels else room // 3
    heads = sorted(range(room + 1), key=lambda head: abs(head - usual))
    options = ({part: _cut(x, head, width) for part, x in long.items()} for head in heads)
    return short | max(options, key=lambda option: len(set(option.values())))


def _first_listed(name: str) -> str:
    first, semicolon, _ = name.partition(";")
    return first + _GAP + _COPY * name.endswith(_COPY) if semicolon and first else name


def _cut(text: str, head: int, width: int) -> str:
    if cells(text) <= width:
        return text
    start = _start(text, head)
    end = _start(text[::-1], width - len(_GAP) - cells(start))[::-1]
    return start + _GAP + end


def _start(text: str, width: int) -> str:
    text = text[: max(width, 0)]
    while text and cells(text) > width:
        text = text[:-1]
    return text
