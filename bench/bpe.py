"""BPE with GPT-2's vocabulary beside tiktoken, on text that does not repeat."""

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.corpora import TEXTS, cached
from bench.from_python import loop
from bench.measure import MB, UNSPOOL, BenchError, Command, alternate, batch, run, seconds
from bench.results import Result, Setting

TEXT = "dict-gcide"
FLOOR, AIM = 5, 10
PEER_WAYS = ("threads", "processes")
SAMPLE = 200_000  # bytes whose ids are compared


def check_same_ids(peer: Command, flags: list[str | Path], text: Path, sample: Path) -> None:
    sample.write_text(text.read_bytes()[:SAMPLE].decode(errors="ignore").strip(), encoding="utf-8")
    one_row = ["--split", "file", "--batch-size", "1", "--unroll", str(SAMPLE)]
    ours = json.loads(run([UNSPOOL, "batch", sample, *flags, *one_row]).stdout)
    if ours["tokens"][0][: ours["length"][0]] != json.loads(run([*peer, "ids", sample]).stdout):
        raise BenchError("tiktoken gives other ids than unspool")


def peer_seconds(peer: Command, way: str, text: Path) -> float:
    return float(run([*peer, way, text]).stdout)


def beside_tiktoken(setting: Setting) -> Iterator[Result]:
    """Our time is the whole process's. The peer's leaves out its start and its loading."""
    python = os.environ.get("UNSPOOL_TIKTOKEN_PYTHON")
    if not python:
        raise BenchError("the row bpe needs UNSPOOL_TIKTOKEN_PYTHON, which ./dev bench sets")
    peer = loop(python, "tiktoken")
    vocabulary = cached("gpt2-tokenizer.json", lambda path: run([*peer, "fetch", path]))
    peer = [*peer, "--vocab", vocabulary]
    text = cached(f"{TEXT}-once.txt", lambda path: path.write_bytes(TEXTS[TEXT]()))
    flags: list[str | Path] = ["--tokens", "bpe", "--vocab", vocabulary, "--pack"]
    check_same_ids(peer, flags, text, setting.scratch / "sample.txt")

    way = min(PEER_WAYS, key=lambda way: peer_seconds(peer, way, text))
    ours, theirs = alternate(
        partial(seconds, batch(text, *flags)),
        partial(peer_seconds, peer, way, text),
        setting.runs,
        warm=True,
    )
    size = text.stat().st_size / MB
    yield Result(
        "BPE, GPT-2",
        f"{TEXT} once, {size:.0f} MB",
        f"{size / ours:,.0f} MB/s",
        f"tiktoken in {way}, {size / theirs:.1f} MB/s",
        theirs / ours,
        f"≥ {FLOOR}",
        theirs / ours >= FLOOR,
        AIM,
    )
