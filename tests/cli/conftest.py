import subprocess

import pytest

pytest.register_assert_rewrite("harness")

from harness import PROGRAM  # noqa: E402


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start():
    """Starts the program in the background, and leaves none running after the test."""
    children = []

    def start(*args, **streams):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        children.append(subprocess.Popen([PROGRAM, *map(str, args)], bufsize=0, **pipes | streams))
        return children[-1]

    yield start
    for child in children:
        with child:
            child.kill()
