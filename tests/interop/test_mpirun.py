"""The command under Open MPI's mpirun, which is where --rank auto finds the rank."""

import json
import os
import shlex

import pytest
from processes import run

UNSPOOL = os.environ.get("UNSPOOL", "unspool")
FLAGS = "--batch-size 8 --unroll 16 --shards 4 --shuffle --targets"
FIELDS = ("key", "insertion_index", "length", "tokens", "targets")
# Only this machine, only loopback, and as whoever runs the tests.
LOCAL = {
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


@pytest.fixture(autouse=True)
def text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text").write_text("".join(f"{n} {'x' * (n * 7 % 90)}\n" for n in range(30_000)))


def read(path):
    with open(path) as lines:
        return [json.loads(line) for line in lines]


def batches(world, flags):
    """The ranks' batches, stacked. With no world, the command runs without mpirun."""
    script = f"exec {shlex.quote(UNSPOOL)} batch text {FLAGS} {flags}"
    if world:
        launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", str(world)]
        run(*launcher, "sh", "-c", f"{script} --rank auto >out.$OMPI_COMM_WORLD_RANK", **LOCAL)
    else:
        run("sh", "-c", f"{script} >out.0")
    return [
        {"step": {part["step"] for part in parts}}
        | {name: [row for part in parts for row in part[name]] for name in FIELDS}
        for parts in zip(*(read(f"out.{rank}") for rank in range(world or 1)), strict=True)
    ]


@pytest.mark.parametrize("world", [1, 4])
def test_two_ranks_stop_and_another_world_goes_on(world):
    before = batches(2, "--steps 20 --state 'two.{rank}'")
    run(UNSPOOL, "state", "merge", "two.0", "two.1", "-o", "all")
    after = batches(world, "--steps 50 --resume-from all --state 'later.{rank}'")
    assert (len(before), len(after)) == (20, 30)
    assert before + after == batches(None, "--steps 50")
    assert all(length > 0 for batch in after for length in batch["length"])
