"""What `make install` gives to a program outside the checkout."""

import gzip
import re
import shutil
from pathlib import Path

import pytest
from installation import LANGUAGES, ROOT, install

HEADERS = sorted(header.name for header in (ROOT / "include/unspool").glob("*.h"))


@pytest.fixture
def installed(tmp_path_factory):
    return install(tmp_path_factory.getbasetemp())


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_program_streams_a_file(installed, tmp_path, language):
    source = shutil.copy(Path(__file__).with_name("user.c"), tmp_path)
    installed.compile(language, source, "unspool", "-o", tmp_path / "user")
    (tmp_path / "text.gz").write_bytes(gzip.compress(b"unspool\nis\nhere\n"))
    assert installed.run(tmp_path / "user", tmp_path / "text.gz") == "unsp|is|\nool|here|\n"


def test_the_example_builds_against_both_libraries(installed, tmp_path):
    source = shutil.copy(ROOT / "examples/stateful_rnn.c", tmp_path)
    installed.compile("c", source, "unspool-graph", "-lm", "-o", tmp_path / "rnn")
    (tmp_path / "text").write_text("a line that is cut into several segments " * 9 + "\nshort\n")
    assert installed.run(tmp_path / "rnn", tmp_path / "text")


def test_the_command_and_pkg_config_agree_on_the_version(installed):
    version = installed.run("pkg-config", "--modversion", "unspool").strip()
    command = next(installed.folder.rglob("bin/unspool"))
    assert installed.run(command, "--version").split()[-1] == version


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("header", HEADERS)
def test_a_header_compiles_alone(installed, tmp_path, header, language):
    (tmp_path / "only.c").write_text(f"#include <unspool/{header}>\n" * 2)
    installed.compile(language, tmp_path / "only.c", "unspool", "-fsyntax-only")


def test_the_libraries_export_what_the_headers_declare_and_no_more(installed):
    text = "".join(header.read_text() for header in installed.include.iterdir())
    declared = set(re.findall(r"^USP_API [^(;]*?(\w+)\(", text, re.MULTILINE))
    stream = installed.exported("libunspool.so")
    graph = installed.exported("libunspool-graph.so")
    assert stream | graph == declared
    assert not stream & graph
    assert all(name.startswith("usp_") for name in declared)


def test_only_the_graph_library_loads_blas(installed):
    def loads(library):
        lines = installed.run("ldd", installed.lib / library).splitlines()
        return " ".join(line.split()[0] for line in lines)

    assert "blas" in loads("libunspool-graph.so")
    assert "blas" not in loads("libunspool.so")
    assert "blas" not in installed.run("pkg-config", "--static", "--libs-only-l", "unspool")
