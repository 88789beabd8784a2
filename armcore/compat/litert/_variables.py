"""An interpreter's variables, which all of its subgraphs share."""

from __future__ import annotations

from collections.abc import Sequence

from armcore.graph.tflite.state import Bundle
from armcore.runtime.tensor import Array


class Variables:
    """They stay in the bundles of the last call until something else wants them. No array here is
    ever written to."""

    def __init__(self) -> None:
        self._named: dict[str, Array] = {}
        self._bundles: Sequence[Bundle] = ()
        self._arrays: list[Array] = []

    def named(self) -> dict[str, Array]:
        """Those that have left their first value. The caller may add and remove entries."""
        for bundle, array in zip(self._bundles, self._arrays, strict=True):
            self._named.update(bundle.unpacked(array))
        self._bundles, self._arrays = (), []
        return self._named

    def packed(self, bundles: Sequence[Bundle]) -> list[Array]:
        if bundles is self._bundles:
            return self._arrays
        named = self.named()
        return [bundle.packed(bundle.members | named) for bundle in bundles]

    def keep(self, bundles: Sequence[Bundle], arrays: list[Array]) -> None:
        """What a call made of the arrays that `packed` last gave."""
        self._bundles, self._arrays = bundles, arrays
