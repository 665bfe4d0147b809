"""bench/distributions.c's jobs with torch.distributions: [FAMILY...]."""

import itertools
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import torch

ELEMENTS, THREADS, WARM_UP_SECONDS, RUNS = 1_000_000, 2, 0.1, 7

# The ranges of x, and then of the parameters.
CASES: dict[str, list[tuple[float, float]]] = {
    "Normal": [(-4, 4), (-1, 2), (0.5, 2)],
    "StudentT": [(-4, 4), (1, 10), (-1, 2), (0.5, 2)],
    "Gamma": [(0.01, 8), (0.2, 5), (0.5, 2)],
    "Beta": [(0.01, 0.99), (0.2, 5), (0.2, 7)],
}


def median_time(job: Callable[[], object]) -> float:
    end = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < end:
        job()
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        job()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    jobs = itertools.product(sys.argv[1:] or CASES, ("float32", "float64"), ("tensor", "scalar"))
    for family, name, kind in jobs:
        dtype = getattr(torch, name)
        x, *params = (torch.empty(ELEMENTS, dtype=dtype).uniform_(*each) for each in CASES[family])
        if kind == "scalar":
            params = [torch.tensor(sum(each) / 2, dtype=dtype) for each in CASES[family][1:]]
        law = getattr(torch.distributions, family)(*params, validate_args=False)
        sizes = (ELEMENTS,) if kind == "scalar" else ()
        print(family, "log_prob", name, kind, median_time(partial(law.log_prob, x)))
        print(family, "sample", name, kind, median_time(partial(law.sample, sizes)))


if __name__ == "__main__":
    main()
