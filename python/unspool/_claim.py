"""Keeps the copies of a pipeline in several processes from giving out the same batches."""

from __future__ import annotations

import os
import sys
from typing import Any


class Claim:
    """The right to read on from one position. Of the processes that share it, one can take it."""

    def __init__(self, descriptor: int | None = None) -> None:
        self._descriptor = -1
        flags = os.EFD_CLOEXEC | os.EFD_NONBLOCK
        self._descriptor = os.eventfd(1, flags) if descriptor is None else descriptor

    def __del__(self, close: Any = os.close) -> None:
        if self._descriptor >= 0:
            close(self._descriptor)

    def take(self) -> bool:
        try:
            os.eventfd_read(self._descriptor)
        except BlockingIOError:
            return False
        return True

    def is_free(self) -> bool:
        import select

        poll = select.poll()
        poll.register(self._descriptor, select.POLLIN)
        return bool(poll.poll(0))

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing import reduction

        return _receive, (reduction.DupFd(self._descriptor),)


def _receive(sent: Any) -> Claim:
    descriptor = sent.detach()
    os.set_inheritable(descriptor, False)
    return Claim(descriptor)


def spawning() -> bool:
    """Whether multiprocessing is pickling the arguments of a new process."""
    context = sys.modules.get("multiprocessing.context")
    return context is not None and context.get_spawning_popen() is not None


def loader_workers() -> int:
    """How many workers the DataLoader has, if this process is one of them; otherwise 0."""
    data = sys.modules.get("torch.utils.data")
    worker = data and data.get_worker_info()
    return int(worker.num_workers) if worker else 0
