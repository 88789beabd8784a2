"""Where the header for users' own kernels is installed."""

import os


def get_include() -> str:
    """The folder that holds armcore/kernel.h, to give a C compiler with -I."""
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), "include")
