from typing import Any

import numpy as np
from numpy.typing import NDArray

from unspool import _batch
from unspool._fields import Array, Layout

VERSION: str
USP_ETIMEOUT: int
USP_ECANCELLED: int
USP_EINVAL: int
USP_ESTATE: int
USP_ENOMEM: int
USP_ENOTFOUND: int
USP_EIO: int
USP_EDATA: int
USP_ERECORD: int
USP_EMISMATCH: int

def option_table() -> list[tuple[str, str | None, str, str]]: ...
def check_files(
    paths: tuple[bytes, ...],
    settings: tuple[bytes, ...],
    reader: str | None,
    unrolls: NDArray[np.int64],
    most_records: int,
    listener: object,
    custom: bool,
    /,
) -> tuple[
    tuple[int, int, int, int, int, int, int],
    tuple[int, int, int, int, int],
    tuple[bytes, int, int],
    list[tuple[int, int, int]],
    int,
    list[tuple[int, tuple[int, int, float], tuple[int, int, float]]],
]: ...
def export_files(
    owner: object,
    warnings: list[bytes],
    paths: tuple[bytes, ...],
    settings: tuple[bytes, ...],
    custom: bool,
    tokens: bool,
    bits: int,
    output: bytes,
    state: bytes,
    steps: int,
    save_every_ms: int,
    /,
) -> None: ...
def merge_checkpoints(parts: tuple[bytes, ...], /) -> bytes: ...
def merge_files(paths: tuple[bytes, ...], output: bytes, /) -> None: ...

class Batch:
    def __new__(cls, fields: dict[str, Any]) -> Any: ...
    @property
    def step(self) -> int: ...
    @property
    def tokens(self) -> Array: ...
    @property
    def targets(self) -> Array: ...
    @property
    def key(self) -> list[str]: ...
    @property
    def next_key(self) -> list[str]: ...
    @property
    def insertion_index(self) -> NDArray[np.int64]: ...
    @property
    def length(self) -> NDArray[np.int32]: ...
    @property
    def epoch(self) -> NDArray[np.int32]: ...
    @property
    def total_length(self) -> NDArray[np.int32]: ...
    @property
    def sequence(self) -> NDArray[np.int32]: ...
    @property
    def sequence_count(self) -> NDArray[np.int32]: ...
    @property
    def position(self) -> NDArray[np.int32]: ...
    @property
    def _layout(self) -> Layout | None: ...
    def _tensor(self, kind: str, name: str, /) -> Array: ...
    def _save_state(self, name: str, value: Array, /) -> None: ...

class Pipeline:
    _begun: bool
    _ended: bool
    _steps_left: int
    @property
    def closed(self) -> bool: ...
    def __next__(self) -> _batch.Batch: ...
    def _open(
        self,
        paths: tuple[bytes, ...],
        settings: tuple[bytes, ...],
        states: tuple[tuple[str, Array], ...],
        batch_class: type[_batch.Batch],
        layout: Layout,
        wide: bool,
        custom: bool,
        /,
    ) -> None: ...
    def _checkpoint(self) -> tuple[int, bytes]: ...
    def _restore(self, checkpoint: bytes, /) -> None: ...
    def _save(self, path: bytes, /) -> None: ...
    def _load(self, path: bytes, /) -> None: ...
    def _progress(self) -> tuple[int, int, int, int, int, int, int, int]: ...
    def _shape(self) -> tuple[int, int, int, int, int, int]: ...
    def _vocabulary(self) -> list[str] | list[bytes] | None: ...
    def _close(self) -> None: ...

class Reader:
    def __init__(
        self,
        paths: tuple[bytes, ...],
        kind: int,
        compression: int,
        max_record: int,
        /,
        *,
        skip_header: int = 0,
        encoding: str | None = None,
        record_bytes: int = 0,
        header_bytes: int = 0,
        footer_bytes: int = 0,
        hop_bytes: int = 0,
    ) -> None: ...
    def read(self, most: int, /) -> list[tuple[str, bytes]]: ...
    def counts(self) -> tuple[int, int]: ...
    def serialize(self) -> bytes: ...
    def restore(self, state: bytes, /) -> None: ...
    def cancel(self) -> None: ...

class Ingest:
    def __init__(
        self,
        paths: tuple[bytes, ...],
        settings: tuple[bytes, ...],
        reader: str | None,
        state_file: bytes | None,
        state: bytes | None,
        follow: bool,
        hold_back: bool,
        reread: bool,
        warnings: list[bytes],
        /,
    ) -> None: ...
    @staticmethod
    def takes(option: str, /) -> bool: ...
    def take(self, most: int, timeout_ms: int, /) -> list[tuple[str, bytes]] | None: ...
    def commit(self) -> None: ...
    def state(self) -> bytes: ...
    def totals(self) -> tuple[int, int, int, int, int, int, int]: ...
    def close(self) -> None: ...

class Saver:
    def __init__(
        self,
        batch_size: int,
        unroll: int,
        capacity: int,
        pack: bool,
        sequences: tuple[tuple[str, Array, Array], ...],
        context: tuple[tuple[str, Array, Array], ...],
        states: tuple[tuple[str, Array, Array], ...],
        batch_class: type[_batch.Batch],
        layout: Layout,
        /,
    ) -> None: ...
    def insert(
        self, key: bytes, arrays: tuple[Array, ...], epoch: int, timeout_ms: int, /
    ) -> bool: ...
    def next(self, timeout_ms: int, /) -> _batch.Batch | None: ...
    def close(self) -> None: ...
    def cancel(self) -> None: ...
