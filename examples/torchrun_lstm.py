"""Trains an LSTM under torchrun on 2 ranks, kills one, resumes on another number of ranks, and
compares the losses with those of one process that never stopped.

It makes its own text, and starts torchrun on itself.
"""

import argparse
import json
import math
import os
import random
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

import unspool
import unspool.torch

HIDDEN = 48
STEPS, SAVE_EVERY, KILL_AT = 40, 10, 25


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(256, 16)
        self.lstm = nn.LSTM(16, HIDDEN, batch_first=True)
        self.out = nn.Linear(HIDDEN, 256)

    def forward(self, tokens: torch.Tensor, state: object) -> tuple[torch.Tensor, object]:
        outputs, state = self.lstm(self.embed(tokens), state)
        return self.out(outputs), state


def total(value: torch.Tensor) -> torch.Tensor:
    value = value.detach().clone()
    if dist.is_initialized():
        dist.all_reduce(value)
    return value


def save(path: Path, own: dict[str, Any], shared: dict[str, Any]) -> None:
    """Rank 0 writes one file, which a world of any size can load."""
    ranks = [own]
    if dist.is_initialized():
        ranks *= dist.get_world_size()
        dist.gather_object(own, ranks if dist.get_rank() == 0 else None)
        if dist.get_rank() != 0:
            return
    torch.save(shared | unspool.torch.merge_checkpoints(ranks), f"{path}.new")
    os.replace(f"{path}.new", path)


def train(text: Path, path: Path, kill_at: int | None = None) -> dict[int, float]:
    """Goes on from the checkpoint at `path`, if there is one. Returns the loss of each step."""
    torch.manual_seed(0)
    model = Model()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    # The batch size is that of all ranks together, and four shards allow 1, 2 or 4 of them.
    data = unspool.Pipeline(
        text,
        batch_size=16,
        unroll=32,
        targets=True,
        shuffle=True,
        dtype="int64",
        shards=4,
        rank="auto",
    )
    zeros = torch.zeros(1, data.rows, HIDDEN)
    carry = unspool.torch.Carry((zeros, zeros))

    if path.exists():
        saved = torch.load(path, weights_only=True)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        data.load_state_dict(saved["data"])
        carry.load_state_dict(saved["carry"], data)
    network = nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model

    losses = {}
    for batch in unspool.torch.lockstep(data):
        if batch.step == kill_at and data.rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        logits, state = network(torch.from_dlpack(batch.tokens), carry.get(batch))
        carry.put(batch, state)
        # The mean over all ranks' targets, of which this rank may have none.
        targets = torch.from_dlpack(batch.targets)
        count = total(torch.tensor(batch.length.sum()))
        share = nn.functional.cross_entropy(logits.mT, targets, reduction="sum") / count
        optimizer.zero_grad()
        (share * data.world).backward()  # since DDP divides by the number of ranks
        optimizer.step()
        losses[batch.step] = total(share).item()

        done = batch.step + 1  # not data.step, which stands still on an idle rank
        if done % SAVE_EVERY == 0:
            own = {"data": data.state_dict(), "carry": carry.state_dict()}
            save(path, own, {"model": model.state_dict(), "optimizer": optimizer.state_dict()})
        if done >= STEPS:
            break
    return losses


def run_rank(folder: Path, kill_at: int) -> None:
    dist.init_process_group("gloo")
    losses = train(folder / "text.txt", folder / "job.pt", kill_at)
    if dist.get_rank() == 0:
        (folder / "losses.json").write_text(json.dumps(list(losses.items())))
    dist.barrier()
    dist.destroy_process_group()


def torchrun(ranks: int, folder: Path, kill_at: int) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command += [__file__, f"--job={folder}", f"--kill-at={kill_at}"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def write_text(path: Path) -> None:
    """About 2 MB, since input is dealt to the shards in blocks of 256 KiB."""
    rng = random.Random(0)
    words = "each row keeps its line and state until the very end of it".split()
    lines = (" ".join(rng.choices(words, k=rng.randint(5, 40))) for _ in range(20_000))
    path.write_text("\n".join(lines))


def check(folder: Path, ranks: int) -> None:
    write_text(folder / "text.txt")
    whole = train(folder / "text.txt", folder / "whole.pt")
    print(f"In one process, the loss falls from {whole[0]:.3f} to {whole[STEPS - 1]:.3f}")

    killed = torchrun(2, folder, KILL_AT)
    if "SIGKILL" not in killed.stderr:
        sys.exit(f"the job on 2 ranks was not killed:\n{killed.stderr}")
    print(f"On 2 ranks, rank 1 is killed at step {KILL_AT}")
    finished = torchrun(ranks, folder, -1)
    if finished.returncode:
        sys.exit(f"the resumed job failed:\n{finished.stderr}")
    resumed = dict(json.loads((folder / "losses.json").read_text()))
    print(f"In a world of {ranks}, it resumes at step {min(resumed)}")

    # The batches are the same, but sums are rounded in another order.
    if list(resumed) != list(range(KILL_AT - KILL_AT % SAVE_EVERY, STEPS)) or not all(
        math.isclose(loss, whole[step], rel_tol=1e-4) for step, loss in resumed.items()
    ):
        sys.exit(f"the resumed losses differ:\n{resumed}\n{whole}")
    print(f"All {len(resumed)} losses from there on are those of the one process")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume-on", type=int, choices=[1, 2, 4], default=1, help="ranks")
    parser.add_argument("--job", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--kill-at", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    torch.set_num_threads(1)  # the model is too small for more
    if given.job:
        run_rank(given.job, given.kill_at)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            check(Path(scratch), given.resume_on)
