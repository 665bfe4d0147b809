"""Each command in pins/streams.txt gives the output that it always gave."""

import contextlib
import hashlib
import os
import shlex
import subprocess
from pathlib import Path

import pytest
from installation import BUILD
from stream_inputs import write_inputs

PINS = Path(__file__).with_name("pins") / "streams.txt"
STREAMS = [line.split(maxsplit=1) for line in PINS.read_text().splitlines()]
MACHINES = [(None, 0), ("avx2", 3), ("portable", 1)]  # UNSPOOL_CPU, and --threads


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("inputs")):
        write_inputs()
        return Path.cwd()


@pytest.mark.parametrize(("pinned", "command"), STREAMS, ids=[words for _, words in STREAMS])
def test_a_stream_never_changes(inputs, pinned, command):
    found = {}
    for cpu, threads in MACHINES:
        environment = {name: os.environ[name] for name in os.environ if name != "UNSPOOL_CPU"}
        output = subprocess.check_output(
            [BUILD / "unspool", *shlex.split(command), f"--threads={threads}"],
            env=environment | ({"UNSPOOL_CPU": cpu} if cpu else {}),
            cwd=inputs,
        )
        assert output
        found[cpu] = hashlib.sha256(output).hexdigest()[:16]
    advice = f"Only a line that you have just added to {PINS} may take a new digest: {found}"
    assert set(found.values()) == {pinned}, advice
