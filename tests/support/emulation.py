"""An emulator runs Python many times slower, so ARMCORE_EMULATED=1 shortens the sweeps."""

import os

EMULATED = bool(os.environ.get("ARMCORE_EMULATED"))


def thinned(cases):
    """All of them, or under emulation every third."""
    return cases[:: 3 if EMULATED else 1]
