"""Keeps the copies of a pipeline in several processes from giving out the same batches."""

from __future__ import annotations

import os
import sys
from typing import Any


class Claim:
    """The right to read on from one position. Of the processes that share it, one can take it,
    since it is a pipe that holds one byte."""

    _descriptor = -1

    def __init__(self, descriptor: int | None = None) -> None:
        if descriptor is None:
            descriptor, sink = os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK)
            os.write(sink, b".")
            os.close(sink)
        self._descriptor = descriptor

    def __del__(self, close: Any = os.close) -> None:
        if self._descriptor >= 0:
            close(self._descriptor)

    def take(self) -> bool:
        try:
            return bool(os.read(self._descriptor, 1))
        except BlockingIOError:
            return False

    def is_free(self) -> bool:
        import select

        poll = select.poll()
        poll.register(self._descriptor, select.POLLIN)
        return any(events & select.POLLIN for _, events in poll.poll(0))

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
