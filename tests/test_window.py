"""Windows, by the rules of ACL's Window class."""

import pickle

import pytest

from armcore.scheduler import Window

FULL = Window([(0, 16, 4), (0, 5, 1), (0, 3, 1), (0, 2, 1)])


def test_a_window_iterates_as_its_triples_and_omitted_dimensions_are_single():
    window = Window([(0, 64, 8), [-3, 37, 1]])
    assert list(window) == [(0, 64, 8), (-3, 37, 1)]
    assert [window.num_iterations(d) for d in range(6)] == [8, 40, 1, 1, 1, 1]
    longer = Window([*window, (0, 1, 1)])
    assert window == longer == pickle.loads(pickle.dumps(window)) != FULL
    assert hash(window) == hash(longer)


@pytest.mark.parametrize(
    ("triples", "error", "words"),
    [
        ([(0, 1, 1)] * 7, ValueError, "at most 6"),
        ([(0, 1, 1), (4, 3, 1)], ValueError, "dimension 1"),
        ([(0, 7, 2)], ValueError, "divides"),
        ([(0, 4, -1)], ValueError, "step"),
        ((0, 4, 1), ValueError, "start, end, step"),
        ([(0, 4)], ValueError, "start, end, step"),
        ([(0, 2**63, 1)], ValueError, "at most"),
        ([(0, 4.0, 1)], TypeError, "integer"),
    ],
)
def test_invalid_windows_are_refused(triples, error, words):
    with pytest.raises(error, match=words):
        Window(triples)


def test_split_window_gives_the_remainder_to_the_first_parts():
    window = Window([(1, 2, 1), (3, 17, 2)])
    parts = [window.split_window(1, index, 3) for index in range(3)]
    assert parts == [Window([(1, 2, 1), part]) for part in [(3, 9, 2), (9, 13, 2), (13, 17, 2)]]
    assert [window.split_window(0, i, 3).num_iterations(0) for i in range(3)] == [1, 0, 0]
    with pytest.raises(ValueError, match="index"):
        window.split_window(1, 3, 3)


@pytest.mark.parametrize(
    ("triple", "inside"),
    [
        ((0, 16, 4), True),
        ((4, 12, 4), True),
        ((8, 8, 4), True),
        ((-4, 8, 4), False),
        ((8, 20, 4), False),
        ((2, 10, 4), False),
        ((0, 16, 8), False),
    ],
)
def test_a_sub_window_lies_inside_and_on_the_parents_steps(triple, inside):
    assert Window([triple, (1, 2, 1)]).is_sub_window_of(FULL) is inside


def test_whole_dimensions_collapse_into_the_first():
    assert FULL.collapse(FULL, 1) == Window([(0, 16, 4), (0, 30, 1)])
    assert FULL.collapse(FULL, 1, 3) == Window([(0, 16, 4), (0, 15, 1), (0, 1, 1), (0, 2, 1)])
    assert FULL.collapse_if_possible(FULL, 0) == Window([(0, 480, 4)])


@pytest.mark.parametrize("triple", [(1, 3, 1), (0, 2, 1), (0, 3, 3)])
def test_a_partial_or_stepped_dimension_does_not_collapse(triple):
    window = Window([FULL[0], FULL[1], triple, FULL[3]])
    assert window.collapse_if_possible(FULL, 1) == window
    with pytest.raises(ValueError, match="do not cover"):
        window.collapse(FULL, 1)


def test_the_maximal_window_rounds_up_to_steps_inside_the_border():
    assert Window.maximal((10, 7, 3, 2), (4, 2)) == Window([(0, 12, 4), (0, 8, 2), *list(FULL)[2:]])
    assert Window.maximal((10, 7), (4, 1), (1, 2, 3, 4)) == Window([(4, 8, 4), (1, 4, 1)])
    assert Window.maximal((2, 0, 0), border=(0, 2, 0, 1)) == Window([(1, 1, 1), (0, 0, 1)])


def test_a_window_slices_as_its_triples():
    assert FULL[1:3] == ((0, 5, 1), (0, 3, 1))
    assert (FULL[-1], FULL[5]) == ((0, 2, 1), (0, 1, 1))


def test_plain_triples_serve_as_the_other_window():
    assert FULL.is_sub_window_of(list(FULL))
    assert FULL.collapse(list(FULL), 1) == FULL.collapse(FULL, 1)


def test_malformed_arguments_are_named():
    with pytest.raises(TypeError, match="window must be"):
        Window(5)
    with pytest.raises(TypeError, match="steps must be"):
        Window.maximal((4, 4), 2)
    with pytest.raises(ValueError, match=r"border.*\(1, 1\)"):
        Window.maximal((4, 4), border=(1, 1))
