"""A training job, which test_torchrun.py runs in its own process and, as a script, under torchrun.

Usage: training.py start|resume CORPUS FOLDER
"""

import gzip
import os
import random
import signal
import sys
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

import unspool
from unspool.torch import Carry, lockstep, merge_checkpoints

BATCH_SIZE, SHARDS, HIDDEN = 8, 4, 5
# Steps after which the ranks save. At the second, half of the shards have run out.
BUSY, HALF_IDLE = 5, 24
KILL_AT = HALF_IDLE + 2
KINDS = {"padded": {"unroll": 8}, "packed": {"unroll": 7, "pack": True}}


def write_corpus(folder):
    """Four compressed files, so one for each shard, of which two are much shorter."""
    rng = random.Random(0)
    for number, count in enumerate([22, 21, 10, 8]):
        lines = ("".join(rng.choices("abcdefgh", k=rng.randint(8, 34))) for _ in range(count))
        (folder / f"{number}.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    return folder


def pipeline(corpus, kind, **more):
    options = {"targets": True, "shuffle": True, "dtype": "int64", **KINDS[kind], **more}
    return unspool.Pipeline(corpus, batch_size=BATCH_SIZE, shards=SHARDS, **options)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(128, 3)
        self.lstm = nn.LSTM(3, HIDDEN, 2, batch_first=True)
        self.out = nn.Linear(HIDDEN, 128)
        self.h0 = nn.Parameter(torch.randn(2, 1, HIDDEN))

    def forward(self, tokens, state):
        outputs, state = self.lstm(self.embed(tokens), state)
        return self.out(outputs), state


def total(value):
    value = value.detach().clone()
    if dist.is_initialized():
        dist.all_reduce(value)
    return value


def train(corpus, kind, checkpoint=None):
    """Yields what each step saw, and the checkpoint after it."""
    torch.manual_seed(0)
    model = Model().double()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.5)
    data = pipeline(corpus, kind, rank="auto")
    carry = Carry((model.h0, torch.zeros(2, data.rows, HIDDEN).double()), batch_dim=1)
    parts = {"model": model, "optimizer": optimizer, "data": data, "carry": carry}
    if checkpoint:
        for name in ("model", "optimizer", "data"):
            parts[name].load_state_dict(checkpoint[name])
        carry.load_state_dict(checkpoint["carry"], data)
    network = nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model

    for batch in lockstep(data):
        logits, state = network(torch.from_dlpack(batch.tokens), carry.get(batch))
        carry.put(batch, state)
        loss = nn.functional.cross_entropy(
            logits.mT, torch.from_dlpack(batch.targets), reduction="sum"
        ) / total(torch.tensor(batch.length.sum()))
        optimizer.zero_grad()
        (loss * data.world).backward()
        optimizer.step()
        rows = list(zip(batch.key, batch.tokens.tolist(), batch.targets.tolist(), strict=True))
        seen = {"step": batch.step, "rows": rows, "loss": total(loss).item()}
        yield seen, {name: part.state_dict() for name, part in parts.items()}


def load(folder, kind, step, rank):
    return torch.load(folder / f"{kind}-{step}-{rank}.pt", weights_only=True)


def report(folder, name, value):
    path = folder / f"{name}-{dist.get_rank()}-of-{dist.get_world_size()}.pt"
    torch.save(value, f"{path}.new")
    os.replace(f"{path}.new", path)


def outcome(batches):
    """The steps, whether each was idle, and how the loop ended."""
    steps = []
    try:
        for batch in batches:
            steps.append((batch.step, not batch.length.any()))
    except unspool.Error as error:
        return steps, f"{type(error).__name__}: {error}"
    return steps, None


def start(corpus, folder):
    rank, results, jobs = dist.get_rank(), {}, []
    for kind in KINDS:
        results[kind] = []
        jobs.append(train(corpus, kind))  # kept, so that the kill finds it running
        for seen, checkpoint in jobs[-1]:
            results[kind].append(seen)
            done = seen["step"] + 1
            if done in (BUSY, HALF_IDLE):
                torch.save(checkpoint, folder / f"{kind}-{done}-{rank}.pt")
            if done == KILL_AT:
                break
        own = load(folder, kind, HALF_IDLE, rank)
        results[kind, "own"] = [seen for seen, _ in train(corpus, kind, own)]
    report(folder, "start", results)
    signal.pause()


def resume(corpus, folder):
    results = {}
    for kind in KINDS:
        for step in (BUSY, HALF_IDLE):
            merged = merge_checkpoints(load(folder, kind, step, rank) for rank in (0, 1))
            results[kind, step] = [seen for seen, _ in train(corpus, kind, merged)]
    if dist.get_world_size() == 4:
        results |= mishaps(corpus, folder)
    report(folder, "resume", results)


def mishaps(corpus, folder):
    rank, results = dist.get_rank(), {}

    def lines(count, end=b""):
        path = folder / f"lines-{rank}.txt"
        path.write_bytes(b"a\n" * count + end)
        return unspool.Pipeline(path, batch_size=1, unroll=1)

    results["uneven"] = outcome(lockstep(lines([3, 0, 1, 2][rank])))
    results["bad record"] = outcome(lockstep(lines(*[[9], [1], [3, b"\xff\n"], [9]][rank])))

    ahead = lines(5)
    if rank == 3:
        next(ahead)
    results["unequal"] = outcome(lockstep(ahead))

    pairs = [dist.new_group(ranks) for ranks in ([0, 2], [1, 3])]
    results["pairs"] = outcome(lockstep(lines(rank + 1), pairs[rank % 2]))
    results["pair fails"] = outcome(lockstep(lines(2, b"\xff\n" * (rank == 3)), pairs[rank % 2]))

    # Rank 0 leaves its loop and stays alive, so only the group's timeout can tell the others.
    impatient = dist.new_group(timeout=timedelta(seconds=2))
    try:
        results["deserted"] = rank and outcome(lockstep(lines(2), impatient))
    except RuntimeError:
        results["deserted"] = "raised"
    dist.barrier()
    return results


if __name__ == "__main__":
    torch.set_num_threads(1)
    dist.init_process_group("gloo", timeout=timedelta(seconds=100))
    {"start": start, "resume": resume}[sys.argv[1]](*map(Path, sys.argv[2:]))
    dist.barrier()
    dist.destroy_process_group()
