"""Each example makes its own check, and its exit status is the verdict."""

import sys
from pathlib import Path

import pytest
from processes import run

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))


@pytest.mark.timeout(300)
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_an_example_passes_its_own_check(example):
    assert "loss" in run(sys.executable, example, JAX_PLATFORMS="cpu")
