"""An sdist, its wheel, and that in a virtual environment. Nothing is downloaded."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
WHEEL = [*PIP, "wheel", "--no-build-isolation", "--no-deps", "--no-index", "--no-cache-dir"]


def run(*command, status=0, cwd=None, **environment):
    done = subprocess.run(
        command,
        cwd=cwd,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    source = tmp_path_factory.mktemp("sdist") / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns("build", ".*", "tests", "shared"))
    build = "from setuptools import build_meta; build_meta.build_sdist('..')"
    run(sys.executable, "-c", build, cwd=source)
    shutil.rmtree(source)
    return next(source.parent.glob("unspool-*.tar.gz"))


@pytest.mark.timeout(600)  # it compiles the library, perhaps beside the sanitizers
def test_the_wheel_of_the_sdist_works_on_its_own(sdist, text):
    run(*WHEEL, sdist, CFLAGS="-O0")
    wheel = next(Path().glob("*.whl"))
    assert {"unspool/py.typed", "unspool/_native.pyi"} <= set(zipfile.ZipFile(wheel).namelist())
    run(sys.executable, "-m", "venv", "--without-pip", "--system-site-packages", "venv")
    run("venv/bin/python", *PIP[1:], "install", "--no-index", wheel)
    use = f"import unspool; print(next(unspool.Pipeline({text!r})).tokens.shape)"
    assert run("venv/bin/python", "-c", use) == "(32, 64)\n"

    extension = next(Path("venv").rglob("unspool/_native*.so"))
    libraries = run("ldd", extension)
    assert "libzstd" in libraries
    assert "blas" not in libraries
    assert "libunspool" not in libraries
    assert run("nm", "-D", "--defined-only", extension).split()[2:] == ["PyInit__native"]


def test_a_missing_library_is_named(sdist):
    output = run(*WHEEL, sdist, status=1, PKG_CONFIG_LIBDIR=os.getcwd(), PKG_CONFIG_PATH="")
    assert "unspool needs the C libraries" in output
    assert "apt-get install" in output
