import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "install"))

from installation import BUILD, install  # noqa: E402

sys.path.insert(0, str(BUILD / "python/package"))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def installed(tmp_path_factory):
    return install(tmp_path_factory.getbasetemp())
