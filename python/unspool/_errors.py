"""Exceptions and warnings, and how the library's messages become them."""

from __future__ import annotations

import re
import sys
import warnings

from unspool import _native


class Error(Exception):
    """The base of all of unspool's exceptions.

    `file` is the file at fault, and `line` or `offset` the place in it. Each may be None.
    """

    file: str | None = None
    line: int | None = None
    offset: int | None = None


class ArgumentError(Error, ValueError):
    """A wrong option or argument."""


class StateError(Error, RuntimeError):
    """Calls in the wrong order, or from a process that would repeat another's batches."""


class ClosedError(StateError, ValueError):
    """The object was closed or cancelled."""


class Timeout(Error, TimeoutError):
    """The time ran out. Nothing was lost, and the call may be repeated."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """There is no such file, or a pattern matches none."""


class DataError(Error, ValueError):
    """A damaged file or checkpoint."""


class RecordError(DataError):
    """A bad record in a file that is otherwise sound."""


class MismatchError(Error, ValueError):
    """The files or options differ from those of a checkpoint."""


class InputWarning(UserWarning):
    """The input, or the way it is read, is probably not what was meant."""


# So that a traceback gives the name to catch.
for _class in list(globals().values()):
    if isinstance(_class, type) and _class.__module__ == __name__:
        _class.__module__ = "unspool"

_CLASSES: dict[int, type[Error]] = {
    _native.USP_ETIMEOUT: Timeout,
    _native.USP_ECANCELLED: ClosedError,
    _native.USP_EINVAL: ArgumentError,
    _native.USP_ESTATE: StateError,
    _native.USP_ENOTFOUND: MissingFileError,
    _native.USP_EIO: FileError,
    _native.USP_EDATA: DataError,
    _native.USP_ERECORD: RecordError,
    _native.USP_EMISMATCH: MismatchError,
}

_SPELLINGS = (
    (rb" and num_unroll ", b" and unroll "),
    (rb"`unspool state merge`", b"unspool.merge_states()"),
    (rb"so it allows no --state\b", b"so its position cannot be saved"),
    (rb"(?<![^ ])--state\b(?![-.:/])", b"state_file"),
    (rb"(?<![^ ])-o(?= )", b"output"),
)


def _text(message: bytes) -> str:
    """The message, with the command's flags and C's names spelled as keywords."""
    names = "|".join([*(row[0] for row in _native.option_table()), "hold-back", "reader", "reread"])
    for theirs, ours in _SPELLINGS:
        message = re.sub(theirs, ours, message)
    return re.sub(
        rf"(?<![^ (])--({names})(?![\w-]|\.\w)",
        lambda flag: flag[1].replace("-", "_"),
        message.decode(errors="replace"),
    )


def from_status(status: int, message: bytes) -> Exception:
    if status == _native.USP_ENOMEM:
        return MemoryError(_text(message))
    error = _CLASSES[status](_text(message))
    text = message.decode(errors="replace")
    # A path may hold ": " itself, so a line number is the surer end of it.
    numbered = re.match(r"(.+?):(?P<line>\d+): ", text) if status == _native.USP_ERECORD else None
    place = numbered or re.match(r"(.+?)(?::(?P<line>\d+)|(?:@|: byte )(?P<offset>\d+))?: ", text)
    if place and isinstance(error, FileError | DataError | MismatchError):
        error.file = place[1]
        for name, number in place.groupdict().items():
            setattr(error, name, number and int(number))
    return error


def warn(messages: list[bytes]) -> None:
    """Issues warnings against the first caller outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == "unspool":
        level, frame = level + 1, frame.f_back
    for message in messages:
        warnings.warn(_text(message), InputWarning, stacklevel=level)
