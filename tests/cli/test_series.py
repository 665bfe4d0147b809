"""Floats with several values a step."""

import numpy as np
import pytest
from harness import batches, fails, records, run, write

pytestmark = pytest.mark.kernels

WIDE = ["--tokens", "floats", "--values", 3]


def series(count):
    rng = np.random.default_rng(3)
    return [rng.integers(-999, 999, (rng.integers(2, 30), 3)) / 4 for _ in range(count)]


def paragraphs(arrays):
    return "\n".join("".join(" ".join(map(str, row)) + "\n" for row in each) for each in arrays)


@pytest.mark.parametrize("codec", ["plain", "lz4"])
@pytest.mark.parametrize("shuffle", [[], ["--shuffle"]])
def test_steps_targets_padding_and_resume(tmp_path, codec, shuffle):
    arrays = series(40)
    path = write(tmp_path / "f", paragraphs(arrays), codec)
    job = [path, *WIDE, "--split", "paragraph", "--targets", "--unroll", 5, "--batch-size", 4]
    job += shuffle
    stream = batches(*job)
    order = sorted if shuffle else list
    assert order(records(stream)) == order(each[:-1].tolist() for each in arrays)
    targets = records([batch | {"tokens": batch["targets"]} for batch in stream])
    assert order(targets) == order(each[1:].tolist() for each in arrays)
    for batch in stream:
        for length, row in zip(batch["length"], batch["targets"], strict=True):
            assert row[length:] == [[0, 0, 0]] * (5 - length)

    state = ["--state", tmp_path / "s"]
    assert batches(*job, *state, "--steps", 7) + batches(*job, *state) == stream


def test_packed_lines(tmp_path):
    path = write(tmp_path / "f", "1 2 3 4 5 6\n7 8 9\n")
    (batch,) = batches(path, *WIDE, "--pack", "--batch-size", 1, "--unroll", 4)
    assert batch["tokens"] == [[[1, 2, 3], [4, 5, 6], [7, 8, 9], [0, 0, 0]]]
    assert batch["position"] == [[0, 1, 0, -1]]


@pytest.mark.parametrize("ending", ["", "\n"])
def test_a_size_split_keeps_every_step(tmp_path, ending):
    steps = np.concatenate(series(9))
    path = write(tmp_path / "f", paragraphs([steps]).strip() + ending)
    found = records(batches(path, *WIDE, "--split", 100))
    assert [step for each in found for step in each] == steps.tolist()


def test_a_missing_number_cannot_shift_the_rest(tmp_path):
    path = write(tmp_path / "f", "1 2 3\n4 5\n6 7 8 9\n")
    fails("batch", path, *WIDE, "--split", "file", says=["f:2: ", "has 2 numbers", "--values"])


def test_nor_can_a_cut(tmp_path):
    path = write(tmp_path / "f", "1 2 3 " * 20 + "\n7 8 9\n")
    fails("batch", path, *WIDE, "--split", 12, says=["f:1: ", "--split cuts this line"])
    found = records(batches(path, *WIDE, "--split", 12, "--on-error", "skip"))
    assert found == [[[7, 8, 9]]]


def test_peek_shows_the_first_values_of_each_step(tmp_path):
    path = write(tmp_path / "f", "1 2 3 4 5 6\n")
    assert "1.0,2.0,3.0 4.0,5.0,6.0" in run("peek", path, *WIDE).stdout.decode()
    assert "1.0,2.0,3.0,4.0,… " in run("peek", path, *WIDE, "--values", 6).stdout.decode()


def test_only_floats_have_values(tmp_path):
    fails("batch", write(tmp_path / "f", "1"), "--values", 2, status=2, says=["--tokens floats"])


def test_lines_of_one_step_do_not_vanish_without_a_word(tmp_path):
    job = ["batch", write(tmp_path / "f", "1 2 3\n4 5 6\n"), *WIDE, "--targets"]
    assert run(*job, "--epochs", 0).stderr.count("if each line is one step, use --split") == 1
    for _ in range(2):
        assert "warning" not in run(*job, "--split", "file", "--state", tmp_path / "s").stderr


@pytest.mark.parametrize(
    ("line", "advice"),
    [("1,2,3", "white space"), ("-1,5;2;3", "white space"), ("x,y,z", "--skip-header")],
)
def test_a_table_from_a_spreadsheet_is_explained(tmp_path, line, advice):
    fails("batch", write(tmp_path / "f", line), *WIDE, says=["f:1: ", advice])


def test_a_number_that_is_too_large_is_not_taken_for_a_header(tmp_path):
    done = fails("batch", write(tmp_path / "f", "1e39\n"), "--tokens", "floats")
    assert "f:1: '1e39' is not a finite decimal number that fits float32" in done.stderr
    assert "header" not in done.stderr.replace(str(tmp_path), "")
