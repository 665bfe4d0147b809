"""Real torchrun with DDP: 2 ranks are killed, and 1 and 4 go on. Each launch costs seconds, so it
does the work of many tests (see training.py)."""

import signal
import sys
import time

import pytest
import torch
import training
from processes import Process, run
from training import BUSY, HALF_IDLE, KILL_AT, KINDS

pytestmark = pytest.mark.timeout(300)


LOCAL = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
# torchrun's own way to fork its ranks, with PyTorch's slow imports made once for all of them.
PRELOADED = "import torch._dynamo, torch.distributed.run as torchrun; torchrun.main()"
FORKING = ["-c", PRELOADED, "--start-method=fork", "--run-path"]


def torchrun(ranks, *arguments, how=("-m", "torch.distributed.run")):
    launcher = [sys.executable, *how, *LOCAL, f"--nproc-per-node={ranks}"]
    return [*launcher, training.__file__, *map(str, arguments)]


def reports(folder, name, world):
    return [torch.load(folder / f"{name}-{rank}-of-{world}.pt") for rank in range(world)]


@pytest.fixture(scope="module")
def alone(corpus):
    return {kind: [seen for seen, _ in training.train(corpus, kind)] for kind in KINDS}


@pytest.fixture(scope="module")
def killed(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    with Process(*torchrun(2, "start", corpus, folder)) as job:
        while len(list(folder.glob("start-*.pt"))) < 2:
            assert job.poll() is None, job.output()
            time.sleep(0.05)
        job.kill_family()
        assert job.wait() == -signal.SIGKILL
    return folder


def resumed(corpus, folder, world):
    run(*torchrun(world, "resume", corpus, folder, how=FORKING))
    return reports(folder, "resume", world)


@pytest.fixture(scope="module")
def one(corpus, killed):
    return resumed(corpus, killed, 1)


@pytest.fixture(scope="module")
def four(corpus, killed):
    return resumed(corpus, killed, 4)


def assert_same_job(ranks, name, expected):
    assert expected
    for *parts, whole in zip(*(rank[name] for rank in ranks), expected, strict=True):
        assert [row for part in parts for row in part["rows"]] == whole["rows"]
        for part in parts:
            assert part["step"] == whole["step"]
            assert part["loss"] == pytest.approx(whole["loss"], rel=1e-11)


@pytest.mark.parametrize("kind", KINDS)
def test_two_ranks_train_as_one_process_does(killed, alone, kind):
    assert_same_job(reports(killed, "start", 2), kind, alone[kind][:KILL_AT])


@pytest.mark.parametrize("kind", KINDS)
def test_an_idle_rank_resumes_from_its_own_checkpoint(killed, alone, kind):
    steps = [training.load(killed, kind, HALF_IDLE, rank)["data"]["step"] for rank in (0, 1)]
    assert BUSY < steps[1] < steps[0] == HALF_IDLE
    assert_same_job(reports(killed, "start", 2), (kind, "own"), alone[kind][HALF_IDLE:])


@pytest.mark.parametrize("step", [BUSY, HALF_IDLE])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("world", ["one", "four"])
def test_another_world_goes_on_with_the_same_batches_and_losses(request, alone, world, kind, step):
    assert_same_job(request.getfixturevalue(world), (kind, step), alone[kind][step:])


def steps(busy, total):
    return [(step, step >= busy) for step in range(total)]


def test_ranks_that_run_dry_are_idle_until_all_have(four):
    assert [rank["uneven"] for rank in four] == [(steps(busy, 3), None) for busy in (3, 0, 1, 2)]


def test_a_bad_record_stops_every_rank_at_the_same_step(four):
    seen, errors = zip(*(rank["bad record"] for rank in four), strict=True)
    assert seen == (steps(3, 3), steps(1, 3), steps(3, 3), steps(3, 3))
    assert errors[2].startswith("RecordError: ") and "lines-2.txt:4: " in errors[2]
    for rank in (0, 1, 3):
        assert errors[rank] == f"StateError: rank 2 could not read its batch: {errors[2]}"


def test_ranks_at_unequal_steps_are_refused(four):
    for seen, error in (rank["unequal"] for rank in four):
        assert not seen
        assert error.startswith("MismatchError: one rank is at step 0 and another at step 1")


def test_a_group_waits_only_for_its_own_ranks(four):
    expected = [steps(1, 3), steps(2, 4), steps(3, 3), steps(4, 4)]
    assert [rank["pairs"] for rank in four] == [(each, None) for each in expected]
    errors = [rank["pair fails"][1] for rank in four]
    assert errors[0] is errors[2] is None
    assert errors[1] == f"StateError: rank 3 could not read its batch: {errors[3]}"


def test_a_rank_that_leaves_does_not_hold_the_others_for_ever(four):
    assert [rank["deserted"] for rank in four[1:]] == ["raised"] * 3
