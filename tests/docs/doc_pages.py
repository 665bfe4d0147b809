"""The docs as data: pages, their blocks and their prose; and the command's help."""

import functools
import os
import re
import subprocess
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("UNSPOOL_BUILD", ROOT / "build")).absolute()
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

# An indented block follows an empty line. In a list, such a paragraph counts as one too.
BLOCK = re.compile(
    r"^(?P<indent> *)(?P<fence>```+|~~~+)(?P<language>.*)\n(?P<fenced>(?:.*\n)*?)"
    r"(?P=indent)(?P=fence)$|(?<=\n\n)(?P<indented>(?:(?: {4}|\t).*\n+)+)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Block:
    page: str
    line: int  # of its first line of text
    language: str  # "" if it names none
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


@functools.cache
def blocks_of(page):
    text, found = PAGES[page].read_text(), []
    for match in BLOCK.finditer(text):
        kind = "fenced" if match["fence"] else "indented"
        line = text.count("\n", 0, match.start(kind)) + 1
        body = textwrap.dedent(match[kind]).rstrip("\n") + "\n"
        found.append(Block(page, line, match["language"] or "", body))
    return found


def blocks(*languages, page=None):
    every = [block for name in ([page] if page else PAGES) for block in blocks_of(name)]
    return [block for block in every if not languages or block.language in languages]


def block_that_starts(page, start):
    found = [block for block in blocks_of(page) if block.text.startswith(start)]
    assert len(found) == 1, f"{len(found)} blocks of {page} start with {start!r}"
    return found[0]


def prose_of(page):
    """The page with its blocks blanked, so that lines keep their numbers."""
    return BLOCK.sub(lambda block: "\n" * block[0].count("\n"), PAGES[page].read_text())


@functools.cache
def spans_of(page):
    """The code that stands within the page's sentences and tables."""
    text = prose_of(page)
    return [
        Block(page, text.count("\n", 0, span.start()) + 1, "sh", " ".join(span[1].split()))
        for span in re.finditer(r"`([^`]+)`", text.replace("\\|", "|"))
    ]


def inline_commands(page):
    """The spans that are whole commands: not the name of one, nor a form with words to fill in."""
    program = r"(\w+=\S.* )?(\./dev|build/[\w/]+|cc|make|mpirun|pip|pytest|sudo) "
    whole = rf"{program}|unspool (?!state merge$)\w+ "
    form = r"\.\.\.|\[|(?<![\w=-])[A-Z][A-Z_]+\b(?!=)"
    spans = spans_of(page)
    return [span for span in spans if re.match(whole, span.text) and not re.search(form, span.text)]


@functools.cache
def help_of(*command):
    return subprocess.check_output([BUILD / "unspool", *command, "--help"], text=True)


def commands():
    return re.findall(r"^  (\w+)  ", help_of(), re.MULTILINE)


def flags_of(command):
    """Each flag's entry in the help, on one line."""
    listed = help_of(command).partition("\nFlags:\n")[2].partition("\nExample:\n")[0]
    entries = re.split(r"\n(?=  -)", listed)
    return {re.search(r"--[\w-]+", entry)[0]: " ".join(entry.split()) for entry in entries}
