"""A machine's results as JSON. A rerun replaces what it measured and keeps the rest."""

from __future__ import annotations

import datetime
import json
import platform
import re
from pathlib import Path

import armcore as ac
from armcore._bench.records import environment
from armcore._files import write_whole

FORMAT = 1
FOLDER = Path(__file__).with_name("results")


def this_machine() -> dict:
    info = ac.cpu_info()
    return {
        "cpu": info.model,
        "cpus": info.logical_cores,
        "isa": info.isa,
        "system": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
    }


class Results:
    """`suites[name]` has "date", "versions", "environment" and "cases"[label][threads]."""

    def __init__(self, path: Path, machine: dict | None = None) -> None:
        stored = json.loads(path.read_text()) if path.exists() else {"format": FORMAT}
        if stored.get("format") != FORMAT:
            raise ValueError(f"{path} has format {stored.get('format')}; expected {FORMAT}")
        self.path = path
        self.machine = machine or stored["machine"]
        self.suites: dict[str, dict] = stored.get("suites", {})

    @classmethod
    def of_this_machine(cls, folder: Path) -> Results:
        machine = this_machine()
        name = "{cpu} {cpus} {isa}".format(**machine).lower()
        name = re.sub(r"\W+", "-", re.sub(r"\((r|tm)\)", "", name))
        return cls(folder / f"{name}.json", machine)

    @property
    def title(self) -> str:
        return "{cpu}, {cpus} CPUs, {isa}".format(**self.machine)

    def heats(self, suite: str, label: str) -> dict[str, dict]:
        return self.suites.get(suite, {}).get("cases", {}).get(label, {})

    def record(self, suite: str, label: str, heats: dict, versions: dict, *, merge: bool) -> None:
        """With `merge`, entrants that sat these heats out keep their earlier times."""
        stored = self.suites.setdefault(suite, {"versions": {}, "cases": {}})
        stored["date"] = datetime.date.today().isoformat()
        stored["versions"] |= versions
        stored["environment"] = environment()
        earlier = stored["cases"].setdefault(label, {})
        for threads, heat in heats.items():
            kept = earlier[threads]["entries"] if merge and threads in earlier else {}
            earlier[threads] = heat | {"entries": kept | heat["entries"]}

    def save(self) -> None:
        content = {"format": FORMAT, "machine": self.machine, "suites": self.suites}
        rounded = json.loads(json.dumps(content), parse_float=lambda x: float(f"{float(x):.4g}"))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(self.path, json.dumps(rounded, separators=(",", ":")).encode() + b"\n")
