"""Compiles libunspool into the extension. The sources, libraries and version are autotools'."""

import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

EXPORTS = "python/native/exports.map"
HELP = """
Install a C compiler, pkg-config and the libraries' development files, then try again:
  Debian, Ubuntu: apt-get install gcc pkgconf python3-dev zlib1g-dev liblz4-dev libzstd-dev \
libisal-dev libxxhash-dev libutf8proc-dev libjansson-dev libpcre2-dev
  Fedora: dnf install gcc pkgconf python3-devel zlib-devel lz4-devel libzstd-devel xxhash-devel \
isa-l-devel utf8proc-devel jansson-devel pcre2-devel"""


def configured(pattern: str) -> str:
    return str(re.findall(pattern, Path("configure.ac").read_text())[0])


def listed(*variables: str) -> list[str]:
    """The files that the fragments of Makefile.am add to these variables."""
    files = []
    for fragment in re.findall(r"^include (\S+)", Path("Makefile.am").read_text(), re.MULTILINE):
        if Path(fragment).exists():  # an sdist has only the folders that it needs
            text = Path(fragment).read_text().replace("\\\n", " ")
            for words in re.findall(rf"^(?:{'|'.join(variables)}) *\+?=(.*)", text, re.MULTILINE):
                files += words.split()
    return files


def pkg_config(option: str, modules: str, needed: bool = True) -> list[str]:
    command = [os.environ.get("PKG_CONFIG", "pkg-config"), "--print-errors", option, modules]
    try:
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    except OSError as error:
        sys.exit(f"unspool cannot run {command[0]}: {error.strerror}\n{HELP}")
    if result.returncode and needed:
        sys.exit(f"unspool needs the C libraries {modules}\n{result.stderr}{HELP}")
    return shlex.split(result.stdout)


def without_system_folders(command: list[str]) -> list[str]:
    """A conda Python adds its own headers, whose iconv.h is not the C library's. The headers that
    we need come from pkg-config."""
    return [
        word
        for before, word in zip(["", *command], command, strict=False)
        if "-isystem" not in (before, word)
    ]


class Build(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Any) -> None:
        import numpy

        modules = configured(r"PKG_CHECK_MODULES\(\[STREAM\], \[([^]]*)\]")
        isal = configured(r"PKG_CHECK_MODULES\(\[ISAL\], \[([^]]*)\]")
        if pkg_config("--libs", isal, needed=False):
            modules += f" {isal}"
            extension.define_macros.append(("USP_HAVE_ISAL", "1"))
        flags = pkg_config("--cflags", modules)
        extension.include_dirs.append(numpy.get_include())
        extension.extra_compile_args += flags
        extension.extra_link_args += pkg_config("--libs", modules)
        # Where the libraries themselves are conda's, its iconv.h comes with them.
        folders = [Path(flag[2:]) for flag in flags if flag.startswith("-I")]
        if any((folder / "../lib/libiconv.so").exists() for folder in folders):
            extension.libraries.append("iconv")
        self.compiler.compiler_so = without_system_folders(self.compiler.compiler_so)

        compile_some = self.compiler.compile

        def compile_all(sources: list[str], **options: Any) -> list[str]:
            with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
                jobs = [pool.submit(compile_some, [file], **options) for file in sources]
            return [job.result()[0] for job in jobs]

        self.compiler.compile = compile_all
        super().build_extension(extension)


VERSION = configured(r"AC_INIT\(\[unspool\], \[([^]]*)\]")
FILES = listed("libcore_la_SOURCES", "libstream_la_SOURCES", "python_sources")

setup(
    version=VERSION,
    cmdclass={"build_ext": Build},
    options={"build": {"build_base": "build/setuptools"}},
    ext_modules=[
        Extension(
            "unspool._native",
            sources=[file for file in FILES if file.endswith(".c")],
            depends=[*FILES, *map(str, Path("include/unspool").glob("*.h")), EXPORTS],
            include_dirs=[".", "include"],
            define_macros=[("_GNU_SOURCE", "1"), ("PACKAGE_VERSION", f'"{VERSION}"')],
            extra_compile_args=["-std=c11", "-pthread", "-fvisibility=hidden", "-g0"],
            extra_link_args=["-pthread", f"-Wl,--version-script={EXPORTS}", "-lm"],
        )
    ],
)
