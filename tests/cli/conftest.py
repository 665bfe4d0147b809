import random
import subprocess
from collections import defaultdict

import pytest

pytest.register_assert_rewrite("harness")

from harness import PROGRAM  # noqa: E402


def pytest_addoption(parser):
    parser.addoption(
        "--focus",
        choices=["kernels", "threads"],
        help="run every case of the command's tests with this mark, and one case of the others",
    )


def pytest_collection_modifyitems(config, items):
    focus = config.getoption("focus", None)
    if not focus:
        return
    cases = defaultdict(list)
    for item in items:
        if not item.get_closest_marker(focus):
            cases[item.path.name, item.originalname].append(item)
    # Not the first, which is mostly the plainest. The seed is the test's name.
    chosen = {random.Random(name).choice(some) for (_, name), some in cases.items()}
    spare = {item for some in cases.values() for item in some} - chosen
    config.hook.pytest_deselected(items=list(spare))
    items[:] = [item for item in items if item not in spare]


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
