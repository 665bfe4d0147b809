"""Trains an LSTM, kills it with SIGKILL, resumes it, and compares with a run that never stopped.

Usage: python torch_lstm.py [FILE...]    (by default, the licence texts of this machine)
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from torch import nn

import unspool
import unspool.torch

LAYERS, HIDDEN = 2, 48
STEPS, SAVE_EVERY, KILL_AT = 60, 10, 35


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(256, 16)
        self.lstm = nn.LSTM(16, HIDDEN, LAYERS, batch_first=True)
        self.out = nn.Linear(HIDDEN, 256)
        # A learned initial state, which all rows share: its batch axis has size 1.
        self.h0 = nn.Parameter(torch.zeros(LAYERS, 1, HIDDEN))
        self.c0 = nn.Parameter(torch.zeros(LAYERS, 1, HIDDEN))

    def forward(self, tokens: torch.Tensor, state: object) -> tuple[torch.Tensor, object]:
        outputs, state = self.lstm(self.embed(tokens), state)
        return self.out(outputs), state


def train(files: list[str], path: Path, kill_at: int | None = None) -> dict[int, float]:
    """Goes on from the checkpoint at `path`, if there is one. Returns the loss of each step."""
    torch.manual_seed(0)
    model = Model()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    data = unspool.Pipeline(
        files, batch_size=16, unroll=32, targets=True, shuffle=True, epochs=0, dtype="int64"
    )
    carry = unspool.torch.Carry((model.h0, model.c0))

    parts = {"model": model, "optimizer": optimizer, "data": data, "carry": carry}
    if path.exists():
        saved = torch.load(path, weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    losses = {}
    for batch in data:
        if batch.step == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)
        logits, state = model(torch.from_dlpack(batch.tokens), carry.get(batch))
        carry.put(batch, state)
        loss = nn.functional.cross_entropy(logits.mT, torch.from_dlpack(batch.targets))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses[batch.step] = loss.item()

        if data.step % SAVE_EVERY == 0:
            # Renamed into place, so that a kill cannot leave half a file.
            torch.save({name: part.state_dict() for name, part in parts.items()}, f"{path}.new")
            os.replace(f"{path}.new", path)
        if data.step >= STEPS:
            break
    return losses


def check(files: list[str], folder: Path) -> None:
    whole = train(files, folder / "whole.pt")
    print(f"Without a stop, the loss falls from {whole[0]:.3f} to {whole[STEPS - 1]:.3f}")

    path = folder / "killed.pt"
    killed = subprocess.run([sys.executable, __file__, "--victim", path, *files], check=False)
    if killed.returncode != -signal.SIGKILL:
        sys.exit(f"the run that was to be killed ended with status {killed.returncode}")
    resumed = train(files, path)
    print(f"Killed at step {KILL_AT}, it resumes at step {min(resumed)}")

    if resumed != {step: whole[step] for step in range(KILL_AT - KILL_AT % SAVE_EVERY, STEPS)}:
        sys.exit("the resumed losses differ")
    if not whole[STEPS - 1] < whole[0]:
        sys.exit("the model did not learn")
    print(f"All {len(resumed)} losses from there on are the same, bit for bit")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", default=["/usr/share/common-licenses"])
    parser.add_argument("--victim", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    torch.set_num_threads(1)  # the model is too small for more
    if given.victim:
        train(given.files, given.victim, KILL_AT)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            check(given.files, Path(scratch))
