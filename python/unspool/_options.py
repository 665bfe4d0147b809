"""Checks arguments, and turns keywords into the text that the library's table of options parses."""

from __future__ import annotations

import contextlib
import operator
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from unspool import _native
from unspool._errors import ArgumentError

Path: TypeAlias = "str | bytes | os.PathLike[str] | os.PathLike[bytes]"

TABLE = {row[0].replace("-", "_"): row for row in _native.option_table()}


def path_list(files: Path | Iterable[Path]) -> tuple[bytes, ...]:
    if isinstance(files, str | bytes | os.PathLike):
        return (os.fsencode(files),)
    if isinstance(files, set | frozenset):
        raise TypeError("the order of the files decides the batches, so they cannot be a set")
    return tuple(os.fsencode(file) for file in files)


def _text(keyword: str, value: Any) -> bytes:
    argument = TABLE[keyword][1]
    if argument is None:
        if value not in (True, False):
            raise TypeError(f"{keyword} takes True or False, not {value!r}")
        return b"true" if value else b"false"
    if isinstance(value, str | bytes | os.PathLike):
        text = os.fsencode(value)
        return b"\\x%02x" % text[0] if argument == "C" and len(text) == 1 else text
    if isinstance(value, bool) or not hasattr(value, "__index__") or argument in ("C", "FILE"):
        kinds = {"C": "a str", "FILE": "a path"}.get(argument, "an int or a str")
        raise TypeError(f"{keyword} takes {kinds}, not {value!r}")
    return b"%d" % operator.index(value)


def whole(name: str, value: Any, least: int = 0, bits: int | None = 64) -> int:
    """An int that the library can be given in so many bits. With None, more counts as the most."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} takes an int, not {value!r}")
    number = operator.index(value)
    if number < least:
        raise ArgumentError(f"{name} takes a whole number, {least} or more, not {number}")
    if bits and number >> bits - 1 > 0:
        raise ArgumentError(f"{name} is too large: {number}")
    return min(number, sys.maxsize)


def step_limit(steps: Any) -> int | None:
    return None if steps is None else whole("steps", steps)


def seconds(name: str, value: Any) -> float:
    """A time from 0, of which any past 30,000 years counts as that."""
    if not hasattr(value, "__float__"):
        raise TypeError(f"{name} takes seconds, not {value!r}")
    if not value >= 0:
        raise ArgumentError(f"{name} takes seconds, 0 or more, not {value}")
    return float(min(value, 1e12))


def dtype_among(dtype: Any, allowed: tuple[str, ...]) -> np.dtype[Any]:
    """Takes any of NumPy's spellings, and PyTorch's and JAX's dtypes."""
    for spelling in (dtype, str(dtype).removeprefix("torch.")):
        with contextlib.suppress(TypeError, ValueError, SyntaxError):
            if (known := np.dtype(spelling)).isnative and known.name in allowed:
                return np.dtype(known.name)
    raise ArgumentError(f"dtype takes {' or '.join(allowed)} for these tokens, not {dtype!r}")


def settings(options: Mapping[str, Any], caller: str = "Pipeline") -> tuple[bytes, ...]:
    """Name, value, name, value... None leaves an option at its default."""
    result: list[bytes] = []
    for keyword, value in options.items():
        if keyword not in TABLE:
            import difflib

            close = difflib.get_close_matches(keyword, [*TABLE, "steps", "dtype", "tokenizer"], n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            if keyword in ("state", "resume_from") and caller == "Pipeline":
                hint = "; call load() and save()"
            elif keyword == "state" and caller != "check":
                hint = "; did you mean 'state_file'?"
            raise TypeError(f"{caller}() got an unexpected keyword argument {keyword!r}{hint}")
        if value is not None:
            result += TABLE[keyword][0].encode(), _text(keyword, value)
    return tuple(result)


def describe() -> str:
    """One line for each keyword, for the docstring."""
    return "".join(
        f"    {keyword}{f' ({argument})' if argument else ''}: {purpose.replace('--', '')}"
        f"{f' [{initial}]' if initial else ''}\n"
        for keyword, (_, argument, initial, purpose) in TABLE.items()
    )
