"""A model's state from batch to batch."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from unspool._batch import Batch
from unspool._errors import ArgumentError, DataError, MismatchError, StateError
from unspool._fields import Array
from unspool._pipeline import Pipeline
from unspool._torch_nest import Route, map_nest, name_of, tensors_in

_KIND, _VERSION = "unspool.Carry", "1"
FORMAT = f"{_KIND} {_VERSION}"


def _with_rows(
    name: str, initial: torch.Tensor, rows: int, axis: int | None
) -> tuple[torch.Tensor, int]:
    """A view of an initial value for all rows, and its batch axis.

    A wrong guess cannot pass for long: put() wants this shape back, so the model's own batch axis
    is one of those of size `rows`, and we guess only when there is no other.
    """
    shape = list(initial.shape)
    if axis is not None:
        if not -len(shape) <= axis < len(shape) or shape[axis] not in (1, rows):
            raise ArgumentError(
                f"the initial {name} has shape {shape}, but its batch_dim {axis} must be of size 1 "
                f"or {rows}, the rows in this rank's batches"
            )
    elif len(shape) < 2 and shape not in ([1], [rows]):
        return initial.expand(rows, *shape), 0
    else:
        axes = [i for i, size in enumerate(shape) if size == rows]
        axes = axes or [i for i, size in enumerate(shape) if size == 1]
        if not axes:
            raise ArgumentError(
                f"the initial {name} has shape {shape}, with no batch axis: one must be of size "
                f"{rows}, the rows in this rank's batches, or of size 1 if they all start alike"
            )
        axis = axes[0]
        # The last axis is more often a width, and [rows, 1, width] may be an LSTM's layers. With
        # one row it makes no difference.
        if rows > 1 and (len(axes) > 1 or axis == len(shape) - 1 or 1 in shape[axis + 1 : -1]):
            raise ArgumentError(
                f"the initial {name} has shape {shape}, which with {rows} rows leaves its batch "
                "axis in doubt; give batch_dim, which is 1 for nn.LSTM and nn.GRU"
            )
    shape[axis] = rows
    return initial.expand(shape), axis


def _upload(array: Array, device: torch.device) -> torch.Tensor:
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        tensor = tensor.pin_memory()  # a copy from pageable memory may wait for the device
    return tensor.to(device, non_blocking=True)


def _is_idle(batch: Batch) -> bool:
    return bool((batch.insertion_index < 0).all())


def _segments(batch: Batch, step: int) -> Array:
    """[rows]: how far into its sequence each row is, at the batch's first step or its last."""
    position: Array | None = getattr(batch, "position", None)
    return batch.sequence if position is None else position[:, step]


class _Saved(NamedTuple):
    """What the last batch left. Rows come first in all of it, whatever the model's layout."""

    tensors: dict[str, torch.Tensor]
    insertion_index: Array
    reached: Array


class _Lent(NamedTuple):
    """What get() gave out: by name, the initial value in its shape, and the batch axis."""

    batch: Batch
    layout: dict[str, tuple[torch.Tensor, int]]


