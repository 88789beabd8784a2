"""Code that needs an interpreter of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

_THREAD_SETTINGS = ("ARMCORE_NUM_THREADS", "OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "OMP_DYNAMIC")


def run_python(code, **environment):
    """Runs `code` with these variables set, and returns what it printed. It must succeed."""
    inherited = {key: value for key, value in os.environ.items() if key not in _THREAD_SETTINGS}
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=inherited | environment,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, f"exit status {result.returncode}\n{result.stderr}"
    return result.stdout.strip()
