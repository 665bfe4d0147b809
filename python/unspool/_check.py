"""The preflight for a long job. Its report has the fields of `unspool check --json`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from unspool import _errors, _native, _options
from unspool._options import Path
from unspool._tokenizer import Tokenizer

_Kind: TypeAlias = Literal["record", "damaged", "missing", "unreadable"]
_KINDS: dict[int, _Kind] = {
    _native.USP_ERECORD: "record",
    _native.USP_EDATA: "damaged",
    _native.USP_ENOTFOUND: "missing",
    _native.USP_EIO: "unreadable",
}


@dataclass(frozen=True)
class Problem:
    """A bad record, or a file that cannot be read to its end. `str()` is safe for a terminal."""

    kind: _Kind
    file: str
    line: int | None
    offset: int | None
    cause: str
    replaced: bool
    message: str = field(repr=False)

    def __str__(self) -> str:
        return self.message


class Place(NamedTuple):
    file: str
    line: int | None
    offset: int | None


@dataclass(frozen=True)
class LengthBin:
    """`count` sequences have from `least` to `most` steps."""

    least: int
    most: int
    count: int


class Lengths(NamedTuple):
    shortest: int
    mean: float
    median: int
    p90: int
    p99: int
    longest: int
    longest_at: Place
    bins: tuple[LengthBin, ...]


class Padding(NamedTuple):
    """One unshuffled epoch: its batches, their steps without a token, and the share of those."""

    batches: int
    padding: int
    waste: float


class UnrollCost(NamedTuple):
    padded: Padding
    packed: Padding


@dataclass(frozen=True)
class CheckReport:
    """What check() found. It is true if nothing is bad."""

    files: int
    bytes: int
    bad_files: int
    bad_records: int
    replaced: int
    sequences: int
    tokens: int
    lengths: Lengths | None
    """None if there is no sequence."""
    batch_size: int | None
    unrolls: dict[int, UnrollCost]
    problems: tuple[Problem, ...] = field(repr=False)
    """The first `max_problems`, in the order of the input."""

    @property
    def ok(self) -> bool:
        return not self.bad_files and not self.bad_records

    def __bool__(self) -> bool:
        return self.ok


def _place(file: bytes, line: int, offset: int) -> Place:
    return Place(os.fsdecode(file), None if line < 0 else line, None if offset < 0 else offset)


class _Listener:
    """What the library calls."""

    def __init__(self, most: int, each: Callable[[Problem], object] | None, tokenizer: Any) -> None:
        self.kept: list[Problem] = []
        self._most, self._each = most, each
        self._tokenizer = None if tokenizer is None else Tokenizer(tokenizer)

    def problem(
        self, status: int, place: tuple[bytes, int, int], cause: bytes, text: bytes, replaced: int
    ) -> None:
        reason = _errors._text(cause)
        message = text.removesuffix(cause).decode() + reason
        problem = Problem(_KINDS[status], *_place(*place), reason, bool(replaced), message)
        if len(self.kept) < self._most:
            self.kept.append(problem)
        if self._each:
            self._each(problem)

    def warning(self, message: bytes) -> None:
        _errors.warn([message])


def check(
    files: Path | Iterable[Path],
    *,
    unrolls: Iterable[int] = (),
    reader: str | None = None,
    on_problem: Callable[[Problem], object] | None = None,
    max_problems: int = 1000,
    tokenizer: Any = None,
    **options: Any,
) -> CheckReport:
    """Reads everything as a Pipeline with these options would, and goes on past what is wrong.

    Bad input raises nothing: see the report's `ok` and `problems`.

    unrolls: to measure the padding at, beside `unroll` [1/4, 1/2, 2 and 4 times that]
    reader: "lines", "tfrecord", "fixed:N" or "file", to check such records and not a stream
    on_problem: gets every problem as it is found; an exception from it ends the check
    max_problems: how many the report keeps; all are counted [1000]
    """
    max_problems = _options.whole("max_problems", max_problems)
    listener = _Listener(max_problems, on_problem, tokenizer)
    totals, figures, longest_at, bins, batch_size, costs = _native.check_files(
        _options.path_list(files),
        _options.settings(options, "check"),
        reader,
        np.array([_options.whole("unrolls", unroll, 1) for unroll in unrolls], np.int64),
        0 if on_problem else max(max_problems, 1),
        listener,
        tokenizer is not None,
    )
    lengths = None
    if bins:
        mean, drawn = totals[-1] / totals[-2], tuple(LengthBin(*row) for row in bins)
        lengths = Lengths(figures[0], mean, *figures[1:], _place(*longest_at), drawn)
    return CheckReport(
        *totals,
        lengths,
        batch_size or None,
        {
            unroll: UnrollCost(Padding(*padded), Padding(*packed))
            for unroll, padded, packed in costs
        },
        tuple(listener.kept),
    )
