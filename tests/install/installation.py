"""The tree that `make install` gives, made once for all the tests that need it."""

import functools
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("UNSPOOL_BUILD", ROOT / "build")).absolute()
LANGUAGES = {"c": ["cc", "-std=c11"], "c++": ["c++", "-std=c++11"]}


class Installation:
    def __init__(self, stage):
        self.folder = stage
        self.environment = dict(os.environ)
        self.run("make", "-C", BUILD, "install", f"DESTDIR={stage}")
        self.lib = next(stage.rglob("libunspool.so")).parent
        self.include = next(stage.rglob("unspool.h")).parent
        self.environment |= {
            "PKG_CONFIG_PATH": str(self.lib / "pkgconfig"),
            "PKG_CONFIG_SYSROOT_DIR": str(stage),
            "LD_LIBRARY_PATH": str(self.lib),
        }

    def run(self, *command, cwd=None, status=0):
        result = subprocess.run(
            command,
            cwd=cwd or self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout

    def compile(self, language, source, package, *extra):
        flags = shlex.split(self.run("pkg-config", "--cflags", "--libs", package))
        strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
        self.run(*LANGUAGES[language], *strict, "-x", language, source, *flags, *extra)

    def exported(self, library):
        lines = self.run("nm", "-D", "--defined-only", self.lib / library).splitlines()
        return {line.split()[-1] for line in lines}


@functools.cache
def install(base):
    return Installation(Path(tempfile.mkdtemp(prefix="installed", dir=base)))
