"""What the tests of this folder share. Each has a small size, and a full one for ./dev torture."""

import os
import re
import resource
import shutil
import struct
import subprocess
from pathlib import Path

from harness import PATIENCE, PROGRAM, run
from models import load

FULL = os.environ.get("UNSPOOL_TORTURE") == "1"
FIGURES = []
MIB = 1 << 20
MODEL = "--model-dir w/m --hidden 4 --embed 2 --batch-size 2 --unroll 8"


def note(line):
    """For the summary of a full run."""
    if FULL:
        FIGURES.append(line)


def snapshot(folder="w"):
    """Every file's bytes, but for the events, whose names and contents hold the time."""
    return {
        os.path.join(parent, name): Path(parent, name).read_bytes()
        for parent, _, names in os.walk(folder)
        for name in sorted(names)
        if not name.startswith("events.")
    }


def put_back(files, folder="w"):
    shutil.rmtree(folder, ignore_errors=True)
    os.mkdir(folder)
    for path, data in files.items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        Path(path).write_bytes(data)


def results(files):
    """Without the states, which may say the same in other bytes."""
    return {path: data for path, data in files.items() if path not in ("w/state", "w/m/checkpoint")}


def saved_progress():
    """The steps or records in the job's checkpoint, which must be readable; -1 without one."""
    if os.path.exists("w/m/checkpoint"):
        return load("w/m/checkpoint")[1]["step"]
    if not os.path.exists("w/state"):
        return -1
    return int(re.search(rb"^(?:steps|records) +(\d+)", run("state", "w/state").stdout, re.M)[1])


def npy_is_whole(data):
    """Whether the file has all that its header claims."""
    header = data[10 : 10 + struct.unpack("<H", data[8:10])[0]].decode()
    size = int(re.search(r"'descr': '..(\d)'", header)[1])
    for axis in re.findall(r"\d+", header.split("'shape'")[1]):
        size *= int(axis)
    return len(data) >= 10 + len(header) + size


def capped(*args, memory=None, files=None, seconds=PATIENCE, **more):
    """Runs the command under `ulimit -v`, `-n` and `-t`, so a spin ends it with a signal."""

    def limit():
        caps = {resource.RLIMIT_AS: memory, resource.RLIMIT_NOFILE: files}
        for name, cap in (caps | {resource.RLIMIT_CPU: seconds, resource.RLIMIT_CORE: 0}).items():
            if cap is not None:
                resource.setrlimit(name, (cap, cap))

    more = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE} | more
    command = [PROGRAM, *map(str, args)]
    done = subprocess.run(
        command, stderr=subprocess.PIPE, preexec_fn=limit, timeout=20 * seconds, check=False, **more
    )
    done.stderr = done.stderr.decode()
    return done


def succeeds(*args, **more):
    done = capped(*args, seconds=300, **more)
    assert done.returncode == 0, done.stderr
    return done
