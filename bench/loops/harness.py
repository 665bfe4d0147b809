"""The command line that every loop shares."""

import argparse
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

Batches = Iterator[Any]  # of (tokens, length)
CLOCK_EVERY = 256  # batches


def rate(batches: Batches, seconds: float) -> float:
    """Batches a second, until the time or the text runs out. Start-up is not counted."""
    next(batches)
    count, start = 0, time.perf_counter()
    while True:
        before = count
        for _tokens, _length in islice(batches, CLOCK_EVERY):
            count += 1
        elapsed = time.perf_counter() - start
        if elapsed >= seconds or count == before:
            return count / elapsed


def dump(batches: Iterable[Any], path: str) -> None:
    with open(path, "wb") as file:
        for tokens, length in batches:
            for array, shape in (np.asarray(tokens), (32, 64)), (np.asarray(length), (32,)):
                if array.shape != shape or array.dtype != np.int32:
                    raise SystemExit(f"a batch has {array.dtype}{array.shape}, not int32{shape}")
                file.write(array.tobytes())


def main(*loops: Callable[[str], Batches]) -> None:
    named = {loop.__name__: loop for loop in loops}
    parser = argparse.ArgumentParser()
    parser.add_argument("loop", choices=named)
    parser.add_argument("text")
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--seconds", type=float, help="print the batches a second over this long")
    action.add_argument("--dump", metavar="FILE", help="write each batch's tokens and length")
    given = parser.parse_args()
    batches = named[given.loop](given.text)
    if given.dump:
        dump(batches, given.dump)
    else:
        print(rate(batches, given.seconds))
