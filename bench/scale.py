"""One rank of 1,024 on 100 TB in 100,000 files, which are sparse and so take no room."""

import shutil
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.measure import MB, UNSPOOL, Command, batch, peak_bytes, run, seconds
from bench.results import Result, Setting

FILES, FILE_SIZE, SHARDS, MERGED = 100_000, 10**9, 1024, 8
STREAM = ["--encoding", "raw", "--split", "16K", "--shuffle", "--unroll", "1024"]
STREAM += ["--shards", str(SHARDS), "--batch-size", str(8 * SHARDS)]


def make_corpus(folder: Path) -> None:
    for number in range(FILES):
        path = folder / f"{number // 1000:03}" / f"part-{number:06}.txt"
        if number % 1000 == 0:
            path.parent.mkdir(parents=True)
        with path.open("wb") as file:
            file.truncate(FILE_SIZE)


def costs(scratch: Path, runs: int) -> Iterator[tuple[str, str]]:
    """Each job, and what it took."""
    corpus, state = scratch / "huge", scratch / "huge-{rank}.state"
    make_corpus(corpus)

    def rank(number: int, world: int, steps: int, *flags: str | Path) -> Command:
        place = ["--rank", str(number), "--world", str(world), "--steps", str(steps)]
        return batch(corpus, *STREAM, *place, *flags)

    def median(measure: Callable[[Command], float], command: Command) -> float:
        return statistics.median(measure(command) for _ in range(runs))

    def saved(number: int) -> Path:
        return Path(str(state).format(rank=number))

    run(rank(0, SHARDS, 1000, "--state", state))
    yield "open, to the first batch", f"{median(seconds, rank(0, SHARDS, 1)):.2f} s"
    resume = rank(0, SHARDS, 1000, "--state", state)
    yield "resume, with two saves", f"{median(seconds, resume):.2f} s"
    yield "peak memory", f"{median(peak_bytes, resume) / MB:.0f} MB"
    yield "checkpoint", f"{saved(0).stat().st_size / 1000:.0f} KB"

    saved(0).unlink()
    for number in range(MERGED):
        run(rank(number, MERGED, 3, "--state", state))
    merged = scratch / "huge.state"
    merge: Command = [UNSPOOL, "state", "merge", *map(saved, range(MERGED)), "-o", merged]
    yield "merge, for each rank", f"{median(seconds, merge) / MERGED * 1000:.0f} ms"
    yield "merge, peak memory", f"{peak_bytes(merge) / MB:.0f} MB"
    yield "merged checkpoint", f"{merged.stat().st_size / 1000:.0f} KB"
    shutil.rmtree(corpus)


def one_rank(setting: Setting) -> Iterator[Result]:
    for job, cost in costs(setting.scratch, min(setting.runs, 3)):
        yield Result(job, "100 TB of zeros", cost)
