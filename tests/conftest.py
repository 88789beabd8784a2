import os
import zlib
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from tests.support.emulation import EMULATED

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Tests ask for more threads than there are cores, where spinning workers starve the busy ones.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

_untimed = settings(deadline=None, database=None, suppress_health_check=list(HealthCheck))
_examples = 12 if EMULATED else 40
settings.register_profile("quick", _untimed, max_examples=_examples, derandomize=True)
settings.register_profile("thorough", _untimed, max_examples=2000, derandomize=False)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


_FEW_CASES = 6


def pytest_addoption(parser):
    meaning = f"of a test's cases beyond {_FEW_CASES}, run one in this many, the same each time"
    parser.addoption("--one-in", type=int, default=1, help=meaning)


def pytest_collection_modifyitems(config, items):
    cases = defaultdict(list)
    for item in items:
        cases[item.nodeid.partition("[")[0]].append(item)
    left_out = set()
    for group in cases.values():
        # By hash, since a stride could fall in step with a parameter and miss its other values.
        group.sort(key=lambda item: zlib.crc32(item.name.encode()))
        extra = group[_FEW_CASES:]
        left_out.update(extra[len(extra) // config.option.one_in :])
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def pytest_configure(config):
    meaning = "multiplies 8-bit values, which is all that neon and neon_dot do differently"
    config.addinivalue_line("markers", f"dot_product: {meaning}")


def pytest_terminal_summary(terminalreporter):
    # Imported late, since armcore reads OMP_WAIT_POLICY as it loads.
    from armcore import cpu_info
    from tests.support.targets import unexecuted_targets

    terminalreporter.write_line(f"tested {cpu_info().isa}; {unexecuted_targets()}")


@pytest.fixture
def rng(request):
    """Seeded by the test's name, so that each test has its own repeatable data."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))
