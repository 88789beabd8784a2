"""Puts a file's operators in an order that can run."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence


def execution_order(
    reads: Sequence[Sequence[Hashable]],
    writes: Sequence[Sequence[Hashable]],
    given: Collection[Hashable],
) -> list[int]:
    """Indices of the operators, writers before readers, and otherwise in the file's order."""
    written: set[Hashable] = set()
    for tensors in writes:
        for tensor in tensors:
            if tensor in written or tensor in given:
                raise ValueError(f"tensor {tensor!r} is written more than once")
            written.add(tensor)

    readers = defaultdict(list)
    missing = [0] * len(reads)
    for index, tensors in enumerate(reads):
        for tensor in tensors:
            if tensor in written:
                readers[tensor].append(index)
                missing[index] += 1
            elif tensor not in given:
                raise ValueError(f"tensor {tensor!r} is read but never written")

    ready = [index for index, count in enumerate(missing) if count == 0]
    order = []
    while ready:
        order.append(heapq.heappop(ready))
        for tensor in writes[order[-1]]:
            for index in readers[tensor]:
                missing[index] -= 1
                if missing[index] == 0:
                    heapq.heappush(ready, index)
    if len(order) < len(reads):
        stuck = next(index for index, count in enumerate(missing) if count)
        raise ValueError(f"the graph has a cycle: operator {stuck} can never run")
    return order
