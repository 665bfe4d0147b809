"""Ranks that take their batches, and end, together."""

from __future__ import annotations

from collections.abc import Iterator

import torch
import torch.distributed as dist

from unspool._batch import Batch, assemble
from unspool._errors import ArgumentError, MismatchError, StateError
from unspool._pipeline import Pipeline


def _device_for(group: dist.ProcessGroup | None) -> torch.device:
    """The CPU if the group has a backend for it, since reading from a GPU waits for its work."""
    kinds = [pair.split(":")[0] for pair in dist.get_backend_config(group).split(",")]
    if "cpu" in kinds:
        return torch.device("cpu")
    return torch.device(kinds[0], getattr(torch, kinds[0]).current_device())


def _idle_batch(data: Pipeline, step: int) -> Batch:
    idle = data.idle_batch()
    return assemble({**idle.as_dict(), "step": step}, idle._named)


def lockstep(data: Pipeline, group: dist.ProcessGroup | None = None) -> Iterator[Batch]:
    """The pipeline's batches, then idle ones until every rank of the group has run out.

    `batch.step` is the same on all ranks. If one cannot read its next batch, all raise: that one
    its own error, and the others StateError. Without a process group this only yields the batches.
    """
    if not isinstance(data, Pipeline):
        raise TypeError(f"lockstep() takes a Pipeline, not {type(data).__name__}")
    if not (dist.is_available() and dist.is_initialized()) or dist.get_world_size(group) == 1:
        return iter(data)
    if dist.get_rank(group) < 0:
        raise ArgumentError("this rank is not in the group")
    return _lockstep(data, group)


def _lockstep(data: Pipeline, group: dist.ProcessGroup | None) -> Iterator[Batch]:
    device, rank, nobody = _device_for(group), dist.get_rank(), -(1 << 62)
    while True:
        batch, error, step = None, None, 0
        try:
            batch = next(data, None)
            step = data.step if batch is None else batch.step
        except Exception as caught:
            error = caught
        # One maximum gives a rank that failed, the highest step, and the lowest with a batch.
        mine = [nobody if error is None else rank, step, nobody if batch is None else -step]
        votes = torch.tensor(mine, device=device)
        dist.all_reduce(votes, dist.ReduceOp.MAX, group)
        failed, highest, lowest = votes.tolist()
        if failed != nobody:
            reason = [f"{type(error).__name__}: {error}"]
            dist.broadcast_object_list(reason, failed, group, device)
            raise error or StateError(f"rank {failed} could not read its batch: {reason[0]}")
        if lowest == nobody:
            return
        if -lowest != highest:
            raise MismatchError(
                f"one rank is at step {-lowest} and another at step {highest}; resume them all "
                "from checkpoints of one step"
            )
        yield _idle_batch(data, highest) if batch is None else batch
