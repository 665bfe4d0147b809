"""The installed man page says what --help says, and docs/cli.md agrees with both."""

import os
import re
import subprocess

import pytest
from doc_pages import ROOT, commands, flags_of, help_of


def words(text):
    return " ".join(text.split())


@pytest.fixture(scope="module")
def page(stage):
    """The page's sections and subsections by their titles, as man finds and shows it."""
    environment = os.environ | {"MANPATH": str(next(stage.rglob("man1")).parent), "MANWIDTH": "300"}
    command = ["man", "--warnings", "unspool"]
    shown = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert shown.stderr == ""
    _, *parts = re.split(r"^(?: {3})?(\w[\w ]*)\n", shown.stdout, flags=re.MULTILINE)
    return dict(zip(parts[::2], map(words, parts[1::2]), strict=True))


@pytest.mark.parametrize("command", commands())
def test_the_page_has_a_commands_whole_help(page, command):
    head, _, rest = help_of(command).partition("\nFlags:\n")
    usage, _, description = head.removeprefix("Usage: ").partition("\n\n")
    assert words(usage) in page["SYNOPSIS"]
    assert words(description) in page[command]
    assert words(rest.partition("\nExample:\n")[2]) in page[command]

    own, _, sentence = page[command].partition(" It takes the")
    stream = set(re.findall(r"--[\w-]+", page["STREAM FLAGS"])) if sentence else set()
    named = set(re.findall(r"--[\w-]+", sentence))
    taken = stream & named if sentence.startswith("se ") else stream - named
    entries = flags_of(command)
    del entries["--help"]
    assert taken <= set(entries)
    for flag, entry in entries.items():
        assert entry in own or (flag in taken and entry in page["STREAM FLAGS"])


def test_the_exit_statuses_are_those_of_the_docs(page):
    table = (ROOT / "docs/cli.md").read_text().partition("| Exit status |")[2].partition("\n\n")[0]
    rows = re.findall(r"^\| (\d.*?) \| (.*) \|$", table, re.MULTILINE)
    assert page["EXIT STATUS"] == " ".join(" ".join(row) for row in rows).replace("`", "")


def test_the_docs_list_every_command():
    listed = re.findall(r"^\| \[`unspool (\w+)", (ROOT / "docs/cli.md").read_text(), re.MULTILINE)
    assert list(dict.fromkeys(listed)) == commands()


@pytest.mark.parametrize("command", commands())
def test_the_docs_describe_every_flag(command):
    """In the command's own section, or for a flag of the stream in the table of those."""
    text = (ROOT / "docs/cli.md").read_text()
    page, anchor = re.search(rf"\[`unspool {command} .*?`\]\((.*?)(?:#(.*?))?\)", text).groups()

    def section(text, title):
        return re.search(rf"^## {title}\n(.*?)(?=^## |\Z)", text, re.M | re.S)[1]

    own = (ROOT / "docs" / (page or "cli.md")).read_text()
    own = section(own, anchor) if anchor else own
    described = re.findall(r"--[\w-]+", own + section(text, "The stream's flags"))
    assert set(flags_of(command)) - set(described) == {"--help"}

    first_cells = " ".join(re.findall(r"^\| (`-.*?`) \|", own, re.MULTILINE))
    assert set(re.findall(r"--[\w-]+", first_cells)) <= set(flags_of(command))


@pytest.mark.parametrize(("page", "command"), [("cli.md", "batch"), ("models.md", "train")])
def test_the_docs_give_the_defaults_of_the_help(page, command):
    text = (ROOT / "docs" / page).read_text()
    rows = re.findall(r"^\| `(--[\w-]+)[^`]*` \| `([^`]+)` \|", text, re.MULTILINE)
    assert len(rows) > 10
    for flag, default in rows:
        assert flags_of(command)[flag].endswith(f"(default: {default})")
