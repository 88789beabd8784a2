"""A size program gives what integers give, for every input that meets its conditions."""

import operator

import numpy as np
import pytest

from armcore.graph.ir.layout import Layout, Run
from armcore.graph.ir.sizes import SizeProgram, computed

ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, max, min]
COMPARISONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge]


def random_values(seed, inputs):
    """A computation whose course depends on its values."""
    rng, values = np.random.default_rng(seed), list(inputs)
    for _ in range(10):
        a, b = (values[i] for i in rng.integers(len(values), size=2))
        number, choice, other = rng.integers(-3, 9).item(), rng.integers(7), rng.integers(6)
        a, b = [(a, b), (a, number), (number, a), (a, number)][rng.integers(4)]
        if rng.random() < 0.15:
            values.append(abs(a) if COMPARISONS[other](a, b) else -b)
        else:
            values.append(ARITHMETIC[choice](a, b) if b else a)
    return values


@pytest.mark.parametrize("seed", range(100))
def test_a_program_is_right_wherever_its_conditions_hold(seed):
    rng = np.random.default_rng(seed)
    examples = rng.integers(2, 30, 2).tolist()
    program = SizeProgram(examples)
    slots = [program.slot(value) for value in random_values(seed, program.inputs)]
    program.finish()
    assert program.evaluate(examples) is not None
    for inputs in [examples, *rng.integers(0, 40, (60, 2)).tolist()]:
        if (values := program.evaluate(inputs)) is not None:
            assert [values[slot] for slot in slots] == random_values(seed, inputs)


def test_a_comparison_becomes_a_condition():
    program = SizeProgram([12])
    (size,) = program.inputs
    half = program.slot(size // 2 if size % 2 == 0 else size)
    assert program.evaluate([30])[half] == 15
    assert program.evaluate([31]) is None


@pytest.mark.parametrize("use", [int, float, hash, range, np.zeros, lambda size: size / 2])
def test_any_use_of_the_value_ties_the_program_to_it(use):
    program = SizeProgram([12])
    use(program.inputs[0])
    assert program.evaluate([12]) is not None
    assert program.evaluate([13]) is None


def test_shared_factors_cancel():
    program = SizeProgram([6, 7])
    height, width = program.inputs
    assert (24 * height * width) // (width * height) == 24
    assert (height + 2 - 3) // 1 + 1 is height
    assert program.evaluate([1000, 3]) is not None


def test_a_function_is_called_again_for_each_shape():
    program = SizeProgram([10])
    slots = [program.slot(x) for x in computed(divmod, program.inputs[0] * 3, 7)]
    assert [program.evaluate([20])[slot] for slot in slots] == [8, 4]


def elements(layout):
    offsets = np.array(layout.offset)
    for size, stride in layout.factors:
        offsets = offsets[..., None] + stride * np.arange(size)
    return offsets.ravel()


def random_view(rng, shape):
    layout = Layout.dense(shape)
    for _ in range(3):
        axis, size = rng.integers(len(layout.shape)), np.prod(layout.shape).item()
        first = rng.choice([n for n in range(1, size + 1) if size % n == 0]).item()
        start, step = rng.integers(layout.shape[axis]).item(), rng.choice([1, 1, 2, -1]).item()
        run = Run(start, len(range(layout.shape[axis])[start::step]), step)
        order = rng.permutation(len(layout.shape)).tolist()
        views = layout.transposed(order), layout.reshaped((first, size // first))
        layout = [*views, layout.sliced(axis, run)][rng.integers(3)] or layout
    return layout


def test_a_view_of_a_view_is_composed_exactly_or_not_at_all():
    rng, composed = np.random.default_rng(0), 0
    for _ in range(500):
        outer = random_view(rng, (4, 6, 6))
        inner = random_view(rng, outer.shape)
        if layout := inner.within(outer):
            composed += 1
            np.testing.assert_array_equal(elements(layout), elements(outer)[elements(inner)])
    assert composed > 350
