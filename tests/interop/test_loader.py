"""A Pipeline under PyTorch's DataLoader and torchdata's StatefulDataLoader."""

import itertools
import os

import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset
from torchdata.stateful_dataloader import StatefulDataLoader

import unspool

OPTIONS = {"batch_size": 4, "unroll": 8, "targets": True, "shuffle": True, "epochs": 2}
NO_WORKER = {}
FORK = {"num_workers": 1, "multiprocessing_context": "fork"}
SPAWN = {"num_workers": 1, "multiprocessing_context": "spawn"}


@pytest.fixture
def make(tmp_path):
    path = tmp_path / "text.txt"
    path.write_text("".join(f"line {n} {'x' * (n * 7 % 23)}\n" for n in range(40)))
    return lambda **more: unspool.Pipeline(path, **OPTIONS, **more)


def stream(batches):
    return [(b.step, b.key, b.tokens.tolist(), b.reset.tolist()) for b in batches]


def test_tensors_share_the_batchs_memory(make):
    batch = next(make(dtype=torch.int64))
    assert torch.from_dlpack(batch.tokens).dtype == torch.int64
    for name in ("tokens", "targets", "length", "insertion_index"):
        torch.from_dlpack(getattr(batch, name))[0] = 7
        assert (getattr(batch, name)[0] == 7).all()
    assert torch.from_dlpack(batch.mask).dtype == torch.bool


@pytest.mark.parametrize("workers", [NO_WORKER, FORK, SPAWN], ids=str)
def test_a_stateful_loader_resumes_through_torch_load(make, tmp_path, workers):
    loader = StatefulDataLoader(make(), batch_size=None, **workers)
    seen = stream(itertools.islice(loader, 7))
    torch.save(loader.state_dict(), tmp_path / "state.pt")
    loader = StatefulDataLoader(make(), batch_size=None, **workers)
    loader.load_state_dict(torch.load(tmp_path / "state.pt", weights_only=True))
    assert seen + stream(loader) == stream(make())


def test_a_worker_goes_on_from_a_state_loaded_before_it_started(make):
    data = make()
    next(data)
    resumed = make()
    resumed.load_state_dict(data.state_dict())
    assert stream(DataLoader(resumed, batch_size=None, **FORK)) == stream(data)


def test_without_a_worker_a_second_epoch_goes_on(make):
    loader = DataLoader(make(), batch_size=None)
    assert stream(itertools.islice(loader, 3)) + stream(loader) == stream(make())
    with pytest.warns(unspool.InputWarning):
        assert stream(loader) == []


@pytest.mark.parametrize("kind", [DataLoader, StatefulDataLoader])
@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("steps", [3, None])
def test_with_a_worker_a_second_epoch_raises(make, kind, persistent, steps):
    loader = kind(make(), batch_size=None, persistent_workers=persistent, **FORK)
    assert stream(itertools.islice(loader, steps)) == stream(make())[:steps]
    with pytest.raises(unspool.StateError, match="epochs="):
        next(iter(loader))


class MadeInTheWorker(IterableDataset):
    def __init__(self, make):
        self.make = make

    def __iter__(self):
        yield from self.make()


def test_several_workers_raise_before_any_batch(make):
    for dataset in (make(), MadeInTheWorker(make)):
        with pytest.raises(unspool.StateError, match="num_workers=0"):
            next(iter(DataLoader(dataset, batch_size=None, **FORK | {"num_workers": 2})))


def test_rank_auto_warns_in_a_process_group_that_no_launcher_made(make, monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    for name in [x for x in os.environ if x.endswith(("RANK", "SIZE", "PROCID"))]:
        monkeypatch.delenv(name)
    with pytest.warns(unspool.InputWarning, match="the same batches"):
        make(rank="auto", shards=2)
