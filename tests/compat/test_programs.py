"""Users' programs still build against the installed tree, and print what they always did."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from installation import BUILD

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture
def build(installed, tmp_path):
    def build(name, package):
        source = shutil.copy(PROGRAMS / f"{name}.c", tmp_path)
        installed.compile("c", source, package, "-o", tmp_path / name)
        return functools.partial(installed.run, tmp_path / name, cwd=tmp_path)

    return build


def test_batches_go_on_from_a_checkpoint(build):
    run = build("resume_batches", "unspool")
    for name in "a.txt", "b.txt":
        Path(name).write_text("a spool\nof thread unwinds\n\nrow by row\nend\n")
    assert run("job", "2", "a.txt").splitlines() == [
        "0 [row by] 6 00000_of_00002:a.txt@27",
        "0 [end] 3 00000_of_00001:a.txt@38",
        "1 [ row] 10 00001_of_00002:a.txt@27",
        "1 [of thr] 6 00000_of_00003:a.txt@8",
    ]
    assert run("job", "9", "b.txt", status=3) == ""
    assert run("job", "9", "a.txt").splitlines() == [
        "2 [a spoo] 6 00000_of_00002:a.txt@0",
        "2 [ead un] 12 00001_of_00003:a.txt@8",
        "3 [l] 7 00001_of_00002:a.txt@0",
        "3 [winds] 17 00002_of_00003:a.txt@8",
        "4 lines, 37 bytes",
    ]


def test_a_job_collects_each_new_line_once(build):
    run = build("collect_errors", "unspool")
    Path("logs").mkdir()
    Path("logs/web.log").write_text("fine\nERROR one\nERROR tw")
    assert run("job", "out", "logs") == "2 lines, 1 half written\n1. logs/web.log:2 ERROR one\n"
    with open("logs/web.log", "a") as log:
        log.write("o\n")
    Path("logs/app.log").write_text("ERROR three\n")
    assert run("job", "out", "logs").splitlines() == [
        "4 lines, 0 half written",
        "1. logs/web.log:2 ERROR one",
        "2. logs/app.log:1 ERROR three",
        "3. logs/web.log:3 ERROR two",
    ]


def test_a_graph_learns_from_a_saver(build):
    run = build("train_over_saver", "unspool-graph")
    assert run() == "65 steps, 1012 targets, loss from 1.6 to 0.0\n"


def test_python_encodes_and_resumes():
    Path("t.txt").write_bytes(b"a spool of thread\nbad \xff\nunwinds row by row\nto the end\n")
    output = subprocess.check_output(
        [sys.executable, "-Werror", PROGRAMS / "encode_and_resume.py", "t.txt"],
        env=os.environ | {"PYTHONPATH": str(BUILD / "python/package")},
        text=True,
    )
    assert output.splitlines() == [
        "bad line 2",
        "stopped at t.txt 2",
        "3 1 [1, 5, 2, 6, 0, 7, 3, 2, 3, 0, 2, 3, 3, 0]",
        "0 [[1, 5, 2, 6], [7, 3, 2, 3]] [True, True] [8, 12]",
        "1 [[0, 2, 3, 3], [0, -100, -100, -100]] [False, False] [19, 15]",
        "2 [[0, -100, -100, -100], [-100, -100, -100, -100]] [False, True] [22, 0]",
        "3 14",
    ]
