"""A model's variables, kept from one call to the next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from armcore.graph.model import Model


class Stream:
    """Is called as its model is. Streams are independent, and each serves one thread at a time.

    A call writes the new state to new arrays, so one that fails leaves the state as it was.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.reset()

    def __call__(self, *inputs: Any) -> Any:
        model = self.model
        names = model._output_names + model._state_names
        results = self._kept(model._compute(model._arrays(inputs, self._state), names))
        return results[0] if len(results) == 1 else tuple(results)

    def run(
        self, inputs: Mapping[str, Any], outputs: Sequence[str] | None = None
    ) -> dict[str, np.ndarray]:
        """As `Model.run`. Every variable advances, whichever tensors are asked for."""
        model = self.model
        names = model._requested(outputs)
        results = self._kept(model._run(inputs, self._state, names + model._state_names))
        return dict(zip(names, results, strict=True))

    def reset(self) -> None:
        """Goes back to the state before the first call."""
        self._state = self.model._initial_state

    def __repr__(self) -> str:
        return f"<stream of {self.model!r}>"

    def _kept(self, results: list[np.ndarray]) -> list[np.ndarray]:
        """Keeps the last ones, which are the variables, and gives the others."""
        count = len(results) - len(self._state)
        self._state = results[count:]
        return results[:count]
