"""What tests of several subjects share."""

from tests.support.arrays import (
    SIDES,
    assert_close,
    assert_same_bits,
    awkward_layouts,
    guarded,
    guarded_empty,
    poisoned,
    surrounded,
)
from tests.support.emulation import thinned
from tests.support.processes import run_python
from tests.support.recordings import acl_cases

__all__ = [
    "SIDES",
    "acl_cases",
    "assert_close",
    "assert_same_bits",
    "awkward_layouts",
    "guarded",
    "guarded_empty",
    "poisoned",
    "run_python",
    "surrounded",
    "thinned",
]
