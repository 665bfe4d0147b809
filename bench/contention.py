"""Too many threads, and a core that another process keeps busy: no setting may fall far behind."""

import os
import shutil
import statistics
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from bench.corpora import Corpus
from bench.graph import Cell
from bench.measure import UNSPOOL, Command, batch, seconds
from bench.results import Result, Setting
from bench.training import TEXT, read

CORES = os.sched_getaffinity(0)
THREADS = sorted({1, 2, 8, 64, min(len(CORES), 64)})
MOST_RUNS = 3
MOST_SLOWDOWN = 2

Speed = Callable[[int], float]  # of a job with so many threads, in any unit


@contextmanager
def busy_core() -> Iterator[None]:
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as process:
        try:
            os.sched_setaffinity(process.pid, {min(CORES)})
            yield
        finally:
            process.kill()


def batch_speed(command: Command, threads: int) -> float:
    return 1 / seconds([*command, "--threads", str(threads)])


def training_speed(setting: Setting, threads: int) -> float:
    folder = setting.scratch / "model"
    shutil.rmtree(folder, ignore_errors=True)
    stream: Command = [TEXT.file(), "--split", "16K", "--pack", "--epochs", "0", "--steps", "10"]
    model = ["--embed", "64", "--layers", "1", "--hidden", "256", "--threads", str(threads)]
    return read([UNSPOOL, "train", "--model-dir", folder, *stream, *model]).speed


def cell_speed(threads: int) -> float:
    return read([*Cell(128, 32, 64, 12).ours(), str(threads)]).speed


def jobs(setting: Setting) -> Iterator[tuple[str, Corpus | str, Speed]]:
    text = setting.prose
    half = Corpus(text.name, max(1, text.megabytes // 2))  # for the slower jobs
    words: Command = ["--tokens", "words", "--vocab", half.vocabulary(10_000)]
    yield "bytes", text, partial(batch_speed, batch(text.file()))
    yield "bytes, shuffled", text, partial(batch_speed, batch(text.file(), "--shuffle"))
    yield "words", half, partial(batch_speed, batch(half.file(), *words))
    yield "gzip", half, partial(batch_speed, batch(half.file("gzip")))
    yield "training bytes, 1 × 256", TEXT, partial(training_speed, setting)
    yield "hand-written LSTM, 128 units", "made-up sequences", cell_speed


def shares_of_best(speed: Speed, runs: int) -> dict[int, float]:
    rounds = [[speed(threads) for threads in THREADS] for _ in range(runs)]
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    return {threads: each / max(medians) for threads, each in zip(THREADS, medians, strict=True)}


def rows(setting: Setting) -> Iterator[Result]:
    """Fewer threads than cores leave some unused, so those settings are shown but not judged."""
    for job, text, speed in jobs(setting):
        speed(THREADS[-1])  # warms the cache
        for load in "idle", "one core busy":
            with nullcontext() if load == "idle" else busy_core():
                shares = shares_of_best(speed, min(setting.runs, MOST_RUNS))
            worst = min(shares[n] for n in THREADS if n >= min(len(CORES), THREADS[-1]))
            yield Result(
                f"{job}, {load}",
                text,
                "; ".join(f"{threads}: {share:.2f}" for threads, share in shares.items()),
                "its best thread count",
                worst,
                f"≥ {1 / MOST_SLOWDOWN}",
                worst >= 1 / MOST_SLOWDOWN,
            )
