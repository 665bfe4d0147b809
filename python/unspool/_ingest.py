"""Ingestion: records for a job that must lose and repeat none."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from unspool import _errors, _native, _options
from unspool._errors import ArgumentError, Timeout
from unspool._options import Path

_SLICE = 0.05  # seconds between two looks for a signal


class IngestTotals(NamedTuple):
    """The first four count the runs before this one too."""

    records: int
    skipped: int
    replaced: int
    amended: int  # records given again, because they had been half written
    held: int  # files whose end is being held back
    bytes_read: int
    bytes_total: int


class Ingest:
    """The records of some files, with a position in each, as chunks of (key, bytes).

        with unspool.Ingest("logs/", state_file="job.state") as job:
            for chunk in job:
                work_on(chunk)
                job.commit()

    A later run takes up appended data and new files. Nothing is saved except by commit().

    state_file: what commit() writes; it is resumed from if it exists, and locked until close()
    state: instead, what state() gave, or None for a new job
    chunk_size: the most records in a chunk
    follow: wait for more at the end; implies hold_back
    hold_back: leave a last record that may be half written for later
    reread: read a truncated or replaced file from its start, and do not refuse it
    reader: "lines", "tfrecord", "fixed:N" or "file"
    split, field, encoding, delimiter, skip_header, on_error, max_record: as for a Pipeline
    """

    def __init__(
        self,
        files: Path | Iterable[Path],
        *,
        state_file: Path | None = None,
        state: bytes | None = None,
        chunk_size: int = 10_000,
        follow: bool = False,
        hold_back: bool = False,
        reread: bool = False,
        reader: str | None = None,
        **options: Any,
    ) -> None:
        for keyword in options:
            if not _native.Ingest.takes(keyword.replace("_", "-")):
                raise TypeError(f"Ingest() got an unexpected keyword argument {keyword!r}")
        if not isinstance(state, bytes | bytearray | memoryview | None):
            raise TypeError("state takes what state() gave; name a file with state_file")
        self._chunk_size = _options.whole("chunk_size", chunk_size, 1, None)
        self._warnings: list[bytes] = []
        self._postponed: Warning | None = None
        self._job = _native.Ingest(
            _options.path_list(files),
            _options.settings(options, "Ingest"),
            reader,
            None if state_file is None else os.fsencode(state_file),
            None if state is None else bytes(state),
            follow,
            hold_back,
            reread,
            self._warnings,
        )
        try:
            if self._job.totals()[-1] < 0:
                raise ArgumentError("a pipe has no position to keep; use a TextLineReader")
            self._warn()
        except BaseException:
            self.close()
            raise

    def _warn(self) -> None:
        while self._warnings:
            _errors.warn([self._warnings.pop(0)])

    def take(
        self, most: int | None = None, *, timeout: float | None = None
    ) -> list[tuple[str, bytes]]:
        """The records that are there, up to `most` or chunk_size, and to about 16 MB. It waits for
        the first only, and is empty only at the end. A Timeout loses nothing."""
        most = self._chunk_size if most is None else _options.whole("most", most, 1, None)
        deadline = time.monotonic() + (
            math.inf if timeout is None else _options.seconds("timeout", timeout)
        )
        while True:
            postponed, self._postponed = self._postponed, None
            if postponed:
                raise postponed
            left = min(max(deadline - time.monotonic(), 0), _SLICE)
            records = None
            try:
                records = self._job.take(most, math.ceil(left * 1000))
            finally:
                try:
                    self._warn()
                except Warning as warning:  # raising it now would lose the records
                    if not records:
                        raise
                    self._postponed = warning
            if records is not None:
                return records
            if not left:
                raise Timeout("no record came in time")

    def __iter__(self) -> Iterator[list[tuple[str, bytes]]]:
        return iter(self.take, [])

    def commit(self) -> None:
        """Records in state_file, durably, that all the records taken so far are dealt with."""
        self._job.commit()

    def state(self) -> bytes:
        """The state after the records taken so far, to store in your own transaction."""
        return self._job.state()

    @property
    def totals(self) -> IngestTotals:
        return IngestTotals(*self._job.totals())

    def close(self) -> None:
        """Commits nothing. It unlocks the state, and stops any thread that waits in take()."""
        self._job.close()

    def __enter__(self) -> Ingest:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