class Carry:
    """Keeps a model's state between batches: call get() and then put() for each one.

    initial: the state as the model takes it, or a function that returns it. It is a tensor, or a
        tuple, list, dict or dataclass of them. The batch axis has the size of a batch on this
        rank, or size 1. It is read at every get(), so a parameter in it is learned.
    batch_dim: the batch axis, where the shapes leave a doubt: one int, or a nest of them.
    """

    def __init__(self, initial: Any, batch_dim: Any = None) -> None:
        self._axes: dict[Route, int] = {}
        map_nest(self._axes.__setitem__, batch_dim)
        if not all(type(axis) is int for axis in self._axes.values()):
            raise TypeError(f"batch_dim takes an int or a nest of them, not {batch_dim!r}")
        containers = torch.nn.ParameterList | torch.nn.ParameterDict
        computed = callable(initial) and not isinstance(initial, containers)
        self._initial: Callable[[], Any] = initial if computed else lambda: initial
        if not computed:
            self._check_initial(initial)
        self.reset()
        self._step: int | None = 0

    @staticmethod
    def _check_initial(initial: Any) -> None:
        tensors = tensors_in(initial)
        if not tensors:
            raise ArgumentError("the initial state has no tensor; give zeros in the state's shape")
        for name, tensor in tensors.items():
            # A view follows its parameter's updates, and anything else would keep its first value.
            if not (tensor if tensor._base is None else tensor._base).is_leaf:
                raise ArgumentError(
                    f"the initial {name} was computed from a parameter, and would not follow it; "
                    "give the parameter itself, or a function that computes the state"
                )

    def reset(self) -> None:
        """Forgets the state: every row of the next batch, at any step, gets the initial one."""
        self._step = None
        self._saved: _Saved | None = None
        self._lent: _Lent | None = None
        self._loaded = False

    def _axis_of(self, path: Route) -> int | None:
        return next((axis for at, axis in self._axes.items() if path[: len(at)] == at), None)

    def _saved_for(self, batch: Batch) -> _Saved | None:
        """What the batch goes on from, once it is known to be the one that comes next."""
        saved, step = self._saved, batch.step
        if _is_idle(batch) or (step == 0 and not self._loaded):
            return None
        if self._loaded and self._step not in (None, step):
            raise MismatchError(
                f"the carry was saved at step {self._step}, but the data is at step {step}; "
                "load both from one checkpoint"
            )
        if self._step not in (None, step):
            raise StateError(
                f"the carry is at step {self._step}, but the batch is of step {step}. It needs "
                "each batch once and in order, and its own state_dict() after a resume; reset() "
                "starts afresh"
            )
        if saved is None:
            return None
        if len(saved.reached) != len(batch.length):
            raise MismatchError(
                f"the carry has {len(saved.reached)} rows and the batch {len(batch.length)}. To "
                "resume on other ranks, merge_checkpoints() and give load_state_dict() the data too"
            )
        follows = _segments(batch, 0) == saved.reached + 1
        if not hasattr(batch, "position"):
            follows &= batch.insertion_index == saved.insertion_index
        strays = np.flatnonzero(~(follows | batch.reset))
        if strays.size:
            raise MismatchError(
                f"row {strays[0]} of step {step} does not go on from the carry's row, which is "
                "from another rank or another stream"
            )
        return saved

    def get(self, batch: Batch) -> Any:
        """New tensors: what was put after the batch before, detached, with the initial state in
        the rows of `batch.reset`. Later resets within a packed row are the model's job."""
        if self._lent is not None and self._lent.batch is not batch:
            raise StateError(f"put() was not called for the batch of step {self._lent.batch.step}")
        saved, initial, reset = self._saved_for(batch), self._initial(), batch.reset
        names = tensors_in(initial).keys()
        if saved is not None and saved.tensors.keys() != names:
            raise MismatchError(
                f"the carry holds {list(saved.tensors)}, but the initial state has {list(names)}"
            )
        layout: dict[str, tuple[torch.Tensor, int]] = {}
        masks: dict[torch.device, torch.Tensor] = {}

        def choose(path: Route, leaf: torch.Tensor) -> torch.Tensor:
            name, device = name_of(path), leaf.device
            start, axis = layout[name] = _with_rows(name, leaf, len(reset), self._axis_of(path))
            if saved is None:
                return start.clone(memory_format=torch.contiguous_format)
            start, kept = start.movedim(axis, 0), saved.tensors[name]
            # A rank with one row may have taken another axis of size 1 for the batch.
            if kept.squeeze().shape != start.squeeze().shape:
                raise MismatchError(
                    f"the carry's {name} has rows of shape {list(kept.shape[1:])}, but those of "
                    f"the initial state are {list(start.shape[1:])}"
                )
            if device not in masks:
                masks[device] = _upload(reset, device)
            # Even when no row resets: DDP wants a gradient for each parameter at each step.
            mask = masks[device].view(-1, *[1] * (start.ndim - 1))
            chosen = torch.where(mask, start, kept.to(device).reshape(start.shape))
            return chosen.movedim(0, axis).contiguous()

        state = map_nest(choose, initial)
        self._lent = _Lent(batch, layout)
        return state

    def put(self, batch: Batch, state: Any) -> None:
        """Keeps a detached copy of the state after this batch, in the form that get() gave."""
        if self._lent is None or self._lent.batch is not batch:
            raise StateError(
                f"put() for the batch of step {batch.step} needs a get() before it, and may be "
                "called only once"
            )
        given, layout = tensors_in(state), self._lent.layout
        if given.keys() != layout.keys():
            raise ArgumentError(f"put() was given {list(given)}, but get() gave {list(layout)}")
        tensors = {}
        for name, (start, axis) in layout.items():
            tensor = given[name]
            if (tensor.shape, tensor.device) != (start.shape, start.device):
                raise ArgumentError(
                    f"put() was given {name} as {list(tensor.shape)} on {tensor.device}, but get() "
                    f"gave {list(start.shape)} on {start.device}; the initial state must have the "
                    "model's own shape and device, and batch_dim can name its batch axis"
                )
            tensors[name] = tensor.detach().movedim(axis, 0).clone()
        self._lent = None
        # An idle batch does not move the data, so the two stay at one step.
        if not _is_idle(batch):
            self._saved = _Saved(tensors, batch.insertion_index.copy(), _segments(batch, -1).copy())
            self._step, self._loaded = batch.step + 1, False

    def state_dict(self) -> dict[str, Any]:
        """A copy on the CPU, which torch.load(weights_only=True) accepts."""
        if self._lent is not None:
            raise StateError(f"put() was not called for the batch of step {self._lent.batch.step}")
        tensors, index, reached = self._saved or ({}, np.empty(0), np.empty(0))
        return {
            "format": FORMAT,
            "step": self._step,
            "tensors": {name: tensor.to("cpu", copy=True) for name, tensor in tensors.items()},
            "insertion_index": index.tolist(),
            "reached": reached.tolist(),
        }

    def load_state_dict(self, state: Mapping[str, Any], data: Pipeline | None = None) -> None:
        """Goes on from a state_dict(). One from another step than the data's is refused, by the
        next get() or, given the pipeline with its own state loaded, at once. The pipeline also
        tells which rows of a merged carry are this rank's. A failure changes nothing."""
        if not is_carry(state):
            raise DataError("this did not come from Carry.state_dict()")
        index = np.array(state["insertion_index"], np.int64)
        rows = slice(None)
        if data is not None:
            if state["step"] not in (None, data.step):
                raise MismatchError(
                    f"the carry was saved at step {state['step']}, but the data is at step "
                    f"{data.step}; load both from one checkpoint, the data first"
                )
            rows = _rows_of(data, index) if index.size else rows
        tensors = {name: tensor[rows].clone() for name, tensor in state["tensors"].items()}
        saved = _Saved(tensors, index[rows], np.array(state["reached"], np.int64)[rows])
        self._saved = saved if index.size else None
        self._step, self._lent, self._loaded = state["step"], None, True


