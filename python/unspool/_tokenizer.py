"""Calls the user's tokenizer for the library."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from unspool._errors import ArgumentError, Error
from unspool._fields import Array

# No text causes these, so on_error="skip" must not make them a reason to leave one out.
_NOT_THE_TEXT = (Error, ImportError, MemoryError, NameError, OSError)
_MOST_CAUSES = 256
_WANTED = "the tokenizer must return a list of int32 ids for each text"


def _unpadded(ids: Any, mask: Any) -> Any:
    """Padding would make a text's ids depend on the texts beside it."""
    return ids if mask is None or 0 not in mask else list(itertools.compress(ids, mask))


def _rows(result: Any) -> list[Any]:
    """Lists of ids, also from the results of Hugging Face's transformers and tokenizers."""
    if isinstance(result, Mapping):
        masks = result.get("attention_mask", itertools.repeat(None))
        return list(map(_unpadded, result["input_ids"], masks))
    return [
        _unpadded(row.ids, getattr(row, "attention_mask", None)) if hasattr(row, "ids") else row
        for row in result
    ]


def _flattened(result: Any, count: int) -> tuple[Array, Array]:
    import array

    ids = array.array("i")  # which, unlike NumPy, refuses floats and what does not fit
    try:
        rows = _rows(result)
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        for row in rows:
            ids.fromlist(row.tolist() if hasattr(row, "tolist") else list(row))
    except (TypeError, KeyError, OverflowError) as error:
        raise ArgumentError(f"{_WANTED}: {error}") from error
    if len(rows) != count or lengths.sum() != len(ids):
        raise ArgumentError(f"{_WANTED}, but it gave {len(rows)} lists for {count} texts")
    return np.frombuffer(ids, np.int32), lengths


class Tokenizer:
    def __init__(self, given: Any) -> None:
        if not callable(given) and hasattr(given, "compile"):  # tokenizers, from 1.0
            given = given.compile()
        self._call: Callable[[list[str]], Any] = (
            given if callable(given) else getattr(given, "encode_batch", given)
        )
        if not callable(self._call):
            raise TypeError(f"tokenizer takes a callable from texts to lists of ids, not {given!r}")
        self._causes: dict[str, Exception] = {}

    def _attempt(self, texts: list[str]) -> Any:
        try:
            result = self._call(list(texts))
        except StopIteration as error:  # which would end the caller's loop in silence
            raise RuntimeError("it raised StopIteration") from error
        return list(result) if hasattr(result, "__next__") else result

    def _fails_again(self, texts: list[str], error: Exception) -> bool:
        """If not, the exception was not the texts': a signal handler's, for one."""
        try:
            self._attempt(texts)
        except type(error):
            return True
        return False

    def __call__(self, texts: list[str]) -> tuple[Array, Array] | bytes:
        """All ids and how many each text has, or why the texts are refused."""
        count = len(texts)
        try:
            result = self._attempt(texts)
        except _NOT_THE_TEXT:
            raise
        except Exception as error:
            if not self._fails_again(texts, error):
                raise
            reason = " ".join(f"{type(error).__name__}: {error}".split())
            reason = reason.encode(errors="replace")[:200].decode(errors="ignore")
            if count == 1 and len(self._causes) < _MOST_CAUSES:
                self._causes.setdefault(reason, error)
            return reason.encode()
        return _flattened(result, count)

    def cause_of(self, message: str) -> Exception | None:
        """The exception behind a bad record, whose turn may come long after it was raised."""
        return next((error for text, error in self._causes.items() if f"{text};" in message), None)
