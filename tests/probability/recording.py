"""What the recorders of reference values share. test_values.c reads what they write.

    case("Gamma", {"alpha": 3, "beta": 2}, "log_prob", x=1, expect=...)
    save("scalars")

Only recording needs mpmath.
"""

import json
import math
import pathlib

CASES = []


def plain(x):
    """Nested lists of floats. JSON has no NaN or infinity, so those are text."""
    if isinstance(x, list | tuple):
        return [plain(item) for item in x]
    return float(x) if math.isfinite(float(x)) else str(float(x))


def distribution(family, params):
    """A parameter "base" is a family and its parameters."""
    entry = {"family": family, "params": {k: plain(v) for k, v in params.items() if k != "base"}}
    if "base" in params:
        entry["base"] = distribution(*params["base"])
    return entry


def case(family, params, method, *, expect, x=None, wrt=None, single=False):
    """With `wrt`, a parameter or "x", `expect` is the gradient of the result's sum.

    With `single`, the case is also run in float32, which must hold its inputs exactly."""
    entry = distribution(family, params) | {"method": method, "expect": plain(expect)}
    if x is not None:
        entry["x"] = plain(x)
    if wrt:
        entry["wrt"] = wrt
    if single:
        entry["single"] = True
    CASES.append(entry)


def save(name):
    lines = ",\n".join(json.dumps(entry, separators=(",", ":")) for entry in CASES)
    (pathlib.Path(__file__).parent / f"{name}.json").write_text(f"[\n{lines}\n]\n")
