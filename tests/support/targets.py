"""What a test run on this machine leaves untested. scripts/test runs this as a module."""

from armcore._native import scheduler as native
from armcore.runtime import cpu


def unexecuted_targets():
    runnable = native.runnable_targets()
    reasons = {
        "not on this CPU": [name for name in native.known_targets() if name not in runnable],
        "not built": [name for name in runnable if name not in cpu.AVAILABLE],
    }
    groups = (f"{', '.join(names)} ({reason})" for reason, names in reasons.items() if names)
    return f"could not execute: {'; '.join(groups)}"


if __name__ == "__main__":
    print(unexecuted_targets())
