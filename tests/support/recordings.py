"""Results recorded from ACL; see tests/data/acl/README.md."""

import json
import math
from functools import cache
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[1] / "data" / "acl"


@cache
def acl_cases(name):
    """The cases in a file, such as "scheduler.json". They are shared, so leave them unchanged."""
    path = FOLDER / name
    if path.suffix == ".json":
        return json.loads(path.read_bytes())["cases"]
    with np.load(path) as archive:
        pools = dict(archive)
    cases = json.loads(pools["cases"].tobytes())
    for case in cases:
        for key, (pool, start, shape) in case.pop("arrays").items():
            case[key] = pools[pool][start:][: math.prod(shape)].reshape(shape)
    return cases
