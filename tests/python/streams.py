"""Inputs, and the same streams from the command and from Python."""

import json
import os
import random
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import unspool

PROGRAM = os.path.abspath(os.environ.get("UNSPOOL", Path(__file__).parents[2] / "build/unspool"))
PATIENCE = 60  # seconds before a wait counts as a hang
SMALL = {"batch_size": 4, "unroll": 8}


def write_prose(path, lines, seed=1):
    rng = random.Random(seed)
    words = ["".join(rng.choices("etaoinshé字", k=rng.randint(1, 6))) for _ in range(200)]
    text = (" ".join(rng.choices(words, k=rng.randint(1, 7))) + "\n" for _ in range(lines))
    Path(path).write_text("".join(text), encoding="utf-8")
    return path


def plain(batch):
    fields = batch.as_dict().items()
    return {name: x.tolist() if isinstance(x, np.ndarray) else x for name, x in fields}


def stream(batches):
    return [plain(batch) for batch in batches]


def run(*arguments):
    command = [PROGRAM, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, timeout=PATIENCE, check=True).stdout


def from_command(*files, **options):
    flags = [
        "--" + name.replace("_", "-") + ("" if value is True else f"={value}")
        for name, value in options.items()
    ]
    return [json.loads(line) for line in run("batch", *files, *flags).splitlines()]


def script(code):
    """Runs Python in a process of its own, and returns what it printed."""
    done = subprocess.run(
        [sys.executable, "-c", "import unspool\n" + textwrap.dedent(code)],
        env=os.environ | {"PYTHONPATH": str(Path(unspool.__file__).parents[1])},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout
