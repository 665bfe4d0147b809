"""Streams large text files into [batch, unroll] batches for recurrent models.

data = unspool.Pipeline("corpus/*.txt.gz", batch_size=32, unroll=128, targets=True)
for batch in data:
    ...

`unspool.torch` carries a model's state between batches. Only importing it imports PyTorch.
"""

from typing import TYPE_CHECKING

from unspool._batch import Batch
from unspool._check import CheckReport, Problem, check
from unspool._errors import (
    ArgumentError,
    ClosedError,
    DataError,
    Error,
    FileError,
    InputWarning,
    MismatchError,
    MissingFileError,
    RecordError,
    StateError,
    Timeout,
)
from unspool._export import Encoded, encode, export_batches
from unspool._ingest import Ingest, IngestTotals
from unspool._native import VERSION as __version__
from unspool._pipeline import Pipeline, Progress
from unspool._reader import FixedLengthRecordReader, TextLineReader, TFRecordReader, WholeFileReader
from unspool._saver import Field, StateSaver
from unspool._states import merge_state_files, merge_states

__all__ = [
    "ArgumentError",
    "Batch",
    "CheckReport",
    "ClosedError",
    "DataError",
    "Encoded",
    "Error",
    "Field",
    "FileError",
    "FixedLengthRecordReader",
    "Ingest",
    "IngestTotals",
    "InputWarning",
    "MismatchError",
    "MissingFileError",
    "Pipeline",
    "Problem",
    "Progress",
    "RecordError",
    "StateError",
    "StateSaver",
    "TFRecordReader",
    "TextLineReader",
    "Timeout",
    "WholeFileReader",
    "__version__",
    "check",
    "encode",
    "export_batches",
    "merge_state_files",
    "merge_states",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name != "torch":
            raise AttributeError(f"module 'unspool' has no attribute {name!r}")
        import importlib

        return importlib.import_module("unspool.torch")
