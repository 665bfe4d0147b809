"""unspool cat: its speed and memory, and what a state of very many files costs."""

import shutil
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.measure import MB, UNSPOOL, Command, alternate, peak_bytes, run, seconds
from bench.results import Result, Setting

TARGET, FILES = 0.3, 100_000


def cat(path: Path, *flags: str | Path) -> Command:
    return [UNSPOOL, "cat", path, "-o", "/dev/null", *flags]


def speed(setting: Setting) -> Iterator[Result]:
    for corpus in (setting.prose, setting.short_lines):
        path, size = corpus.file(), corpus.size() / MB
        ours, theirs = alternate(
            partial(seconds, cat(path)), partial(seconds, ["wc", "-l", path]), setting.runs
        )
        peer, ratio = f"`wc -l`, {size / theirs:,.0f} MB/s", theirs / ours
        yield Result(
            "`cat`", corpus, f"{size / ours:,.0f} MB/s", peer, ratio, f"≥ {TARGET}", ratio >= TARGET
        )


def to_disk(setting: Setting) -> Iterator[Result]:
    """Both sides wait for the disk."""
    state, output = setting.scratch / "cat.state", setting.scratch / "cat.txt"
    path, size = setting.prose.file(), setting.prose.size() / MB

    def afresh(command: Command) -> float:
        state.unlink(missing_ok=True)
        output.unlink(missing_ok=True)
        return seconds(command)

    ours, theirs = alternate(
        partial(afresh, [UNSPOOL, "cat", path, "--state", state, "-o", output]),
        partial(afresh, ["dd", f"if={path}", f"of={output}", "bs=256K", "conv=fdatasync"]),
        min(setting.runs, 3),
    )
    output.unlink()
    peer = f"`dd`, synced, {size / theirs:,.0f} MB/s"
    yield Result("`cat --state -o`", setting.prose, f"{size / ours:,.0f} MB/s", peer, theirs / ours)


def memory(setting: Setting) -> Iterator[Result]:
    small = max(peak_bytes(cat(setting.prose.file())) for _ in range(setting.runs))
    with setting.prose.tenfold("plain") as path:
        large = peak_bytes(cat(path))
    yield Result(
        "peak memory, `cat`, ten times the text",
        setting.prose,
        f"{large / MB:.1f} MB",
        f"the text once, {small / MB:.1f} MB",
        large / small,
        "≤ 1.1",
        large <= 1.1 * small,
    )


def many_files(setting: Setting) -> Iterator[Result]:
    corpus, state = setting.scratch / "many", setting.scratch / "many.state"
    for number in range(FILES):
        path = corpus / f"{number // 1000:03}" / f"part-{number:06}.txt"
        if number % 1000 == 0:
            path.parent.mkdir(parents=True)
        path.write_text(f"line {number}\n")
    command: Command = [UNSPOOL, "cat", corpus, "--state", state]
    first = seconds(command)
    run(command)  # the newest files are looked into once more
    rerun = statistics.median(seconds(command) for _ in range(min(setting.runs, 3)))
    text = f"{FILES:,} files of one line"
    yield Result("`cat --state`, first run", text, f"{first:.2f} s")
    yield Result("`cat --state`, nothing new", text, f"{rerun:.2f} s")
    yield Result("`cat --state`, the state", text, f"{state.stat().st_size / 1000:,.0f} KB")
    shutil.rmtree(corpus)


def rows(setting: Setting) -> Iterator[Result]:
    for part in (speed, to_disk, memory, many_files):
        yield from part(setting)
