import subprocess

import pytest
from doc_pages import BUILD


@pytest.fixture(scope="session")
def stage(tmp_path_factory):
    """What make install gives, in a folder that stands for the root."""
    folder = tmp_path_factory.mktemp("stage")
    subprocess.run(["make", "-s", "-C", BUILD, "install", f"DESTDIR={folder}"], check=True)
    return folder
