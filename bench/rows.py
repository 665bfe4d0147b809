"""The jobs that are measured, and what each must reach."""

import re
import shutil
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench import bpe, cat, contention, from_python, graph, probability, scale
from bench.corpora import COMPRESSORS
from bench.measure import (
    BUILD,
    MB,
    UNSPOOL,
    BenchError,
    Command,
    alternate,
    batch,
    peak_bytes,
    run,
    seconds,
)
from bench.results import Result, Setting
from bench.training import TEXT, Model, Reading, torch_python, train_ours, train_torch

PEERS: dict[str, tuple[str, Command]] = {
    "plain": ("`wc -l`", ["wc", "-l"]),
    "gzip": ("`igzip -t`", ["igzip", "-t"]),
    "zlib": ("zlib inflate", [BUILD / "bench/inflate"]),
    "lz4": ("`lz4 -t`", ["lz4", "-q", "-t", "-m"]),
    "zstd": ("`zstd -t`", ["zstd", "-q", "-t"]),
}
FIELD = ["--field", "text"]


def throughput(
    job: str,
    floor: float | None,
    setting: Setting,
    codec: str = "plain",
    flags: Command = (),
    words: bool = False,
    portable: bool = False,
    aim: float | None = None,
) -> Iterator[Result]:
    peer_name, peer = PEERS["zlib" if portable and codec == "gzip" else codec]
    for corpus in (
        setting.json_lines() if FIELD[0] in flags else (setting.prose, setting.short_lines)
    ):
        path = corpus.file(codec)
        command = batch(path, *flags)
        if words:
            command = [*command, "--tokens", "words", "--vocab", corpus.vocabulary(10_000)]
        if portable:
            command = ["env", "UNSPOOL_CPU=portable", *command]
        ours, theirs = alternate(
            partial(seconds, command), partial(seconds, [*peer, path]), setting.runs
        )
        yield Result(
            job,
            corpus,
            f"{corpus.size() / MB / ours:,.0f} MB/s",
            f"{peer_name}, {corpus.size() / MB / theirs:,.0f} MB/s",
            theirs / ours,
            f"≥ {floor}" if floor else "",
            theirs / ours >= floor if floor else None,
            aim,
        )


def several_files(setting: Setting) -> Iterator[Result]:
    """The peer is one decoder that takes the files in turn. Files that are much larger than the
    read-ahead gain little in order, which the last kind of row shows."""
    corpus = setting.prose
    for codec in ("gzip", "lz4", "zstd"):
        peer_name, peer = PEERS[codec]
        for count, shuffled, aim in ((20, False, 1.7), (20, True, 1.7), (2, False, None)):
            flags = ["--shuffle"] if shuffled else []
            folder = corpus.parts(codec, count)
            ours, theirs = alternate(
                partial(seconds, batch(folder, *flags)),
                partial(seconds, [*peer, *sorted(folder.iterdir())]),
                setting.runs,
            )
            yield Result(
                f"{codec}, {count} files, {'shuffled' if flags else 'in order'}",
                corpus,
                f"{corpus.size() / MB / ours:,.0f} MB/s",
                f"{peer_name}, {corpus.size() / MB / theirs:,.0f} MB/s",
                theirs / ours,
                aim=aim,
            )


def saved_steps(state: Path) -> int:
    match = re.search(rb"^steps +(\d+)$", run([UNSPOOL, "state", state]).stdout, re.MULTILINE)
    if not match:
        raise BenchError(f"{state}: `unspool state` shows no step count")
    return int(match[1])


def epoch_steps(setting: Setting) -> int:
    state = setting.scratch / "whole.state"
    if not state.exists():
        run(batch(setting.prose.file(), "--state", state))
    return saved_steps(state)


def resume(setting: Setting) -> Iterator[Result]:
    """Both sides make one batch and have --state, so both pay for the same synced saves."""
    late, state = setting.scratch / "late.state", setting.scratch / "job.state"
    steps = epoch_steps(setting) * 9 // 10

    def fresh(path: Path) -> float:
        state.unlink(missing_ok=True)
        return seconds(batch(path, "--state", state, "--steps", "1"))

    def resumed(path: Path) -> float:
        shutil.copy(late, state)
        return seconds(batch(path, "--state", state, "--steps", str(steps + 1)))

    for codec in ("plain", "gzip", "lz4"):
        path = setting.prose.file(codec)
        late.unlink(missing_ok=True)
        run(batch(path, "--state", late, "--steps", str(steps)))
        ours, theirs = alternate(partial(resumed, path), partial(fresh, path), setting.runs)
        yield Result(
            f"resume at 90%, {codec}",
            setting.prose,
            f"{ours * 1000:.1f} ms",
            f"a fresh start, {theirs * 1000:.1f} ms",
            ours / theirs,
            "≤ 2, plus 20 ms",
            ours <= 2 * theirs + 0.020,
        )


