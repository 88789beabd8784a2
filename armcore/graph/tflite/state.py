"""The variables that calls change, as extra inputs and outputs of the network."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Tensor
from armcore.graph.source import TensorSpec
from armcore.runtime.tensor import Array


class Bundle:
    """Variables that travel as one array, since a small network spends as long on each array as on
    a layer. Those of `fixed` shapes lie end to end; any other is alone."""

    def __init__(self, name: str, members: dict[str, Array], fixed: bool) -> None:
        self.members, self._fixed = members, fixed
        self.initial = self.packed(members)
        self.spec = TensorSpec(name, self.initial.shape if fixed else None, self.initial.dtype)

    def packed(self, variables: Mapping[str, Array]) -> Array:
        arrays = [variables[name] for name in self.members]
        return np.concatenate(arrays, axis=None) if self._fixed else arrays[0]

    def unpacked(self, array: Array) -> dict[str, Array]:
        if not self._fixed:
            return dict.fromkeys(self.members, array)
        parts = np.split(array, np.cumsum([like.size for like in self.members.values()]))
        pairs = zip(self.members.items(), parts, strict=False)
        return {name: part.reshape(like.shape) for (name, like), part in pairs}

    def split(self, builder: Builder, x: Tensor) -> dict[str, Tensor]:
        if not self._fixed:
            return dict.fromkeys(self.members, x)
        parts, start = {}, 0
        for name, like in self.members.items():
            part = builder.index(x, [slice(start, start := start + like.size)])
            parts[name] = builder.reshape(part, like.shape)
        return parts

    def joined(self, builder: Builder, tensors: Sequence[Tensor]) -> Tensor:
        if not self._fixed:
            return tensors[0]
        for (name, like), x in zip(self.members.items(), tensors, strict=True):
            if x.shape != like.shape:
                raise ValueError(f"{name} is given shape {x.shape}; the file declares {like.shape}")
        with builder.layer(self.spec.name):
            flat = [builder.reshape(builder.with_quant(x, None), (x.size,)) for x in tensors]
            return builder.concat(flat, 0)


def bundles(
    initial: dict[str, Array], fixed: Collection[str], taken: Collection[str]
) -> list[Bundle]:
    """One for each type among the `fixed`, and one for each other. None has a `taken` name."""
    groups: defaultdict[tuple[str, bool], dict[str, Array]] = defaultdict(dict)
    for name, array in initial.items():
        label = f"{array.dtype} variables" if name in fixed else name
        while label in taken:
            label += "#"
        groups[label, name in fixed][name] = array
    return [Bundle(label, members, is_fixed) for (label, is_fixed), members in groups.items()]
