import os
import sys
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("UNSPOOL_BUILD", Path(__file__).parents[2] / "build")).absolute()
sys.path.insert(0, str(BUILD / "python/package"))
pytest.register_assert_rewrite("streams")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def text():
    from streams import write_prose

    return write_prose("text.txt", 300)


@pytest.fixture
def silent_pipe():
    """A pipe named "pipe", and the descriptor that writes to it."""
    os.mkfifo("pipe")
    descriptor = os.open("pipe", os.O_RDWR)
    yield descriptor
    os.close(descriptor)
