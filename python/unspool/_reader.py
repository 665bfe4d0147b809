"""The readers of lines, TFRecord frames, fixed-length records and whole files."""

from __future__ import annotations

import collections
import os
import threading
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

from unspool import _native
from unspool._errors import ArgumentError, ClosedError, DataError, StateError, from_status
from unspool._options import Path, path_list, whole

Record: TypeAlias = "tuple[str, bytes]"
_Self = TypeVar("_Self", bound="_Reader")

# In the order of usp_reader_kind, and of usp_compression after its default.
_LINES, _TFRECORD, _FIXED, _FILE = range(4)
_COMPRESSIONS = ("auto", "none", "gzip", "lz4", "zstd", "zlib")


def _expanded(path: bytes) -> list[bytes]:
    import glob

    if glob.escape(path) == path or os.path.lexists(path):
        return [path]
    if found := glob.glob(path):
        return sorted(found)
    raise from_status(_native.USP_ENOTFOUND, path + b": no file matches this pattern")


def _is_pipe(path: bytes) -> bool:
    return path == b"-" or (os.path.exists(path) and not os.path.isfile(path))


class _PipeReads:
    """Reads on another thread, since no signal can end a read from a silent pipe. The result of a
    read whose caller was interrupted goes to the next caller."""

    def __init__(self, reader: _native.Reader) -> None:
        import queue

        self._reader = reader
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._results: queue.SimpleQueue[list[Record] | Exception] = queue.SimpleQueue()
        self._asked = False
        self.ahead: collections.deque[Record] = collections.deque()

    def _fetch(self) -> None:
        try:
            self._results.put(self._reader.read(4096))
        except Exception as error:
            self._results.put(error)

    def read(self, most: int) -> list[Record]:
        if os.getpid() != self._process:
            raise StateError("a reader cannot be used after a fork; make it in this process")
        with self._lock:
            if not self.ahead:
                if not self._asked:
                    threading.Thread(target=self._fetch, daemon=True).start()
                    self._asked = True
                result = self._results.get()
                self._asked = False
                if isinstance(result, Exception):
                    raise result
                self.ahead.extend(result)
            return [self.ahead.popleft() for _ in range(min(most, len(self.ahead)))]


class _Reader:
    """What the readers share. `files` is a path or glob, or a list of them. After an error, reading
    goes on with the next file. Threads may share a reader, and each record goes to one of them."""

    _reader: _native.Reader | None = None

    def __init__(
        self,
        files: Path | Iterable[Path],
        kind: int,
        compression: str,
        max_record: int,
        encoding: str | None = None,
        **numbers: int,
    ) -> None:
        if compression not in _COMPRESSIONS:
            choices = ", ".join(map(repr, _COMPRESSIONS))
            raise ArgumentError(f"compression takes one of {choices}, not {compression!r}")
        paths = tuple(path for given in path_list(files) for path in _expanded(given))
        number = _COMPRESSIONS.index(compression) + 1
        numbers = {name: whole(name, value) for name, value in numbers.items()}
        most = whole("max_record", max_record)
        self._reader = _native.Reader(paths, kind, number, most, encoding=encoding, **numbers)
        self._pipes = _PipeReads(self._reader) if any(map(_is_pipe, paths)) else None

    def _open(self) -> _native.Reader:
        reader = self._reader
        if reader is None:
            raise ClosedError("the reader is closed")
        return reader

    def read_up_to(self, most: int) -> list[Record]:
        """Up to `most` records of one file. The list is empty only after the last file."""
        most, reader = whole("most", most, 1, None), self._open()
        return (self._pipes or reader).read(most)

    def __iter__(self: _Self) -> _Self:
        return self

    def __next__(self) -> Record:
        for record in self.read_up_to(1):
            return record
        raise StopIteration

    @property
    def num_records_produced(self) -> int:
        return self._open().counts()[0] - (len(self._pipes.ahead) if self._pipes else 0)

    @property
    def num_work_units_completed(self) -> int:
        """The files whose end a read has run into."""
        return self._open().counts()[1]

    def _resumable(self) -> _native.Reader:
        if self._pipes:
            raise ArgumentError("a pipe can be read only once, so its reader has no state")
        return self._open()

    def state_dict(self) -> dict[str, Any]:
        """The position after the last record handed out."""
        return {"reader": self._resumable().serialize()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on from a state_dict(), at any time. After a failure the reader is as it was."""
        saved = state.get("reader") if isinstance(state, Mapping) else None
        if not isinstance(saved, bytes):
            raise DataError(f"this did not come from {type(self).__name__}.state_dict()")
        self._resumable().restore(saved)

    def close(self) -> None:
        """Closes the file, and stops any thread that waits for a record."""
        reader, self._reader, self._pipes = self._reader, None, None
        if reader is not None:
            reader.cancel()

    def __del__(self) -> None:
        self.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class TextLineReader(_Reader):
    """An iterator over the lines of some files, in any codec, as ("path:line", bytes).

    A leading BOM and each line's end are dropped, and nothing is checked.
    """

    def __init__(
        self,
        files: Path | Iterable[Path],
        *,
        skip_header: int = 0,
        max_record: int = 256 << 20,
        encoding: str | None = None,
        compression: str = "auto",
    ) -> None:
        super().__init__(
            files, _LINES, compression, max_record, skip_header=skip_header, encoding=encoding
        )


class TFRecordReader(_Reader):
    """An iterator over the payloads of TFRecord files, in any codec, as ("path:offset", bytes).

    The offset is the frame's, in the decoded file. Both of its checksums are verified.
    """

    def __init__(
        self,
        files: Path | Iterable[Path],
        *,
        max_record: int = 256 << 20,
        compression: str = "auto",
    ) -> None:
        super().__init__(files, _TFRECORD, compression, max_record)


class FixedLengthRecordReader(_Reader):
    """An iterator over records of `record_bytes` bytes, as ("path:index", bytes).

    Record i starts at header_bytes + i * hop_bytes, where a hop of 0 means `record_bytes`. A
    partial last record is a DataError. Files are read as stored unless `compression` is given.
    """

    def __init__(
        self,
        files: Path | Iterable[Path],
        record_bytes: int,
        *,
        header_bytes: int = 0,
        footer_bytes: int = 0,
        hop_bytes: int = 0,
        max_record: int = 256 << 20,
        compression: str = "none",
    ) -> None:
        super().__init__(
            files,
            _FIXED,
            compression,
            max_record,
            record_bytes=record_bytes,
            header_bytes=header_bytes,
            footer_bytes=footer_bytes,
            hop_bytes=hop_bytes,
        )


class WholeFileReader(_Reader):
    """An iterator over files, as ("path", bytes). They are read as stored unless `compression` is
    given."""

    def __init__(
        self,
        files: Path | Iterable[Path],
        *,
        max_record: int = 256 << 20,
        compression: str = "none",
    ) -> None:
        super().__init__(files, _FILE, compression, max_record)