def checkpoint(setting: Setting) -> Iterator[Result]:
    """The largest of the checkpoints at each tenth of the job."""
    state, steps = setting.scratch / "job.state", epoch_steps(setting)
    for codec in ("plain", *COMPRESSORS):
        for shuffled in (False, True):
            flags = ["--shuffle"] if shuffled else []
            state.unlink(missing_ok=True)
            command = batch(setting.prose.file(codec), "--state", state, *flags)
            largest = 0
            for tenth in range(1, 10):
                run([*command, "--steps", str(steps * tenth // 10)])
                largest = max(largest, state.stat().st_size)
            limit = 8 if codec == "plain" else 80
            yield Result(
                f"checkpoint, {codec}{', shuffled' if shuffled else ''}",
                setting.prose,
                f"{largest / 1000:.1f} KB",
                floor=f"< {limit} KB",
                met=largest < limit * 1000,
            )


def memory(setting: Setting) -> Iterator[Result]:
    """How full the queue gets depends on timing, so the small file has its worst of several."""
    text: list[str] = []
    for job, corpus, codec, flags in (
        ("peak memory, plain", setting.prose, "plain", text),
        ("peak memory, gzip", setting.prose, "gzip", text),
        ("peak memory, JSON Lines", setting.json_lines()[0], "plain", FIELD),
    ):
        small = max(peak_bytes(batch(corpus.file(codec), *flags)) for _ in range(setting.runs))
        yield Result(job, corpus, f"{small / MB:.1f} MB", floor="< 32 MB", met=small < 32 * MB)
        with corpus.tenfold(codec) as path:
            large = peak_bytes(batch(path, *flags))
        yield Result(
            f"{job}, ten times the text",
            corpus,
            f"{large / MB:.1f} MB",
            f"the text once, {small / MB:.1f} MB",
            large / small,
            "< 32 MB and ≤ 1.1",
            large < 32 * MB and large <= 1.1 * small,
        )
    job, peak = "peak memory, gzip, 20 files", peak_bytes(batch(setting.prose.parts("gzip", 20)))
    yield Result(job, setting.prose, f"{peak / MB:.1f} MB", floor="< 32 MB", met=peak < 32 * MB)


def median_of(readings: list[Reading]) -> Reading:
    return Reading(
        statistics.median(r.speed for r in readings), statistics.median(r.peak for r in readings)
    )


def training(model: Model, floor: float, aim: float, setting: Setting) -> Iterator[Result]:
    """Speed and memory come from the same runs."""
    python, ours, theirs = torch_python(), [], []
    for _ in range(setting.runs):
        ours.append(train_ours(model, setting.scratch))
        if python:
            theirs.append(train_torch(model, setting.scratch, python))

    own, job, absent = median_of(ours), f"train, {model.title()}", "PyTorch is missing"
    speed = Result(job, TEXT, f"{own.speed:,.0f} tokens/s", absent, floor=f"≥ {floor}", aim=aim)
    peak = Result(f"peak memory, {job}", TEXT, f"{own.peak / MB:.0f} MB", absent, floor="≤ 0.5")
    if theirs:
        peer = median_of(theirs)
        speed = speed._replace(
            peer=f"PyTorch, {peer.speed:,.0f} tokens/s",
            ratio=own.speed / peer.speed,
            met=own.speed >= floor * peer.speed,
        )
        peak = peak._replace(
            peer=f"PyTorch, {peer.peak / MB:.0f} MB",
            ratio=own.peak / peer.peak,
            met=own.peak <= peer.peak / 2,
        )
    yield speed
    yield peak


ROWS: dict[str, Callable[[Setting], Iterator[Result]]] = {
    "bytes": partial(throughput, "bytes", 0.6, aim=1),
    "packed": partial(throughput, "bytes, `--targets --pack`", None, flags=["--targets", "--pack"]),
    "portable": partial(throughput, "bytes, portable kernels", None, portable=True),
    "shuffled": partial(throughput, "bytes, shuffled", 0.2, flags=["--shuffle"]),
    "words": partial(throughput, "words, vocabulary of 10,000", 0.14, words=True, aim=0.22),
    "bpe": bpe.beside_tiktoken,
    "gzip": partial(throughput, "gzip", 0.8, codec="gzip"),
    "gzip-zlib": partial(throughput, "gzip, without ISA-L", 0.85, codec="gzip", portable=True),
    "lz4": partial(throughput, "lz4", 0.85, codec="lz4"),
    "zstd": partial(throughput, "zstd", 0.85, codec="zstd"),
    "several": several_files,
    "jsonl": partial(throughput, "JSON Lines", 0.15, flags=FIELD),
    "jsonl-zstd": partial(throughput, "JSON Lines, zstd", 0.7, codec="zstd", flags=FIELD),
    "resume": resume,
    "checkpoint": checkpoint,
    "memory": memory,
    "cat": cat.rows,
    "scale": scale.one_rank,
    "contention": contention.rows,
    "python": from_python.iteration,
    "python-import": from_python.first_batch,
    "python-peers": from_python.beside_peers,
    "cell": graph.cells,
    "long-loop": graph.long_loops,
    "small-graph": graph.small_graph,
    "distributions": probability.distributions,
    "train-small": partial(training, Model(256, 64, 1, 256, 32, 64, "adam", 0.002, 120), 1.2, 1.5),
    "train-words": partial(training, Model(10_000, 200, 2, 200, 20, 20, "sgd", 1, 100), 1.3, 1.5),
    "train-large": partial(training, Model(256, 64, 2, 512, 64, 64, "adam", 0.002, 50), 1.0, 1.25),
}
