"""Writes batches as NumPy arrays, and tokens as one flat file, exactly once."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from unspool import _errors, _native, _options
from unspool._errors import ArgumentError
from unspool._options import Path
from unspool._pipeline import Progress
from unspool._tokenizer import Tokenizer

_ARRANGE_BATCHES = ("batch_size", "unroll", "targets", "pack", "steps")


class Encoded(NamedTuple):
    """What a token file holds, counting what came before a resume."""

    dtype: np.dtype[Any]
    tokens: int
    sequences: int
    skipped: int
    replaced: int


class _Job:
    totals: Progress
    bits: int

    def __init__(self, tokenizer: Any, progress: Callable[[Progress], object] | None) -> None:
        self._tokenizer = None if tokenizer is None else Tokenizer(tokenizer)
        self._progress = progress
        self._warnings: list[bytes] = []

    def _warn(self) -> None:
        warnings, self._warnings[:] = self._warnings[:], []
        _errors.warn(warnings)

    def _report(self, totals: tuple[int, ...], bits: int) -> None:
        self.totals, self.bits = Progress(*totals), bits
        self._warn()
        if self._progress is not None:
            self._progress(self.totals)

    def run(
        self,
        files: Path | Iterable[Path],
        output: Path,
        options: dict[str, Any],
        *,
        state_file: Path | None,
        save_every: float,
        steps: int | None = None,
        bits: int | None = None,
    ) -> None:
        """`bits` is None for arrays of batches."""
        if state_file is not None and not os.fsencode(state_file):
            raise ArgumentError("state_file needs a file")
        try:
            _native.export_files(
                self,
                self._warnings,
                _options.path_list(files),
                _options.settings(options, "export_batches" if bits is None else "encode"),
                self._tokenizer is not None,
                bits is not None,
                bits or 0,
                os.fsencode(output),
                b"" if state_file is None else os.fsencode(state_file),
                -1 if steps is None else steps,
                int(1000 * _options.seconds("save_every", save_every)),
            )
        finally:
            self._warn()


def export_batches(
    files: Path | Iterable[Path],
    output: Path,
    *,
    state_file: Path | None = None,
    steps: int | None = None,
    tokenizer: Any = None,
    save_every: float = 2.0,
    progress: Callable[[Progress], object] | None = None,
    **options: Any,
) -> Progress:
    """Writes the batches of a Pipeline into the directory `output`, one .npy file per field.

    state_file: to resume from and save to; the same call then completes a job that was stopped
    save_every: the seconds between two saves
    progress: called with the totals several times a second; what it raises stops the job

    The other keywords are those of Pipeline.
    """
    job = _Job(tokenizer, progress)
    limit = _options.step_limit(steps)
    job.run(files, output, options, state_file=state_file, save_every=save_every, steps=limit)
    return job.totals


def encode(
    files: Path | Iterable[Path],
    output: Path,
    *,
    dtype: object = None,
    state_file: Path | None = None,
    tokenizer: Any = None,
    save_every: float = 2.0,
    progress: Callable[[Progress], object] | None = None,
    **options: Any,
) -> Encoded:
    """Writes each record's tokens and then the end token to one file: .npy by its name, or raw.

    dtype: uint16 or uint32 [uint16 if the whole vocabulary is known to fit]

    The other keywords are those of export_batches(), less those that arrange batches.
    """
    for keyword in _ARRANGE_BATCHES:
        if keyword in options:
            raise TypeError(f"encode() makes no batches, so it takes no {keyword!r}")
    job = _Job(tokenizer, progress)
    bits = 0 if dtype is None else 8 * _options.dtype_among(dtype, ("uint16", "uint32")).itemsize
    job.run(files, output, options, state_file=state_file, save_every=save_every, bits=bits)
    totals = job.totals
    kind = np.dtype(f"uint{job.bits}")
    return Encoded(kind, totals.tokens, totals.sequences, totals.skipped, totals.replaced)
