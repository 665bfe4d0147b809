"""Stores what this build writes, for test_stored.py and test_stored.c to open for good.

Usage: record_stored.py RELEASE

It adds to stored/RELEASE/ the jobs that are not there yet, and changes no other. Run ./dev test
first, which builds what it needs.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "install"))
from installation import BUILD, ROOT  # noqa: E402

sys.path.insert(0, str(BUILD / "python/package"))
from stored_jobs import JOBS, STORED, lay_out_inputs  # noqa: E402


@contextlib.contextmanager
def among_inputs():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        lay_out_inputs()
        yield


def record(job, folder):
    with among_inputs():
        expected = job.unbroken()
    with among_inputs():
        inputs = os.listdir()
        job.begin()
        for name in inputs:
            os.remove(name)
        shutil.copytree(".", folder, ignore=shutil.ignore_patterns(".*", "events.*"))
    (folder / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")


def main(release):
    for name, job in JOBS.items():
        if not (STORED / release / name).exists():
            record(job, STORED / release / name)
    if not (folder := STORED / release / "graph").exists():
        folder.mkdir()
        subprocess.run([BUILD / "tests/compat/test_stored", folder], cwd=ROOT, check=True)
        for lock in folder.rglob(".*"):
            lock.unlink()


if __name__ == "__main__":
    main(*sys.argv[1:])
