"""Turns keywords into the text that the library's table of options parses."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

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


def step_limit(steps: Any) -> int | None:
    if steps is None:
        return None
    if isinstance(steps, bool) or not hasattr(steps, "__index__"):
        raise TypeError(f"steps takes an int, not {steps!r}")
    if not 0 <= steps < 1 << 63:
        raise ArgumentError(f"steps takes a whole number from 0 to {(1 << 63) - 1}, not {steps}")
    return operator.index(steps)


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
