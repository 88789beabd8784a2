"""The race's cases under pytest-benchmark: `pytest benchmarks -k "depthwise-f32 and armcore"`.

Everything shares one process here, so select one library at a time: an idle thread pool spins,
and slows whichever library runs next. scripts/race keeps them apart.
"""

from functools import lru_cache

import pytest

from armcore._bench.cases import UnavailableError
from armcore._bench.contenders import check
from benchmarks.suites import SUITES

RUNS = [
    pytest.param(
        suite, case, entrant, id=f"{suite.name}-{case.label}-{entrant.name}".replace(" ", "_")
    )
    for suite in SUITES
    for case in suite.cases
    for entrant in suite.entrants
]


@lru_cache(maxsize=1)
def expected_output(case):
    return case.expected()


@pytest.mark.parametrize("threads", [1, 2], ids="{}t".format)
@pytest.mark.parametrize(("suite", "case", "entrant"), RUNS)
def test_speed(benchmark, suite, case, entrant, threads):
    try:
        expected = expected_output(entrant.version_of(case))
        prepared = entrant.prepare(case, threads)
    except UnavailableError as error:
        pytest.skip(str(error))
    prepared.activate()
    benchmark.group = f"{suite.name}: {case.label}, threads: {threads}"
    benchmark.extra_info.update(note=prepared.note, calls_per_run=prepared.calls)
    result = benchmark(prepared.run)
    if prepared.read:
        check(entrant, case, prepared.read(result), expected)
