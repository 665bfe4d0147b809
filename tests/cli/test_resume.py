import os
from pathlib import Path

import pytest
from harness import CODECS, batches, fails, parse, prose, run, saved_steps, write

TEXT = prose(600)


@pytest.mark.kernels
@pytest.mark.threads
@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("flags", ["", "--shuffle --pack --targets --epochs 2"])
def test_a_job_in_pieces_equals_the_whole(codec, flags):
    job = ["batch", write("a", TEXT, codec), write("b", prose(100, 2), codec), *flags.split()]
    pieces = b""
    for threads, steps in enumerate([0, 1, 7, 7, 12], 1):
        pieces += run(*job, "--state", "s", "--steps", steps, "--threads", threads).stdout
        assert pieces.count(b"\n") == steps
    last, whole = run(*job, "--state", "s"), run(*job)
    assert pieces + last.stdout == whole.stdout
    assert last.stderr == whole.stderr.rstrip() + "; resumed at step 12\n"
    assert run(*job, "--state", "s").stdout == b""
    assert sorted(os.listdir()) == ["a", "b", "s"]


def test_fewer_steps_than_were_made_makes_none():
    batches(write("a.txt", TEXT), "--state", "s", "--steps", 5)
    assert batches("a.txt", "--state", "s", "--steps", 3) == []
    assert saved_steps("s") == 5


def test_epochs_may_be_raised():
    first = batches(write("a.txt", TEXT), "--state", "s", "--steps", 5)
    assert first + batches("a.txt", "--state", "s", "--epochs", 2) == batches("a.txt", "--epochs=2")


@pytest.mark.parametrize("codec", CODECS)
def test_a_moved_corpus_resumes(codec):
    write("old/a", TEXT, codec)
    write("old/b", prose(100, 2), codec)
    batches("old", "--state", "s", "--steps", 5)
    for name in "ab":
        write(f"new/{name}", Path("old", name).read_bytes())
        os.remove(f"old/{name}")
    done = run("batch", "new", "--state", "s")
    assert parse(done.stdout) == batches("new")[5:]
    assert "warning" not in done.stderr


@pytest.mark.parametrize("codec", CODECS)
def test_a_grown_file_resumes_with_a_warning_up_to_its_old_size(codec):
    whole = batches(write("a.dat", TEXT, codec))
    batches("a.dat", "--state", "s", "--steps", 5)
    with open("a.dat", "ab") as file:
        file.write(Path(write("more", "one more line\n", codec)).read_bytes())
    done = run("batch", "a.dat", "--state", "s")
    warning, _ = done.stderr.splitlines()
    assert warning.startswith("unspool: warning: a.dat")
    assert parse(done.stdout) == whole[5:]


def refused(*args, says):
    """The resume fails before any output, and leaves the checkpoint as it was."""
    before = Path("s").read_bytes()
    assert fails("batch", *args, "--state", "s", says=says).stdout == b""
    assert Path("s").read_bytes() == before


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("change", ["shrunk", "replaced", "added", "missing", "renamed"])
def test_changed_files_are_refused(change, codec):
    files = {"data/first": TEXT, "data/second": prose(100, 2)}
    for name, text in files.items():
        write(name, text, codec)
    whole = batches("data")
    batches("data", "--state", "s", "--steps", 5)

    stored = Path("data/first").read_bytes()
    if change == "shrunk":
        write("data/first", stored[:-100])
    elif change == "replaced":
        write("data/first", stored[:100] + b"?" + stored[101:])
    elif change == "added":
        write("data/third", "more\n")
    elif change == "missing":
        os.remove("data/second")
    else:
        os.rename("data/second", "data/third")
    refused("data", says=[{"added": "third", "missing": "second"}.get(change, "data/")])

    Path("data/third").unlink(missing_ok=True)
    for name, text in files.items():
        write(name, text, codec)
    assert batches("data", "--state", "s") == whole[5:]


def test_a_finished_job_notices_that_its_file_was_replaced():
    batches(write("a", "one\ntwo\n"), "--state", "s")
    assert batches("a", "--state", "s") == []
    refused(write("a", "six\nten\n"), says=["a: ", "replaced"])


@pytest.mark.parametrize(
    ("flag", "old", "new"),
    [
        ("batch-size", "32", "17"),
        ("unroll", "64", "19"),
        ("split", "line", "paragraph"),
        ("targets", "false", "true"),
        ("pack", "false", "true"),
        ("shuffle", "false", "true"),
        ("seed", "123", "456"),
        ("shuffle-window", "64M", "2M"),
        ("skip-header", "11", "12"),
        ("encoding", "latin1", "raw"),
    ],
)
def test_another_stream_option_is_refused_with_both_values(flag, old, new):
    job = [write("a.txt", TEXT), f"--{flag}={old}"]
    batches(*job, "--state", "s", "--steps", 5)
    refused("a.txt", f"--{flag}={new}", says=[flag, old, new])
    assert batches(*job, "--state", "s") == batches(*job)[5:]


def test_another_vocabulary_is_refused():
    job = [write("a.txt", TEXT), "--tokens", "chars", "--vocab", "v.txt"]
    write("v.txt", "<unk>\ne\nt\n")
    batches(*job, "--state", "s", "--steps", 2)
    write("v.txt", "<unk>\nt\ne\n")
    refused(*job, says=["vocab"])


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "longer", "text"])
def test_a_damaged_checkpoint_never_restarts_the_job(damage):
    batches(write("a.txt", TEXT), "--state", "s", "--steps", 5)
    good = Path("s").read_bytes()
    middle = len(good) // 2
    forms = {
        "empty": b"",
        "cut": good[:-1],
        "flipped": good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1 :],
        "longer": good + b"\n",
        "text": TEXT,
    }
    write("s", forms[damage])
    refused("a.txt", says=["unspool: s: "])
    assert fails("state", "s", says=["unspool: s: "]).stdout == b""


@pytest.mark.parametrize("path", ["absent/s", "a.txt/s", "folder", "n" * 300], ids=lambda p: p[:9])
def test_an_unwritable_checkpoint_fails_before_any_output(path):
    os.mkdir("folder")
    assert fails("batch", write("a.txt", TEXT), "--state", path, says=[path]).stdout == b""
