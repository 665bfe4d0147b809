"""log_prob and sample on a million elements, beside torch.distributions."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from bench.measure import BUILD, MALLOC, Command, run
from bench.results import Result, Setting
from bench.training import THREADS, torch_python

TARGET = 1
PARAMETERS = {"tensor": "a million parameters", "scalar": "scalar parameters"}

Times = dict[tuple[str, ...], float]


def read(command: Command) -> Times:
    """Milliseconds by family, method, dtype and kind of parameters."""
    lines = [line.split() for line in run(command).stdout.decode().splitlines()]
    return {tuple(words[:-1]): float(words[-1]) for words in lines}


def distributions(setting: Setting) -> Iterator[Result]:
    commands: list[Command] = [[BUILD / "bench/distributions"]]
    if python := torch_python():
        script = Path(__file__).parent / "loops/distributions_torch.py"
        commands.append(["env", *MALLOC, f"OMP_NUM_THREADS={THREADS}", python, "-I", script])
    rounds = [[read(command) for command in commands] for _ in range(setting.runs)]
    sides = list(zip(*rounds, strict=True))
    for job in sorted(rounds[0][0], key=lambda job: job[1]):
        family, method, dtype, kind = job
        ours, *peer = (statistics.median(times[job] for times in side) for side in sides)
        yield Result(
            f"{family} `{method}`, {dtype}",
            PARAMETERS[kind],
            f"{ours:.2f} ms",
            f"PyTorch, {peer[0]:.2f} ms" if peer else "PyTorch is missing",
            peer[0] / ours if peer else None,
            f"≥ {TARGET}",
            peer[0] >= TARGET * ours if peer else None,
        )
