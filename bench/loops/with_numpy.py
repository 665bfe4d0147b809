"""Batches of lines in vectorised NumPy, a block of text at a time. Other peers build on it."""

import os
from heapq import heapreplace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.loops.harness import Batches, main

ROWS, UNROLL = 32, 64
BLOCK = 512 << 10
Array = NDArray[Any]

# For each length, the bytes of a segment that are not padding.
MASKS = (np.arange(UNROLL) < np.arange(UNROLL + 1)[:, None]).astype(np.uint8) * np.uint8(255)


class Blocks:
    """Item i is the lines that start in the file's block i."""

    def __init__(self, path: str, size: int) -> None:
        self.path, self.size = path, size
        self.count = -(-os.path.getsize(path) // size)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> bytes:
        with open(self.path, "rb") as file:
            if index:
                file.seek(index * self.size - 1)
                file.readline()
            left = (index + 1) * self.size - file.tell()
            return file.read(left - 1) + file.readline() if left > 0 else b""


class Lines(NamedTuple):
    text: bytes  # with UNROLL spare bytes, so that a segment can be read whole
    start: Array
    size: Array


def without_blanks(text: bytes, start: Array, end: Array) -> Lines:
    text += bytes(UNROLL)
    data, keep = np.frombuffer(text, np.uint8), end > start
    for i in np.flatnonzero(keep & (data[start] <= 32) & (data[end - 1] <= 32)).tolist():
        keep[i] = not text[start[i] : end[i]].isspace()
    return Lines(text, start[keep], (end - start)[keep])


def find_lines(text: bytes) -> Lines:
    end = np.append(np.flatnonzero(np.frombuffer(text, np.uint8) == 10), len(text))
    return without_blanks(text, np.append(0, end[:-1] + 1), end)


def segment_counts(lines: Lines) -> Array:
    return (lines.size + (UNROLL - 1)) // UNROLL


def cut(lines: Lines, first: Array, stride: int, steps: int) -> tuple[Array, Array]:
    """`steps` batches of bytes and their lengths. Counting rows across batches, segment k of line
    i goes to row first[i] + k * stride."""
    counts = segment_counts(lines)
    line = np.repeat(np.arange(len(counts)), counts)
    k = np.arange(len(line)) - (np.cumsum(counts) - counts)[line]
    row, done = first[line] + k * stride, k * UNROLL
    start, length = np.zeros(steps * ROWS, np.intp), np.zeros(steps * ROWS, np.int32)
    start[row] = lines.start[line] + done
    length[row] = np.minimum(lines.size[line] - done, UNROLL)
    # An item that is a whole segment makes the gather one copy for each row.
    windows: Array = np.ndarray(len(lines.text) - UNROLL + 1, f"V{UNROLL}", lines.text, 0, (1,))
    tokens = windows[start].view(np.uint8).reshape(-1, UNROLL)
    tokens &= MASKS.take(length, axis=0)
    return tokens.reshape(steps, ROWS, UNROLL), length.reshape(steps, ROWS)


def cut_in_order(text: bytes) -> tuple[Array, Array]:
    """A line's segments go to neighbouring rows, which is no use to a recurrent model."""
    lines = find_lines(text)
    counts = segment_counts(lines)
    tokens, length = cut(lines, np.cumsum(counts) - counts, 1, -(-int(counts.sum()) // ROWS))
    return tokens.astype(np.int32), length


class RowKeeper(NamedTuple):
    """Gives each line to the row that is free first, and holds the batches that are not full."""

    free: tuple[int, ...] = tuple(range(ROWS))  # a heap of step * ROWS + row
    tokens: Array = np.zeros((0, ROWS, UNROLL), np.uint8)
    length: Array = np.zeros((0, ROWS), np.int32)

    def add(self, lines: Lines) -> tuple["RowKeeper", Batches]:
        """The next keeper, and the batches that are now full."""
        free = list(self.free)
        # Each choice depends on the one before, so this alone is a loop in Python.
        first = [heapreplace(free, free[0] + n) for n in (segment_counts(lines) * ROWS).tolist()]
        tokens, length = cut(lines, np.array(first, np.intp), ROWS, max(free) // ROWS)
        tokens[: len(self.tokens)] |= self.tokens
        length[: len(self.length)] += self.length
        full = free[0] // ROWS
        rest = RowKeeper(tuple(f - full * ROWS for f in free), tokens[full:], length[full:])
        return rest, zip(tokens[:full].astype(np.int32), length[:full], strict=True)

    def rest(self) -> Batches:
        return zip(self.tokens.astype(np.int32), self.length, strict=True)


def in_order(path: str) -> Batches:
    blocks = Blocks(path, BLOCK)
    for index in range(len(blocks)):
        yield from zip(*cut_in_order(blocks[index]), strict=True)


def in_rows(path: str) -> Batches:
    blocks, keeper = Blocks(path, BLOCK), RowKeeper()
    for index in range(len(blocks)):
        keeper, batches = keeper.add(find_lines(blocks[index]))
        yield from batches
    yield from keeper.rest()


if __name__ == "__main__":
    main(in_order, in_rows)
