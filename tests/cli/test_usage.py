import os
import re
import shlex
from pathlib import Path

import pytest
from harness import batches, fails, prose, records, run, write

COMMANDS = ["batch", "peek", "check", "vocab", "encode", "cat", "state", "train", "eval", "sample"]


def test_version_and_help():
    assert re.fullmatch(rb"unspool \d+\.\d+\.\d+\n", run("--version").stdout)
    text = run("--help").stdout.decode()
    assert re.findall(r"^  (\w+)  ", text, re.MULTILINE) == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_the_screen_and_its_example_runs(command):
    done = run(command, "--help")
    text = done.stdout.decode()
    assert done.stderr == ""
    assert text.startswith(f"Usage: unspool {command} ")
    assert done.stdout == run("help", command).stdout == run(command, "x", "-h").stdout
    manual, example = text.split("Example:\n")
    assert max(map(len, manual.splitlines())) <= 80

    write("corpus.txt.gz", prose(5), "gzip")
    if command == "state":
        run("batch", "corpus.txt.gz", "--state", "job.state")
    if command in ("eval", "sample"):
        run("train", "corpus.txt.gz", "--model-dir", "model", "--hidden", 8)
    assert shlex.split(example)[:2] == ["unspool", command]
    run(*shlex.split(example)[1:])


def test_help_gives_every_flag_with_its_default():
    text = " ".join(run("batch", "--help").stdout.decode().split())
    defaults = {
        "batch-size": "32",
        "unroll": "64",
        "split": "line",
        "tokens": "bytes",
        "seed": "0",
        "shuffle-window": "64M",
        "epochs": "1",
        "on-error": "stop",
        "max-record": "256M",
        "format": "jsonl",
    }
    for flag, value in defaults.items():
        assert re.search(rf" --{flag} [^ -]\S* .*?\(default: (.*?)\)", text)[1] == value
    others = "vocab targets end-token pack shuffle encoding delimiter skip-header threads steps"
    assert all(f" --{flag} " in text for flag in others.split())


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("", "command"),
        ("bach a.txt", '"bach"'),
        ("batch", "FILE"),
        ("batch a.txt --frobnicate", "--frobnicate"),
        ("batch a.txt -x", "-x"),
        ("batch a.txt --batch_size 4", "did you mean --batch-size"),
        ("batch a.txt --unroll", "--unroll needs a value"),
        ("batch a.txt --state --pack", "--state needs a value"),
        ("batch a.txt --state=", "--state needs a value"),
        ("batch a.txt --state -", "--state"),
        ("batch a.txt --unroll 0", "unroll"),
        ("batch a.txt --batch-size many", "batch-size"),
        ("batch a.txt --pack=perhaps", "pack"),
        ("batch a.txt --split sentence", "paragraph"),
        ("batch a.txt --format csv", "jsonl, npy, digest or null"),
        ("batch a.txt --steps -1", "--steps"),
        ("batch a.txt --steps 1x", "--steps"),
        ("batch a.txt --steps 99999999999999999999", "--steps"),
        ("batch a.txt --tokens words", "vocab"),
        ("batch a.txt --tokens ints --targets", "end-token"),
        ("batch a.txt --encoding klingon", "klingon"),
        ("batch - --state s", "pipe"),
        ("batch - --epochs 2", "epoch"),
        ("peek a.txt --format null", "--format"),
        ("vocab a.txt", "-o FILE"),
        ("vocab a.txt -o", "-o needs a value"),
        ("vocab a.txt -o v --tokens bytes", "words or chars"),
        ("vocab a.txt -o v --size 1", "at least 2"),
        ("vocab a.txt -o v --vocab w", "--vocab"),
        ("state", "FILE"),
        ("state a b", "one FILE"),
        ("state a --all=no", "no value"),
    ],
)
def test_wrong_usage(line, says):
    write("a.txt", "1 2\n")
    assert fails(*line.split(), status=2, says=[says, "--help"]).stdout == b""
    assert os.listdir() == ["a.txt"]


def test_flags_go_anywhere_in_either_form():
    write("a.txt", "abc\n")
    write("b.txt", "de\n")
    plain = batches("a.txt", "b.txt", "--unroll", 2, "--batch-size", 1)
    assert [batch["tokens"] for batch in plain] == [[[97, 98]], [[99, 0]], [[100, 101]]]
    assert batches("--unroll=2", "a.txt", "--batch-size=1", "b.txt") == plain
    assert batches("--pack=false", "--unroll", 9, "--unroll=2", "--batch-size=1", "?.txt") == plain


def test_double_dash_ends_the_flags():
    write("--help", "x\n")
    assert records(batches("--", "--help", "-", input=b"y\n")) == [[120], [121]]


def test_messages_escape_what_the_user_typed():
    fails("batch", "--\x1b[2J\n", status=2, says=[r"--\x1b[2J\n"])
    fails("batch", "no\nfile\x07", says=[r"no\nfile\x07"])


@pytest.mark.parametrize("command", ["batch --state", "vocab -o"])
@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("data/a.txt", "data/a.txt"),
        ("data/a.txt", "./data/../data/a.txt"),
        ("data/a.txt", "link"),
        ("data", "data/a.txt"),
        ("data/*.txt", "data/a.txt"),
        ("-", "data/a.txt"),
    ],
)
def test_an_input_is_never_overwritten(command, source, target):
    write("data/a.txt", "precious\n")
    os.symlink("data/a.txt", "link")
    with open("data/a.txt") as stdin:
        fails(*command.split(), target, source, stdin=stdin, status=2, says=[target, "inputs"])
    assert Path("data/a.txt").read_text() == "precious\n"


def test_the_vocabulary_is_an_input_too():
    flags = ["--tokens", "words", "--vocab", write("v.txt", "a\n"), "--state", "v.txt"]
    fails("batch", write("a.txt", "a\n"), *flags, status=2, says=["v.txt", "inputs"])


@pytest.mark.parametrize("source", ["data", "data/*", "d*"])
def test_a_checkpoint_may_not_become_an_input(source):
    write("data/a.txt", "a\n")
    fails("batch", source, "--state", "data/job", status=2, says=["data/job", "would be"])
    assert os.listdir("data") == ["a.txt"]


@pytest.mark.parametrize(("source", "state"), [("data/*.txt", "data/job"), ("data", "data/.job")])
def test_a_checkpoint_may_lie_beside_the_inputs(source, state):
    write("data/a.txt", "a\n")
    assert len(batches(source, "--state", state)) == 1
    assert batches(source, "--state", state) == []
