"""The graph executor: a cell of plain ops in a loop, long loops, and the cost of an op."""

import os
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench.measure import BUILD, MALLOC, MB, Command, run
from bench.results import Result, Setting
from bench.training import THREADS, read

CELL_TARGET, MOST_NANOSECONDS, MOST_GROWTH = 2, 1000, 12
TEXT = "made-up sequences"
PEERS = {
    "eager PyTorch": ("UNSPOOL_TORCH_PYTHON", "cell_torch.py"),
    "TensorFlow 1.14": ("UNSPOOL_TENSORFLOW1_PYTHON", "cell_tensorflow.py"),
}


class Cell(NamedTuple):
    hidden: int
    rows: int
    unroll: int
    steps: int

    def ours(self) -> Command:
        return [BUILD / "examples/custom_cell", *map(str, self)]

    def peers(self) -> Iterator[tuple[str, Command]]:
        for name, (variable, script) in PEERS.items():
            if python := os.environ.get(variable):
                settings = ["env", *MALLOC, f"OMP_NUM_THREADS={THREADS}"]
                path = Path(__file__).parent / "loops" / script
                yield name, [*settings, python, "-I", path, *map(str, self)]


def cells(setting: Setting) -> Iterator[Result]:
    """The verdict is against the faster peer, and needs both."""
    for cell in (Cell(64, 32, 64, 100), Cell(128, 32, 64, 60), Cell(256, 32, 64, 30)):
        commands = {"": cell.ours(), **dict(cell.peers())}
        rounds = [[read(each).speed for each in commands.values()] for _ in range(setting.runs)]
        speeds = {name: statistics.median(r[i] for r in rounds) for i, name in enumerate(commands)}
        ours = speeds.pop("")
        ratio = ours / max(speeds.values()) if speeds else None
        yield Result(
            f"hand-written LSTM, {cell.hidden} units",
            TEXT,
            f"{ours:,.0f} tokens/s",
            "; ".join(f"{name}, {speeds[name]:,.0f}" for name in speeds) or "both are missing",
            ratio,
            f"≥ {CELL_TARGET}",
            ratio >= CELL_TARGET if ratio and len(speeds) == len(PEERS) else None,
        )


def long_loops(setting: Setting) -> Iterator[Result]:
    sizes = Cell(32, 4, 1_000, 20), Cell(32, 4, 10_000, 2)
    rounds = [[read(cell.ours()) for cell in sizes] for _ in range(setting.runs)]
    times, peaks = [], []
    for cell, readings in zip(sizes, zip(*rounds, strict=True), strict=True):
        times.append(1000 * cell.rows * cell.unroll / statistics.median(r.speed for r in readings))
        peaks.append(statistics.median(r.peak for r in readings) / MB)
    for what, (short, long), unit in (("a run", times, "ms"), ("peak memory", peaks, "MB")):
        yield Result(
            f"{what}, loop of 10,000 steps with gradients",
            TEXT,
            f"{long:,.0f} {unit}",
            f"1,000 steps, {short:,.0f} {unit}",
            long / short,
            f"≤ {MOST_GROWTH}",
            long <= MOST_GROWTH * short,
        )


def small_graph(setting: Setting) -> Iterator[Result]:
    program = [BUILD / "bench/small_graph"]
    cost = statistics.median(float(run(program).stdout) for _ in range(setting.runs))
    yield Result(
        "a run of 16 small ops, for each",
        "",
        f"{cost:.0f} ns",
        floor=f"< {MOST_NANOSECONDS:,} ns",
        met=cost < MOST_NANOSECONDS,
    )
