"""Checkpoints as dicts, and joining those of several ranks."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

from unspool import _native
from unspool._errors import DataError, Error
from unspool._options import Path, path_list


def checkpoint_in(state: Mapping[str, Any]) -> bytes:
    checkpoint = state.get("checkpoint") if isinstance(state, Mapping) else None
    if not isinstance(checkpoint, bytes):
        raise DataError("this did not come from Pipeline.state_dict()")
    return checkpoint


def merge_states(states: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Joins the state_dict() of every rank, in any order, into one for any rank of any world.

    Raises MismatchError for a missing rank, or for unequal steps among those not finished.
    """
    states = list(states)
    try:
        checkpoint = _native.merge_checkpoints(tuple(map(checkpoint_in, states)))
    except Error as error:
        error.file = None
        raise
    return {"step": max(state["step"] for state in states), "checkpoint": checkpoint}


def merge_state_files(paths: Iterable[Path], output: Path) -> None:
    """As merge_states(), for the files of Pipeline.save() or the command's --state."""
    _native.merge_files(path_list(paths), os.fsencode(output))
