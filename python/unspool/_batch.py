"""A batch: the fields that the library fills, and those that follow from them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from unspool import _native
from unspool._errors import ArgumentError, StateError
from unspool._fields import Array, converted

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

_FIELDS = (
    "step",
    "key",
    "next_key",
    "sequence",
    "sequence_count",
    "length",
    "total_length",
    "insertion_index",
    "epoch",
    "tokens",
    "targets",
    "position",
)


class Batch(_native.Batch):
    """One segment in each row, with the fields of the command's jsonl format.

    Arrays are writable views that keep the batch alive, and no later batch overwrites them. A
    field that this kind of batch lacks raises AttributeError.
    """

    __slots__ = ("_named",)
    _named: dict[str, dict[str, Array]]  # only where there is no batch of the library's

    @property
    def reset(self) -> NDArray[np.bool_]:
        """[rows]: the row's first step starts a sequence, or the row is idle."""
        position: Array | None = getattr(self, "position", None)
        return np.less_equal(self.sequence if position is None else position[:, 0], 0)

    @property
    def mask(self) -> NDArray[np.bool_]:
        """[rows, unroll]: the step is not padding."""
        steps = self.tokens if hasattr(self, "tokens") else next(iter(self.sequences.values()))
        return np.less(np.arange(steps.shape[1], dtype=np.int32), self.length[:, None])

    def _starts(self, name: str) -> NDArray[np.bool_]:
        """Where a row, a sequence or a row's padding begins."""
        position: Array | None = getattr(self, "position", None)
        if position is None:
            raise AttributeError(f"only a packed batch has '{name}'")
        starts: NDArray[np.bool_] = position == 0
        starts[:, 1:] |= (position[:, 1:] < 0) & (position[:, :-1] >= 0)
        starts[:, 0] = True
        return starts

    @property
    def seq_idx(self) -> NDArray[np.int32]:
        """[rows, unroll]: numbers the pieces of each row from 0. Padding is a piece of its own."""
        return np.cumsum(self._starts("seq_idx"), axis=1, dtype=np.int32) - np.int32(1)

    @property
    def cu_seqlens(self) -> NDArray[np.int32]:
        """[pieces + 1]: where each piece starts in the flattened batch, and then its size."""
        starts = self._starts("cu_seqlens")
        return np.append(np.flatnonzero(starts), starts.size).astype(np.int32)

    def _arrays(self, kind: str) -> dict[str, Array]:
        if self._layout is None:
            return dict(self._named[kind])
        dtypes = self._layout[kind]
        return {name: self._tensor(kind, name).view(dtype) for name, dtype in dtypes.items()}

    @property
    def sequences(self) -> dict[str, Array]:
        """[rows, unroll, ...] by name."""
        return self._arrays("sequences")

    @property
    def context(self) -> dict[str, Array]:
        """[rows, ...] by name: what was inserted with each row's sequence."""
        return self._arrays("context")

    def state(self, name: str) -> Array:
        """[rows, ...]: what was saved after the batch before, or the initial value on a reset."""
        states = self._arrays("states")
        if name not in states:
            raise ArgumentError(f"no state {name!r} is declared")
        return states[name]

    def save_state(self, name: str, value: ArrayLike) -> None:
        """Copies in the state after this batch. Each state must be saved before the next batch."""
        dtype = self.state(name).dtype
        if self._layout is not None:
            self._save_state(name, converted(name, value, dtype))
        elif self.length.any():
            raise StateError(f"cannot save state {name!r} to a copy of a batch")

    def as_dict(self) -> dict[str, Any]:
        """The fields of the jsonl format that this batch has."""
        return {name: getattr(self, name) for name in _FIELDS if hasattr(self, name)}

    def __reduce__(self) -> tuple[Any, ...]:
        fields = self.as_dict()
        named = {kind: self._arrays(kind) for kind in ("sequences", "context", "states")}
        fields.update((n, a) for n, a in named["sequences"].items() if n in ("tokens", "targets"))
        return assemble, (fields, named)

    def __repr__(self) -> str:
        rows, unroll = self.mask.shape
        return f"<unspool.Batch: step {self.step}, {rows} x {unroll}>"


def assemble(fields: dict[str, Any], named: dict[str, dict[str, Array]]) -> Batch:
    batch = Batch(fields)
    batch._named = named
    return batch
