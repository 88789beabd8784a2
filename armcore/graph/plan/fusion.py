"""Finds runs of convolutions that may be computed together, a band of rows at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from armcore.graph.plan.placement import Place, Step
from armcore.ops.conv import chain
from armcore.ops.conv2d import Conv2d
from armcore.ops.depthwise import DepthwiseConv2d

_FUSIBLE = (Conv2d, DepthwiseConv2d)


def fuse_steps(
    steps: Sequence[Step], outputs: Sequence[Place], alone: Collection[str]
) -> list[Step]:
    """Layers named in `alone` stay as they are."""
    result: list[Step] = []
    for run in _runs(steps, outputs, alone):
        layers = [
            chain.Layer(step.work, step.inputs[0].info, step.output.info, len(step.inputs) > 1)
            for step in run
            if isinstance(step.work, _FUSIBLE)
        ]
        done = 0
        for start, stop, kernel in chain.fuse(layers) if len(layers) > 1 else ():
            first, last = run[start], run[stop - 1]
            name = " + ".join(step.name for step in run[start:stop])
            result += run[done:start]
            result.append(Step(name, kernel, last.output, (first.inputs[0], *last.inputs[1:])))
            done = stop
        result += run[done:]
    return result


def _runs(
    steps: Sequence[Step], outputs: Sequence[Place], alone: Collection[str]
) -> Iterator[list[Step]]:
    """Cuts the steps wherever one does not pass a private tensor to the next."""
    uses = Counter(place.storage for step in steps for place in step.places)
    uses.update(place.storage for place in outputs)

    def feeds(writer: Step, reader: Step) -> bool:
        return (
            all(isinstance(s.work, _FUSIBLE) and s.name not in alone for s in (writer, reader))
            and len(writer.inputs) == 1
            and writer.output == reader.inputs[0]
            and uses[writer.output.storage] == 2
        )

    run: list[Step] = []
    for step in steps:
        if run and not feeds(run[-1], step):
            yield run
            run = []
        run.append(step)
    yield run
