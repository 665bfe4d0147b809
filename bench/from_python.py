"""The rows that measure the Python package. The loops themselves are in bench/loops/."""

import os
import struct
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench.corpora import Corpus
from bench.measure import BUILD, MALLOC, MB, BenchError, Command, alternate, run, seconds
from bench.results import Result, Setting

PYTHON = BUILD / "pythons/unspool/bin/python"  # ./dev installs the package there
ROWS, UNROLL = 32, 64
BATCH = struct.Struct(f"{ROWS * UNROLL}i{ROWS}i")  # as a loop dumps it
PEER_SECONDS = 2
PEER_RUNS = 3  # at most
SAMPLE = 3 * MB  # more than any peer cuts at a time

FIRST_BATCH = "import sys, unspool; next(unspool.Pipeline(sys.argv[1])).tokens"


def loop(python: str | Path, library: str) -> Command:
    return [python, "-E", "-s", "-m", f"bench.loops.with_{library}"]


def our_pass(path: Path) -> tuple[float, int]:
    """Seconds and batches."""
    elapsed, batches = run([*loop(PYTHON, "unspool"), path]).stdout.split()
    return float(elapsed), int(batches)


def our_seconds(path: Path) -> float:
    return our_pass(path)[0]


def speed(corpus: Corpus, elapsed: float) -> str:
    return f"{corpus.size() / MB / elapsed:,.0f} MB/s"


def iteration(setting: Setting) -> Iterator[Result]:
    target = 0.2
    for corpus in (setting.prose, setting.short_lines):
        path = corpus.file()
        ours, theirs = alternate(
            partial(our_seconds, path), partial(seconds, ["wc", "-l", path]), setting.runs
        )
        peer, ratio = f"`wc -l`, {speed(corpus, theirs)}", theirs / ours
        yield Result(
            "Python", corpus, speed(corpus, ours), peer, ratio, f"≥ {target}", ratio >= target
        )


def first_batch(setting: Setting) -> Iterator[Result]:
    ours, theirs = alternate(
        partial(seconds, [PYTHON, "-I", "-c", FIRST_BATCH, setting.prose.file()]),
        partial(seconds, [PYTHON, "-I", "-c", "import numpy"]),
        setting.runs,
    )
    yield Result(
        "Python, import to first batch",
        setting.prose,
        f"{ours * 1000:.0f} ms",
        f"`import numpy`, {theirs * 1000:.0f} ms",
        ours / theirs,
        "≤ 1, plus 30 ms",
        ours <= theirs + 0.030,
    )


class Peer(NamedTuple):
    name: str
    environment: str | None  # as ./dev names it; None is the package's own
    library: str
    function: str
    keeps_rows: bool
    also_checked: tuple[str, ...] = ()

    def python(self) -> str | Path | None:
        return os.environ.get(f"UNSPOOL_{self.environment}_PYTHON") if self.environment else PYTHON


PEERS = (
    Peer("NumPy", None, "numpy", "in_rows", True),
    Peer("NumPy", None, "numpy", "in_order", False),
    Peer("StatefulDataLoader", "LOADERS", "torchdata", "in_rows", True, ("resumed",)),
    Peer("Hugging Face", "LOADERS", "datasets", "in_rows", True),
    Peer("tf.data", "TENSORFLOW", "tensorflow", "by_batch", False),
    Peer("tf.data in stacks", "TENSORFLOW", "tensorflow", "by_stack", False),
    Peer("Grain", "GRAIN", "grain", "in_order", False),
)


def holds(dump: bytes, text: bytes) -> bool:
    """Whether the rows are the segments of the text's lines, each once and padded with 0."""
    wanted = Counter(
        (len(segment), tuple(segment.ljust(UNROLL, b"\0")))
        for line in text.split(b"\n")
        if line.strip()
        for segment in (line[at : at + UNROLL] for at in range(0, len(line), UNROLL))
    )
    found = Counter(
        (length, batch[row * UNROLL : (row + 1) * UNROLL])
        for batch in BATCH.iter_unpack(dump)
        for row, length in enumerate(batch[-ROWS:])
    )
    del found[0, (0,) * UNROLL]
    return found == wanted


def check(peer: Peer, command: Command, corpus: Corpus, scratch: Path) -> None:
    """A peer's speed counts only if it does the job."""
    sample, ours, theirs = scratch / "sample.txt", scratch / "ours.bin", scratch / "theirs.bin"
    with corpus.file().open("rb") as file:
        text = file.read(SAMPLE) + file.readline()
    sample.write_bytes(text)
    run([*loop(PYTHON, "unspool"), sample, ours])
    for function in (peer.function, *peer.also_checked):
        run([*command, function, sample, "--dump", theirs])
        culprit = f"{peer.name} ({function}) on {corpus.name}"
        if not holds(theirs.read_bytes(), text):
            raise BenchError(f"{culprit}: its batches do not hold the text")
        if peer.keeps_rows and theirs.read_bytes() != ours.read_bytes():
            raise BenchError(f"{culprit}: its batches differ from unspool's")


def peer_seconds(command: Command, batches: int) -> float:
    """What that many batches would take at the rate of a short run."""
    return batches / float(run([*command, "--seconds", str(PEER_SECONDS)]).stdout)


def beside_peers(setting: Setting) -> Iterator[Result]:
    for corpus in (setting.prose, setting.short_lines):
        path = corpus.file()
        _, batches = our_pass(path)
        for peer in PEERS:
            job = "Python" if peer.keeps_rows else "Python, peer keeps no rows"
            python = peer.python()
            if not python:
                yield Result(job, corpus, "", f"{peer.name} is missing")
                continue
            # Offline, Hugging Face reports nothing to its hub.
            command = ["env", *MALLOC, "HF_HUB_OFFLINE=1", *loop(python, peer.library)]
            check(peer, command, corpus, setting.scratch)
            ours, theirs = alternate(
                partial(our_seconds, path),
                partial(peer_seconds, [*command, peer.function, path], batches),
                min(setting.runs, PEER_RUNS),
                warm=True,
            )
            theirs_said = f"{peer.name}, {speed(corpus, theirs)}"
            yield Result(job, corpus, speed(corpus, ours), theirs_said, theirs / ours)