def _rows_of(data: Pipeline, index: Array) -> slice:
    """This rank's part of a saved carry, whose insertion indexes tell each row's shard."""
    if len(index) not in (data.rows, data.batch_size):
        raise MismatchError(
            f"the carry has {len(index)} rows, but this rank has {data.rows} of {data.batch_size}; "
            "to resume on other ranks, merge_checkpoints() first"
        )
    own = slice(data.rank * data.rows, (data.rank + 1) * data.rows)
    merged = len(index) == data.batch_size
    shards = np.arange(data.batch_size) // (data.batch_size // data.shards)
    if ((index >= 0) & (index % data.shards != (shards if merged else shards[own]))).any():
        raise MismatchError(
            "the carry's rows are not in order; merge_checkpoints() takes rank 0, 1, 2 and so on"
            if merged
            else f"the carry is not that of rank {data.rank}"
        )
    return own if merged else slice(None)


def is_carry(value: Any) -> bool:
    """Whether it came from Carry.state_dict(). Raises DataError if a later release made it."""
    kind, _, version = str(value.get("format") if isinstance(value, Mapping) else "").partition(" ")
    if kind == _KIND and version != _VERSION:
        raise DataError(f"carry of version {version}; this unspool reads up to version {_VERSION}")
    return kind == _KIND
