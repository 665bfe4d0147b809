"""Prints the seconds from the constructor to the end of TEXT, and the batches. With a second
argument it writes the batches there instead."""

import sys
import time

import unspool
from bench.loops.harness import dump


def iterate(path: str) -> None:
    start = time.perf_counter()
    with unspool.Pipeline(path, batch_size=32, unroll=64) as data:
        for batch in data:
            _tokens, _length = batch.tokens, batch.length
        steps = data.step
    print(time.perf_counter() - start, steps)


if __name__ == "__main__":
    if len(sys.argv) == 2:
        iterate(sys.argv[1])
    else:
        data = unspool.Pipeline(sys.argv[1], batch_size=32, unroll=64)
        dump(((batch.tokens, batch.length) for batch in data), sys.argv[2])
