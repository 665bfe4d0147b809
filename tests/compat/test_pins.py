"""What programs and scripts rely on, compared both ways with the lists in pins/."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import surface_c
from installation import BUILD

HERE = Path(__file__).parent


def compare(name, found):
    path = HERE / "pins" / f"{name}.txt"
    pinned = set(path.read_text().splitlines())
    gone, new = sorted(pinned - found), sorted(found - pinned)
    if gone:
        advice = "These were released and have gone or changed. Restore them; add to them instead"
        pytest.fail("\n  ".join([f"{path}: {advice}:", *gone]), pytrace=False)
    if new and os.environ.get("UNSPOOL_PIN"):
        path.write_text("".join(f"{line}\n" for line in sorted(found)))
    elif new:
        advice = "These are new. If they are to be kept for good, run this test with UNSPOOL_PIN=1"
        pytest.fail("\n  ".join([f"{path}: {advice} and commit the file:", *new]), pytrace=False)


@pytest.mark.parametrize("library", ["libunspool", "libunspool-graph"])
def test_exported_symbols(installed, library):
    compare(library, installed.exported(f"{library}.so"))
    assert f"[{library}.so.0]" in installed.run("readelf", "-d", installed.lib / f"{library}.so")


def test_prototypes_layouts_and_constants(installed, tmp_path):
    compare("headers", surface_c.describe(installed, tmp_path))


def test_names_and_signatures_of_python():
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python/package")}
    script = [sys.executable, HERE / "surface_python.py"]
    compare("python", set(subprocess.check_output(script, env=environment, text=True).splitlines()))


def help_of(*command):
    return subprocess.check_output([BUILD / "unspool", *command, "--help"], text=True)


def flags_of(command):
    listed = help_of(command).partition("\nFlags:\n")[2].partition("\nExample:\n")[0]
    for entry in re.split(r"\n(?=  -)", listed):
        short, flag, takes = re.match(r"  (?:(-\w), )?(--[\w-]+)(?: (\S+))?", entry).groups()
        yield from (f"{flag} {each}" for each in takes.split("|")) if takes else [flag]
        if short:
            yield f"{flag} is also {short}"
        if default := re.search(r"\(default:\s+([^)]*)\)", entry):
            yield f"{flag} is by default {' '.join(default[1].split())}"


def test_commands_and_flags():
    commands = re.findall(r"^  (\w+)  ", help_of(), re.MULTILINE)
    compare("command", {f"{command} {line}" for command in commands for line in flags_of(command)})
