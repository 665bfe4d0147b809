"""Runs a page's commands and snippets in a scratch folder, and compares what they print."""

import os
import re
import subprocess

from doc_inputs import write_inputs
from doc_pages import BUILD, ROOT, Block, block_that_starts, blocks, inline_commands
from doc_stand_ins import COMMANDS, ELSEWHERE, MEASUREMENTS

DECIMAL = r"(-?\d+\.\d{4,})"


def assert_shows(shown, printed):
    """Equal, but for speeds, and for the rounding of long decimals, which depends on the CPU."""
    wanted, got = (
        re.split(DECIMAL, re.sub(r"[\d,]+ tokens/s", "tokens/s", text)) for text in (shown, printed)
    )
    for index in range(1, min(len(wanted), len(got)), 2):
        if abs(float(got[index]) - float(wanted[index])) <= 1e-4 * (1.5 + abs(float(got[index]))):
            got[index] = wanted[index]
    assert "".join(got) == "".join(wanted), f"the docs show:\n{shown}\nbut it printed:\n{printed}"


def assert_printed(page, start, printed):
    """The page's block that starts so is what was printed."""
    assert_shows(block_that_starts(page, start).text, printed)


def commands_and_output(block):
    """Each command on one line, and the output that the block shows, or None."""
    text = re.sub(r"\\\n *", "", block.text)
    if block.language == "sh":
        return text.splitlines(), None
    lines = re.sub(r"\n> +", " ", text).splitlines(keepends=True)
    commands = [line[2:-1] for line in lines if line.startswith("$ ")]
    assert commands, f"{block} has no command"
    return commands, "".join(line for line in lines if not line.startswith("$ "))


def what_runs_for(command):
    for pattern, stand_in in COMMANDS.items():
        if match := re.fullmatch(pattern, command):
            return match.expand(stand_in)
    for pattern, (path, words) in ELSEWHERE.items():
        if match := re.fullmatch(pattern, command):
            assert match.expand(words) in (ROOT / path).read_text(), f"{path} lacks {command}"
            return ":"
    if re.fullmatch(MEASUREMENTS, command):
        return ":"
    assert not re.search(r"\./dev |\bsudo |\bpip ", command), f"it needs a stand-in: {command}"
    return command


def shell_blocks(page):
    """Those that stand alone and those within a sentence, in the page's order."""
    return sorted(blocks("sh", "console", page=page) + inline_commands(page), key=lambda b: b.line)


def needs_mpi(block):
    return "mpirun " in block.text


class Scratch:
    """A user's folder, with a page's inputs and the build, and unspool installed under `stage`."""

    def __init__(self, page, folder, stage=None):
        self.page, self.folder = page, folder
        write_inputs(page, folder)
        (folder / "build").symlink_to(BUILD)
        programs = next(stage.rglob("bin")) if stage else BUILD
        self.environment = os.environ | {
            "PATH": f"{programs}:{os.environ['PATH']}",
            "SOURCE": str(ROOT),
            "LC_ALL": "C.UTF-8",
        }
        if stage:
            libraries = next(stage.rglob("pkgconfig")).parent
            self.environment |= {
                "STAGE": str(stage),
                "PKG_CONFIG_PATH": f"{libraries}/pkgconfig",
                "PKG_CONFIG_SYSROOT_DIR": str(stage),
                "LD_LIBRARY_PATH": str(libraries),
            }

    def shell(self, script, status=0):
        """Standard output and standard error, as a terminal would show them."""
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        printed = done.stdout.decode(errors="replace")
        assert done.returncode == status, f"{script}\n{printed[-4000:]}"
        return printed

    def run_block(self, block: Block):
        commands, shown = commands_and_output(block)
        # On its own line, -e would overlook a failure before the last &&.
        script = "".join(f"{{ {what_runs_for(each)}\n}}\n(exit $?)\n" for each in commands)
        fails = re.search(r"^unspool: .*failed.*\n\Z", shown or "", re.MULTILINE)
        printed = self.shell(script, status=1 if fails else 0)
        if shown is not None:
            assert_shows(shown, printed)

    def run_commands(self, mpi=False):
        for block in shell_blocks(self.page):
            if mpi or not needs_mpi(block):
                self.run_block(block)


def run_python(page, start, /, **given):
    """Runs the page's block that starts so, with these names defined, and returns all names."""
    block = block_that_starts(page, start)
    exec(compile("\n" * (block.line - 1) + block.text, block.page, "exec"), given)
    return given
