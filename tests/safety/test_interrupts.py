"""Ctrl-C."""

import signal
import threading
import time

import numpy as np
import pytest

import armcore as ac
from armcore._native.scheduler import Program
from armcore.runtime.recording import recording
from tests.safety import jobs
from tests.support.arrays import assert_same_bits


@pytest.fixture
def interrupt_when():
    """Sends SIGINT from another thread, as soon as a condition holds."""
    # A shell starts its background jobs with SIGINT ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    main = threading.get_ident()

    def watch(condition):
        while not condition():
            time.sleep(0.002)
        signal.pthread_kill(main, signal.SIGINT)

    yield lambda condition: threading.Thread(target=watch, args=[condition], daemon=True).start()
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_long_list_of_layers_stops_early(interrupt_when, threads):
    op, x = jobs.make("gemm"), jobs.image("gemm", 256)
    token = recording.set(calls := [])
    expected = op(x)
    recording.reset(token)
    early, last = np.zeros_like(expected), np.zeros_like(expected)
    # Half a minute of work or more, of which only the final layer writes `last`.
    steps = [(calls[0].kernel, [(output, 0), (2, 0)]) for output in [0] * 50_000 + [1]]
    program = Program(steps)

    with pytest.raises(KeyboardInterrupt):
        interrupt_when(early.any)
        program.run([early, last, x], threads)
    assert_same_bits(early, expected)
    assert not last.any()


def test_a_model_is_usable_after_an_interrupt(interrupt_when):
    model, x = jobs.make("model"), jobs.image("model", 128)
    expected, results = model(x), []
    with pytest.raises(KeyboardInterrupt), ac.num_threads(2):
        interrupt_when(lambda: results)
        while True:
            results.append(model(x))
    with ac.num_threads(2):
        assert_same_bits(model(x), expected)
