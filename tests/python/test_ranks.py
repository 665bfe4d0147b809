import itertools
from pathlib import Path

import numpy as np
import pytest
from streams import from_command, stream, write_prose

import unspool

OPTIONS = {"batch_size": 8, "unroll": 8, "shards": 4, "targets": True}


@pytest.fixture
def files():
    return [write_prose(f"{seed}.txt", 100, seed) for seed in range(8)]


def ranks(files, world):
    return [unspool.Pipeline(files, rank=rank, world=world, **OPTIONS) for rank in range(world)]


def stacked(pipelines, steps):
    return [
        np.concatenate([next(data).tokens for data in pipelines]).tolist() for _ in range(steps)
    ]


def test_a_rank_gives_the_commands_batches(files, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    data = unspool.Pipeline(files, rank="auto", **OPTIONS)
    assert (data.batch_size, data.rows, data.shards, data.rank, data.world) == (8, 4, 4, 1, 2)
    assert data.idle_batch().tokens.shape == (4, 8)
    assert stream(data) == from_command(*files, rank=1, world=2, **OPTIONS)


@pytest.mark.parametrize("world", [1, 4])
def test_merged_states_resume_in_another_world(files, world):
    expected = stacked(ranks(files, 1), 12)
    before = ranks(files, 2)
    assert stacked(before, 5) == expected[:5]
    merged = unspool.merge_states(data.state_dict() for data in reversed(before))
    assert merged["step"] == 5
    after = ranks(files, world)
    for data in after:
        data.load_state_dict(merged)
    assert stacked(after, 7) == expected[5:]

    for data in before:
        data.save(f"{data.rank}.state")
    unspool.merge_state_files(["0.state", Path("1.state")], "all.state")
    assert Path("all.state").read_bytes() == merged["checkpoint"]


def test_refuses_a_missing_rank_and_unequal_steps(files):
    first, second = ranks(files, 2)
    with pytest.raises(unspool.MismatchError, match="rank"):
        unspool.merge_states([first.state_dict()])
    with pytest.raises(unspool.MismatchError, match=r"rank 0 of 2.*unspool\.merge_states\(\)"):
        second.load_state_dict(first.state_dict())
    list(itertools.islice(first, 2))
    with pytest.raises(unspool.MismatchError, match="step"):
        unspool.merge_states([first.state_dict(), second.state_dict()])
    with pytest.raises(unspool.ArgumentError):
        unspool.merge_states([])
