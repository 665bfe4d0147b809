"""Each example makes its own check, and its exit status is the verdict."""

import sys
from pathlib import Path

import pytest
from processes import run

FOLDER = Path(__file__).parents[2] / "examples"
# The SQLite example needs arguments and no framework, and is tested with the package.
EXAMPLES = sorted(path for path in FOLDER.glob("*.py") if path.name != "sqlite_load.py")


@pytest.mark.timeout(300)
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_an_example_passes_its_own_check(example):
    assert "loss" in run(sys.executable, example, JAX_PLATFORMS="cpu")
