"""The StateSaver, for sequences that the user makes."""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from unspool import _native
from unspool._batch import Batch
from unspool._errors import ArgumentError, Timeout
from unspool._fields import Array, Layout, converted, stored
from unspool._options import seconds, whole

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

_SLICE_MS = 50


class Field(NamedTuple):
    """One step of a sequence, or one row's context."""

    dtype: DTypeLike
    shape: tuple[int, ...] = ()
    pad: Any = None
    """The one value that a sequence is padded with; None for zero."""


class _SaverBatch(Batch):
    """Gives `tokens` and `targets`, if there are such sequences, their declared dtypes."""

    __slots__ = ()

    @property
    def tokens(self) -> Array:
        return super().tokens.view(self.sequences["tokens"].dtype)

    @property
    def targets(self) -> Array:
        return super().targets.view(self.sequences["targets"].dtype)


def _declared(name: str, field: Field) -> tuple[str, Array, Array]:
    if not isinstance(field, Field):
        raise TypeError(f"'{name}' must be declared with an unspool.Field, not {field!r}")
    dtype = np.dtype(field.dtype)
    example = np.zeros(field.shape, dtype)
    if field.pad is not None and np.ndim(field.pad):
        raise ArgumentError(f"'{name}' is padded with one value, not an array")
    fill = stored(name, np.zeros(max(example.size, 1), dtype))
    if field.pad is not None:
        fill[:] = converted(name, field.pad, dtype)
    return name, stored(name, example), fill


def _waits(timeout: float | None) -> Iterator[int]:
    """Milliseconds to wait, one after another. Only the main thread must come up for signals."""
    longest = _SLICE_MS if threading.current_thread() is threading.main_thread() else 1 << 30
    end = math.inf if timeout is None else time.monotonic() + seconds("timeout", timeout)
    while (left := (end - time.monotonic()) * 1000) > longest:
        yield longest
    yield max(math.ceil(left), 0)


class StateSaver:
    """Takes whole sequences, and gives batches of `batch_size` rows by `unroll` steps.

    `sequences` and `context` declare each name with a Field; `states` gives one row's initial
    value. While `capacity` sequences wait for a row, insert() waits; 0 is no limit. Any thread may
    call any method. Leaving a `with` block cancels the saver.
    """

    def __init__(
        self,
        *,
        batch_size: int,
        unroll: int,
        sequences: Mapping[str, Field],
        context: Mapping[str, Field] | None = None,
        states: Mapping[str, ArrayLike] | None = None,
        capacity: int = 0,
        pack: bool = False,
    ) -> None:
        self.batch_size, self.unroll = (
            whole("batch_size", batch_size, 1),
            whole("unroll", unroll, 1),
        )
        capacity, context = whole("capacity", capacity), context or {}
        initial = {name: np.array(value) for name, value in (states or {}).items()}
        fields = (
            tuple(_declared(*item) for item in sequences.items()),
            tuple(_declared(*item) for item in context.items()),
            tuple((name, stored(name, x), stored(name, x)) for name, x in initial.items()),
        )
        self._layout: Layout = {
            "sequences": {name: np.dtype(field.dtype) for name, field in sequences.items()},
            "context": {name: np.dtype(field.dtype) for name, field in context.items()},
            "states": {name: value.dtype for name, value in initial.items()},
        }
        self._saver = _native.Saver(
            batch_size, unroll, capacity, pack, *fields, _SaverBatch, self._layout
        )

    def _arrays(self, kind: str, given: Mapping[str, ArrayLike]) -> list[Array]:
        dtypes = self._layout[kind]
        if not isinstance(given, Mapping):
            raise TypeError(f"{kind} takes a dict of {list(dtypes)}, not {type(given).__name__}")
        if set(given) != set(dtypes):
            raise ArgumentError(f"{kind} must have the names {list(dtypes)}, not {list(given)}")
        return [converted(name, given[name], dtype) for name, dtype in dtypes.items()]

    def insert(
        self,
        key: str,
        sequences: Mapping[str, ArrayLike],
        context: Mapping[str, ArrayLike] | None = None,
        *,
        epoch: int = 0,
        timeout: float | None = None,
    ) -> None:
        """Copies in one sequence of any length: [steps, ...] for each declared name."""
        arrays = (*self._arrays("sequences", sequences), *self._arrays("context", context or {}))
        epoch = whole("epoch", epoch, bits=32)
        for wait in _waits(timeout):
            if self._saver.insert(os.fsencode(key), arrays, epoch, wait):
                return
        raise Timeout("timed out waiting for room in the saver")

    def next_batch(self, timeout: float | None = None) -> Batch | None:
        """Waits until every row can be filled or the saver is closed. None after the last batch."""
        for wait in _waits(timeout):
            try:
                batch = self._saver.next(wait)
            except StopIteration:
                return None
            if batch is not None:
                return batch
        raise Timeout("timed out waiting for sequences")

    def __iter__(self) -> StateSaver:
        return self

    def __next__(self) -> Batch:
        batch = self.next_batch()
        if batch is None:
            raise StopIteration
        return batch

    def close(self) -> None:
        """Ends the input. All that was inserted is still delivered."""
        self._saver.close()

    def cancel(self) -> None:
        """Makes every waiting and later call raise ClosedError, which never looks like the end."""
        self._saver.cancel()

    def __enter__(self) -> StateSaver:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()
