"""The peer of the training rows. Trains `unspool train`'s model with PyTorch, on batches that
`unspool batch` wrote as JSON lines, and prints tokens a second."""

import argparse
import json
import time
from pathlib import Path

import torch
from torch import nn


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("batches", type=Path)
    parser.add_argument("--optimizer", choices=["adam", "sgd"], required=True)
    for name in ("classes", "embed", "layers", "hidden", "threads", "warm-up"):
        parser.add_argument(f"--{name}", type=int, required=True)
    for name in ("lr", "clip"):
        parser.add_argument(f"--{name}", type=float, required=True)
    return parser.parse_args()


def load(path: Path) -> list[list[torch.Tensor]]:
    """Steps come first, which is the layout that oneDNN's LSTM takes without a copy."""
    with path.open() as file:
        return [
            [torch.tensor(batch[name]).t().contiguous() for name in ("tokens", "targets")]
            for batch in map(json.loads, file)
        ]


def main() -> None:
    given = parse_arguments()
    if not (torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled):
        raise SystemExit("this PyTorch has no oneDNN")
    torch.set_num_threads(given.threads)
    torch.manual_seed(0)
    embedding = nn.Embedding(given.classes, given.embed)
    rnn = nn.LSTM(given.embed, given.hidden, given.layers)
    decoder = nn.Linear(given.hidden, given.classes)
    weights = list(nn.ModuleList([embedding, rnn, decoder]).parameters())
    kind = torch.optim.Adam if given.optimizer == "adam" else torch.optim.SGD
    optimizer = kind(weights, lr=given.lr, fused=True)

    batches, state, start = load(given.batches), None, 0.0
    for step, (tokens, targets) in enumerate(batches):
        if step == given.warm_up:
            start = time.perf_counter()
        y, (h, c) = rnn(embedding(tokens), state)
        state = h.detach(), c.detach()
        loss = nn.functional.cross_entropy(decoder(y.flatten(0, 1)), targets.flatten())
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(weights, given.clip, foreach=True)
        optimizer.step()
    seconds = time.perf_counter() - start

    count = sum(tokens.numel() for tokens, _ in batches[given.warm_up :])
    print(f"PyTorch {torch.__version__}: loss {loss.item():.4f}, {count / seconds:,.0f} tokens/s")


if __name__ == "__main__":
    main()
