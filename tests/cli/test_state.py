import os

import pytest
from harness import batches, fails, run, write


def state(*args):
    return [" ".join(line.split()) for line in run("state", *args).stdout.decode().split("\n")]


@pytest.mark.parametrize("codec", ["plain", "gzip"])
def test_it_shows_counts_options_files_and_rows(codec):
    size = os.path.getsize(write("data/a\x1b.txt", "abcdefghij\nkl\nmnop\nqr\n", codec))
    flags = ["--batch-size", 2, "--unroll", 4, "--seed", 9, "--epochs", 3, "--steps", 2]
    batches("data", *flags, "--state", "s")
    os.remove("data/a\x1b.txt")

    lines = state("s")
    assert lines[1:6] == ["steps 2", "sequences 3", "tokens 14", "skipped 0", "replaced 0"]
    options = {"--batch-size 2", "--unroll 4", "--seed 9", "--epochs 3", "--pack false"}
    assert options <= set(lines)
    assert not any(line.startswith("--threads") for line in lines)
    assert f"files: 1, {size} B" in lines
    assert rf"0 {size} a\x1b.txt (open)" in lines
    assert lines[-4:] == [
        "rows: 2, 1 in the middle of a sequence",
        "row sequence epoch done length record",
        r"0 0 0 8 10 a\x1b.txt:1",
        "",
    ]


def test_a_shuffled_row_is_named_as_its_key_is():
    write("a", "first line\nsecond line\nthird line\n")
    (batch,) = batches("a", "--shuffle", "--batch-size=3", "--unroll=2", "--steps=1", "--state=s")
    keys = [key.split(":")[1] for key in batch["key"]]
    assert [line.split()[-1] for line in state("s")[-4:-1]] == keys


def test_a_finished_job():
    batches(write("a", "text\n"), "--state", "s")
    assert {"input all read", "rows: 32, 0 in the middle of a sequence"} <= set(state("s"))


def test_many_files_and_rows_stay_short_unless_all_are_asked_for():
    for i in range(600):
        write(f"data/f{i:03}", "some text\n")
    batches("data", "--batch-size", 500, "--unroll", 2, "--steps", 1, "--state", "s")
    short, full = state("s"), state("s", "--all")
    assert len(short) < 70
    assert {"files: 600, 6.0 kB", "... and 490 more (--all lists them)"} <= set(short)
    assert sum(" f" in line and line[0].isdigit() for line in full) == 600 + 500
    assert not any("more" in line for line in full)


def test_a_missing_checkpoint():
    fails("state", "absent", says=["absent", "No such file"])
