"""Every command and every piece of C in the docs runs, and prints what the docs show."""

import ast
import gzip
import json
import re
from pathlib import Path

import pytest
from doc_pages import PAGES, ROOT, block_that_starts, blocks
from doc_programs import is_program, output_of, program_of
from doc_running import Scratch, assert_printed, shell_blocks
from doc_stand_ins import NOTATION

# The docs' fragments leave out error checks, and name values that they do not go on to use.
COMPILE = "cc -std=c11 -Wall -Werror -Wno-unused $(pkg-config --cflags unspool-graph)"
LINK = "$(pkg-config --libs unspool-graph) -lm"


@pytest.fixture
def scratch(tmp_path, stage):
    return lambda page: Scratch(page, tmp_path, stage)


@pytest.mark.parametrize("page", [page for page in PAGES if shell_blocks(page)])
def test_the_commands(scratch, tmp_path, page):
    # A command that compiles a file means the page's program, or else any.
    programs = [block.text for block in blocks("c", page=page) if is_program(block)]
    for name in re.findall(r"\bcc (\w+\.c) ", PAGES[page].read_text()):
        text = programs[0] if programs else program_of(page)
        (tmp_path / name).write_text(text)
    scratch(page).run_commands()


@pytest.mark.parametrize("page", sorted({b.page for b in blocks("c") if not is_program(b)}))
def test_the_fragments_of_c(scratch, tmp_path, page):
    (tmp_path / "page.c").write_text(program_of(page))
    printed = scratch(page).shell(f"{COMPILE} page.c {LINK}\n./a.out")
    for block in output_of(page):
        assert f"\n{block.text}" in f"\n{printed}"


@pytest.mark.parametrize("block", [block for block in blocks("c") if is_program(block)], ids=str)
def test_a_whole_program(scratch, tmp_path, block):
    (tmp_path / "whole.c").write_text(block.text)
    assert scratch(block.page).shell(f"{COMPILE} -Wextra whole.c {LINK}\n./a.out book.txt")


def test_the_picture_is_what_peek_shows(scratch, tmp_path):
    head, *rows = block_that_starts("README.md", "the file's lines").text.splitlines()
    width = rows[0].index("row 0")
    (tmp_path / "lines").write_text("".join(row[:width].rstrip() + "\n" for row in rows))
    printed = scratch("README.md").shell("unspool peek lines --batch-size 2 --unroll 8 --steps 9")
    assert re.findall(r"step \d", head) == re.findall(r"^step \d", printed, re.MULTILINE)
    for number in range(2):
        cells = re.findall(rf"^  {number}  .*(.{{9}}│)$", printed, re.MULTILINE)
        assert re.findall(r".{9}│", rows[number]) == cells


def test_a_tokenizer_is_refused_by_name(scratch, tmp_path):
    folder, path = scratch("bpe.md"), tmp_path / "tokenizer.json"
    other = json.loads(path.read_text()) | {"pre_tokenizer": {"type": "Metaspace"}}
    path.write_text(json.dumps(other))
    printed = folder.shell("unspool batch book.txt --tokens bpe --vocab tokenizer.json", status=1)
    assert_printed("bpe.md", "unspool: tokenizer.json", printed)


def test_a_cut_file_is_named(scratch, tmp_path):
    whole = gzip.compress(b"a line\n" * 200_000, compresslevel=0)
    (tmp_path / "corpus.gz").write_bytes(whole[: 1 << 20])
    printed = scratch("readers.md").shell("unspool batch corpus.gz --format null", status=1)
    assert_printed("readers.md", "corpus.gz: byte", printed.removeprefix("unspool: "))


def blocks_that_tests_name():
    """Those whose page and first words are the arguments of some call."""
    for path in [*Path(__file__).parent.glob("test_*.py"), ROOT / "tests/interop/test_docs.py"]:
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Call(args=[ast.Constant(str(page)), ast.Constant(str(start)), *_]):
                    if page in PAGES:
                        yield block_that_starts(page, start)


def test_no_block_is_left_out():
    treated = {*blocks("sh", "console", "c"), *blocks_that_tests_name()}
    treated |= {block for page in PAGES for block in output_of(page)}
    treated |= {block_that_starts(page, start) for page, start in NOTATION}
    assert len(treated) > 80
    assert [f"{block}: {block.text}" for block in blocks() if block not in treated] == []
