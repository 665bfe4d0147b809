"""Runs programs, and takes their time and memory."""

import os
import shlex
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

BUILD = Path(__file__).parents[1] / "build"
UNSPOOL = BUILD / "unspool"
MB = 1_000_000

# Without these, a peer's large temporaries are mapped and faulted in again at every step.
MALLOC = (
    "MALLOC_MMAP_THRESHOLD_=1073741824",
    "MALLOC_TRIM_THRESHOLD_=4294967296",
    "MALLOC_TOP_PAD_=67108864",
)

Command = Sequence[str | Path]


class BenchError(Exception):
    pass


def run(command: Command) -> "subprocess.CompletedProcess[bytes]":
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if result.returncode:
        said = result.stderr.decode(errors="replace")
        raise BenchError(f"{shlex.join(map(str, command))}: status {result.returncode}\n{said}")
    return result


def batch(path: Path, *flags: str | Path) -> Command:
    return [UNSPOOL, "batch", path, "--format", "null", *flags]


def seconds(command: Command) -> float:
    """The wall time of the whole process."""
    start = time.perf_counter()
    run(command)
    return time.perf_counter() - start


def alternate(
    ours: Callable[[], float], peer: Callable[[], float], runs: int, warm: bool = False
) -> tuple[float, float]:
    """Medians of runs in turn, so that drift hits both. A first pair warms the cache, unless it
    is warm already."""
    pairs = [(ours(), peer()) for _ in range(runs if warm else runs + 1)][-runs:]
    return statistics.median(a for a, _ in pairs), statistics.median(b for _, b in pairs)


def run_with_peak(command: Command) -> tuple[bytes, int]:
    """All that it printed, and its peak memory in bytes. A child's peak starts at its parent's
    size, so a small program is the parent."""
    result = run(["/usr/bin/time", "-f", "%M", *command])
    return result.stdout + result.stderr, int(result.stderr.split()[-1]) * 1024


def peak_bytes(command: Command) -> int:
    return run_with_peak(command)[1]


def hardware() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    flags = cpu.get("flags", "").split()
    vectors = "AVX-512" if "avx512bw" in flags else "AVX2" if "avx2" in flags else "no AVX2"
    return (
        f"{cpu.get('model name', os.uname().machine)} with {vectors}, "
        f"{len(os.sched_getaffinity(0))} cores, {memory / 2**30:.0f} GiB"
    )
