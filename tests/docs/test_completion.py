"""The installed completions, with Tab pressed in real shells."""

import os
import pty
import re
import subprocess

import pytest

# What is typed, and the arguments that the command then gets. fish also matches in the middle of
# a word, so whatever must stay as it is matches nothing there either.
CASES = {
    "pe\t": "peek",
    "--v\t": "--version",
    "help sa\t": "help sample",
    "batch boo\t": "batch book.txt",
    "batch --unr\t8 boo\t": "batch --unroll 8 book.txt",
    "batch --pack boo\t": "batch --pack book.txt",
    "batch --format np\t": "batch --format npy",
    "batch --format=di\t": "batch --format=digest",
    "cat --format ba\t": "cat --format base64",
    "batch --split pa\t": "batch --split paragraph",
    "batch --split SI\t": "batch --split SI",
    "batch --rank au\t": "batch --rank auto",
    "check --reader fix\t": "check --reader fixed:",
    "batch --state jo\t": "batch --state job.state",
    "encode -o jo\t": "encode -o job.state",
    "batch --steps jo\t": "batch --steps jo",
    "train --model-dir mo\t": "train --model-dir model/",
    "train --model-dir jo\t": "train --model-dir jo",
    "train --hid\t1 --cell g\t": "train --hidden 1 --cell gru",
    "encode --unr\t": "encode --unr",
    "sample --temp\t1": "sample --temperature 1",
    "sample boo\t": "sample boo",
    "state mer\t": "state merge",
    "state jo\t": "state job.state",
    "batch -- --unr\t": "batch -- --unr",
}
RECORD = 'unspool() { echo "$*" >>../got; }'
SHELLS = {
    "bash": (["bash", "--norc", "--noprofile"], "unspool", f"source FILE; {RECORD}"),
    "zsh": (
        ["zsh", "-f"],
        "_unspool",
        f"fpath+=($(dirname FILE)); autoload compinit; compinit -u -D; {RECORD}",
    ),
    "fish": (
        ["fish", "--no-config", "--private"],
        "unspool.fish",
        'function unspool; echo "$argv" >>../got; end; source FILE',
    ),
}


def type_into(command, keys, folder):
    ours, theirs = pty.openpty()
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder.parent), "TERM": "xterm"}
    with subprocess.Popen(
        ["setsid", "--ctty", "--wait", *command],
        cwd=folder,
        env=environment,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
    ) as shell:
        os.close(theirs)
        screen = b""
        try:
            os.write(ours, keys.encode())
            while chunk := os.read(ours, 65536):
                screen += chunk
        except OSError:  # the shell has closed its terminal
            pass
        finally:
            os.close(ours)
            shell.kill()
    return screen.decode(errors="replace")


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_flags_and_values(stage, tmp_path, shell):
    command, name, setup = SHELLS[shell]
    (script,) = (path for path in stage.glob(f"**/share/**/{name}") if path.is_file())
    folder = tmp_path / "work"
    (folder / "model").mkdir(parents=True)
    for file in ("book.txt", "job.state", "motto.txt"):
        (folder / file).touch()

    lines = [setup.replace("FILE", str(script)), *(f"unspool {keys}" for keys in CASES), "exit"]
    screen = type_into(command, "\n".join(lines) + "\n", folder)

    def plain(line):  # zsh ends a flag with =, and takes the slash off a directory again
        return line.replace("=", " ").rstrip("/")

    got = (tmp_path / "got").read_text().splitlines()
    assert list(map(plain, got)) == list(map(plain, CASES.values())), screen
    assert not re.search(r"_\w+:(\w+:)?\d+:|bash: |fish: |\(line \d+\)", screen), screen
