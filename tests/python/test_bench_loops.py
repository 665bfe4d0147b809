"""The bench's NumPy peers do the job, and its check notices batches that do not."""

import importlib
import random
from pathlib import Path

import pytest

import unspool


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return lambda name: importlib.import_module(f"bench.{name}")


@pytest.fixture
def lines():
    """Blank lines, lengths around a segment's, lines longer than a block, and no last line end."""
    rng = random.Random(1)
    sizes = [0, 1, 2, 63, 64, 65, 128, 300, 2500]
    text = b"\n".join(bytes(rng.choices(b"ab \t", k=rng.choice(sizes))) for _ in range(400)) + b"z"
    Path("lines.txt").write_bytes(text)
    return text


def dumped(bench, batches):
    bench("loops.harness").dump(batches, "dump")
    return Path("dump").read_bytes()


def ours():
    data = unspool.Pipeline("lines.txt", batch_size=32, unroll=64)
    return [(batch.tokens, batch.length) for batch in data]


@pytest.mark.parametrize("block", [64, 1000, 1 << 20])
def test_numpy_does_the_job(bench, lines, monkeypatch, block):
    peer = bench("loops.with_numpy")
    monkeypatch.setattr(peer, "BLOCK", block)
    assert dumped(bench, peer.in_rows("lines.txt")) == dumped(bench, ours())
    assert bench("from_python").holds(dumped(bench, peer.in_order("lines.txt")), lines)


def test_the_check_notices_wrong_batches(bench, lines):
    def holds(batches):
        return bench("from_python").holds(dumped(bench, batches), lines)

    batches = ours()
    assert holds(batches)
    assert not holds(batches[1:])
    assert not holds([*batches, batches[0]])
    tokens, length = batches[-1]
    tokens[length.argmin(), -1] = 1
    assert not holds(batches)
