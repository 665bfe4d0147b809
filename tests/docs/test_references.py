"""What the docs link to or name exists."""

import functools
import re
import subprocess
import sys

import pytest
from doc_pages import BUILD, PAGES, ROOT, commands, flags_of, prose_of, spans_of

each_page = pytest.mark.parametrize("page", PAGES)
FOLDERS = (
    "|".join(folder.parent.name for folder in ROOT.glob("*/local.mk")) + "|docs|include|src|tools"
)
# Of git, pytest, the bench, the examples and other programs.
OTHER_FLAGS = {"--long", "--logdir", "--cflags", "--libs", "--flag", "--help"}


@functools.cache
def text_of(*patterns):
    return "\n".join(path.read_text() for each in patterns for path in sorted(ROOT.glob(each)))


def anchors_of(page):
    """As GitHub makes them of the headings."""
    anchors = []
    for title in re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE):
        anchor = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
        anchors.append(f"{anchor}-1" if anchor in anchors else anchor)
    return anchors


def links_of(page):
    prose = re.sub(r"`[^`]+`", "", prose_of(page))
    return [link for link in re.findall(r"\]\(([^)]+)\)", prose) if not link.startswith("https://")]


def named(page, pattern):
    return {name for span in spans_of(page) for name in re.findall(pattern, span.text)}


@each_page
def test_links_lead_to_files_and_headings(page):
    for link in links_of(page):
        path, _, anchor = link.partition("#")
        target = PAGES[page].parent / path if path else PAGES[page]
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target.name), link


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", prose_of("README.md"), re.MULTILINE)
    assert sorted(listed) == sorted(set(PAGES) - {"README.md"})


@each_page
def test_paths_exist(page):
    paths = named(page, rf"(?<![\w/.<-])((?:{FOLDERS}|\.ci)/[\w./*-]*)")
    paths |= {f"include/{header}" for header in named(page, r"<(unspool/\w+\.h)>")}
    paths |= {f"**/{name}" for name in named(page, r"^\w+\.(?:c|h|py|sh|ac|mk)$")}
    missing = {path for path in paths if not any(ROOT.glob(path.rstrip("/")))}
    programs = named(page, r"^build/((?:examples/)?\w+)(?: |$)")
    assert missing | {path for path in programs if not (BUILD / path).exists()} == set()


@each_page
def test_names_of_c_are_declared(page):
    """In a public header, unless the page is about the source."""
    inside = page in ("architecture.md", "development.md")
    headers = text_of("include/unspool/*.h", *["src/*/*.h"] * inside)
    declared = set(re.findall(r"\w+", re.sub(r"/\*.*?\*/", "", headers, flags=re.DOTALL)))
    names = named(page, r"\b(?:usp|USP)_\w*[^\W_]\b")
    if page == "ops.md":
        table = prose_of(page).partition("`usp_` in front")[2].partition("\n\n")[0]
        names |= {f"usp_{name}" for name in re.findall(r"`(\w+)`", table)}
    assert names - declared == set()


@each_page
def test_names_of_python_are_exported(page):
    package = text_of("python/unspool/__init__.py")
    for module, name in named(page, r"(?<![\w/-])unspool\.(torch\.)?(?!h\b|torch$)(\w+)"):
        source = text_of("python/unspool/torch.py") if module else package
        assert f'"{name}"' in source, name


@each_page
def test_flags_and_commands_exist(page):
    known = {flag for command in commands() for flag in flags_of(command)} | OTHER_FLAGS
    others = {"forecast.md": "examples/forecast*.c", "performance.md": "bench/*.py"}
    known |= set(re.findall(r"--[\w-]+", text_of(others.get(page, "tools/*.sh"))))
    known |= set(re.findall(r"AS_HELP_STRING\(\[(--[\w-]+)", text_of("configure.ac")))
    assert named(page, r"(?<![\w-])--[a-z][\w-]*") - known == set()
    for command, rest in named(page, r"^unspool ([a-z]+)(.*)"):
        assert command in commands()
        assert set(re.findall(r"--[\w-]+", rest)) <= set(flags_of(command)), rest
    for command in named(page, r"\./dev ([a-z]+)"):
        assert re.search(rf"^  {command} ", text_of("dev"), re.MULTILINE), command


@each_page
def test_variables_of_the_environment_are_read(page):
    sources = text_of("src/core/*.c", "tools/*", "bench/*.py", "tests/*/*.py", "tests/*/*.c")
    peers = re.findall(r"need_peer (\w+)", sources)
    sources += "".join(f" UNSPOOL_{peer.upper()}_PYTHON" for peer in peers)
    assert {name for name in named(page, r"\bUNSPOOL_\w+") if name not in sources} == set()


def test_the_rows_of_the_bench_exist():
    usage = subprocess.check_output([sys.executable, "-m", "bench", "--help"], cwd=ROOT, text=True)
    command = r"\./dev bench (?:--runs \d+ )?([a-z][\w -]*)$"
    lists = {rows for page in PAGES for rows in named(page, command)}
    rows = {row for each in lists for row in each.split()}
    assert len(rows) > 5
    assert rows - set(re.findall(r"[\w-]+", re.sub(r"-\n +", "-", usage))) == set()
