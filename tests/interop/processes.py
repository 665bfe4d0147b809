"""Runs a launcher so that nothing it starts outlives the test."""

import contextlib
import os
import signal
import subprocess
import tempfile
from pathlib import Path


def family(pid):
    """The process and its descendants. torchrun's ranks are each in a session of their own."""
    found = [pid]
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += [each for child in children.read_text().split() for each in family(int(child))]
    return found


class Process(subprocess.Popen):
    def __init__(self, *command, **environment):
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"} | environment
        super().__init__(command, env=environment, stdout=self._log, stderr=self._log)

    def output(self):
        self._log.seek(0)
        return self._log.read()

    def kill_family(self):
        for pid in family(self.pid) if self.poll() is None else []:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def __exit__(self, *exception):
        self.kill_family()
        self.wait()
        self._log.close()


def run(*command, **environment):
    with Process(*command, **environment) as process:
        assert process.wait() == 0, process.output()
        return process.output()
