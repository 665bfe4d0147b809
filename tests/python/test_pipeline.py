import copy
import gzip
import inspect
import warnings
from pathlib import Path

import numpy as np
import pytest
from streams import SMALL, from_command, plain, run, script, stream, write_prose

import unspool


@pytest.mark.parametrize(
    "options",
    [
        {},
        SMALL | {"targets": True, "epochs": 2},
        SMALL | {"targets": True, "pack": True},
        SMALL | {"shuffle": True, "seed": 2**64 - 1, "shuffle_window": "1M"},
        SMALL | {"split": 256, "skip_header": 3, "threads": 2},
        SMALL | {"split": "1K", "encoding": "raw", "delimiter": " "},
        SMALL | {"tokens": "words", "vocab": Path("words.txt"), "targets": True},
    ],
    ids=str,
)
def test_gives_the_commands_batches(text, options):
    run("vocab", text, "--size", 50, "-o", "words.txt")
    expected = from_command(text, **options)
    assert expected
    assert stream(unspool.Pipeline(text, **options)) == expected


def test_json_lines_token_files_and_wide_floats():
    Path("a.jsonl").write_text('{"m": {"t": "1 2 3 4\\n5 6"}}\n')
    wide = {"field": "m.t", "tokens": "floats", "values": 2, "batch_size": 1, "unroll": 3}
    (batch,) = unspool.Pipeline("a.jsonl", **wide, targets=True)
    assert batch.targets.tolist() == [[[3, 4], [5, 6], [0, 0]]]
    assert batch.mask.tolist() == [[True, True, False]]

    np.save("ids.npy", [7, 8, 0, 9])
    (batch,) = unspool.Pipeline("ids.npy", tokens="npy", end_token=0, batch_size=2, unroll=2)
    assert batch.tokens.tolist() == [[7, 8], [9, 0]]


def test_takes_a_path_a_glob_a_directory_or_a_list():
    Path("corpus").mkdir()
    first = write_prose("corpus/a.txt", 20)
    Path("corpus/b.gz").write_bytes(gzip.compress(b"one\ntwo\n"))
    expected = from_command(first, "corpus/b.gz")
    for files in ("corpus", Path("corpus/*"), b"corpus/*", [Path(first), "corpus/*.gz"]):
        assert stream(unspool.Pipeline(files)) == expected
    assert stream(unspool.Pipeline(iter(sorted(Path("corpus").iterdir())))) == expected
    with pytest.raises(TypeError, match="set"):
        unspool.Pipeline({first})
    with pytest.raises(unspool.ArgumentError, match="no input file"):
        unspool.Pipeline([])
    with pytest.raises(ValueError, match="null byte"):
        unspool.Pipeline(first + "\0more")


def test_keys_name_a_file_that_is_not_utf8():
    Path("caf\udce9").write_text("x\n")
    assert next(unspool.Pipeline(b"caf\xe9", pack=True)).key[0] == "caf\udce9:1"


@pytest.mark.parametrize("delimiter", ["\0", b"\xff", "\\x00", "\r"])
def test_a_delimiter_is_any_byte(delimiter):
    byte = {"\0": b"\0", b"\xff": b"\xff", "\\x00": b"\0", "\r": b"\r"}[delimiter]
    Path("in").write_bytes(b"ab" + byte + b"c")
    batch = next(unspool.Pipeline("in", batch_size=2, delimiter=delimiter, encoding="raw"))
    assert batch.length.tolist() == [2, 1]


@pytest.mark.parametrize(
    ("options", "error", "says"),
    [
        ({"batchsize": 4}, TypeError, "did you mean 'batch_size'"),
        ({"batch_size": 0}, unspool.ArgumentError, "^batch_size takes a whole number"),
        ({"batch_size": 4.0}, TypeError, "batch_size takes"),
        ({"batch_size": True}, TypeError, "batch_size takes"),
        ({"steps": 1.5}, TypeError, "steps takes an int"),
        ({"steps": -1}, unspool.ArgumentError, "steps takes a whole number"),
        ({"state": "job.state"}, TypeError, "call load"),
        ({"shuffle": "no"}, TypeError, "True or False"),
        ({"tokens": "words"}, unspool.ArgumentError, "vocab"),
        ({"dtype": "int16"}, unspool.ArgumentError, "int32 or int64"),
        ({"dtype": "int64", "tokens": "floats"}, unspool.ArgumentError, "float32"),
    ],
    ids=str,
)
def test_refuses_wrong_keywords(text, options, error, says):
    with pytest.raises(error, match=says):
        unspool.Pipeline(text, **options)


def test_none_and_numpy_values_are_accepted(text):
    data = unspool.Pipeline(text, batch_size=np.int64(4), unroll=None, targets=np.True_)
    assert next(data).targets.shape == (4, 64)
    assert (data.batch_size, data.rows, data.unroll, data.step) == (4, 4, 64, 1)
    assert (data.shards, data.rank, data.world) == (1, 0, 1)


def test_the_docstring_lists_the_keywords():
    assert "unroll (N): steps in each row of a batch [64]" in inspect.getdoc(unspool.Pipeline)


@pytest.mark.parametrize("steps", [0, 7, 10**6])
def test_steps_counts_the_batches_before_a_resume(text, steps):
    expected = from_command(text, steps=steps, **SMALL)
    assert stream(unspool.Pipeline(text, steps=steps, **SMALL)) == expected
    early = unspool.Pipeline(text, steps=3, **SMALL)
    assert len(list(early)) == 3
    with pytest.warns(unspool.InputWarning, match="steps= gives more"):
        assert list(early) == []
    resumed = unspool.Pipeline(text, steps=steps, **SMALL)
    resumed.load_state_dict(early.state_dict())
    assert stream(copy.copy(resumed)) == stream(resumed) == expected[3:]


def test_a_second_loop_goes_on_and_the_end_stays(text):
    data = unspool.Pipeline(text, **SMALL)
    first = plain(next(iter(data)))
    assert [first, *stream(data)] == from_command(text, **SMALL)
    with pytest.warns(unspool.InputWarning, match="epochs="):
        assert list(data) == []


def test_close_keeps_batches_and_refuses_the_rest(text):
    with unspool.Pipeline(text, **SMALL) as data:
        batch = next(data)
    assert data.closed
    data.close()
    assert plain(batch) == from_command(text, **SMALL)[0]
    for call in (data.__next__, data.state_dict, data.idle_batch):
        with pytest.raises(unspool.ClosedError):
            call()


def test_a_bad_record_raises_at_its_turn_with_file_and_line():
    Path("a: b.txt").write_bytes(b"one\ntwo\n\xff\nfour\n")
    Path("in.txt").write_bytes(b"one\ntwo\n\xff\nfour\n")
    for name in ("in.txt", "a: b.txt"):
        data = unspool.Pipeline(name, batch_size=1)
        assert [next(data).step, next(data).step] == [0, 1]
        for _ in range(2):
            with pytest.raises(unspool.RecordError, match="on_error skip") as caught:
                next(data)
            assert (caught.value.file, caught.value.line) == (name, 3)
    data = unspool.Pipeline("in.txt", batch_size=1, on_error="skip")
    assert len(list(data)) == 3
    assert data.progress == unspool.Progress(3, 3, 10, 1, 0, 0, 15, 15)


def test_missing_and_damaged_files_are_ordinary_exceptions(text):
    with pytest.raises(FileNotFoundError) as missing:
        unspool.Pipeline("none/*.txt")
    assert missing.value.file == "none/*.txt"
    Path("cut.gz").write_bytes(gzip.compress(Path(text).read_bytes())[:-20])
    with pytest.raises(unspool.DataError) as damaged:
        list(unspool.Pipeline("cut.gz"))
    assert (damaged.value.file, damaged.value.line) == ("cut.gz", None)


def test_warnings_point_at_the_caller():
    Path("in").write_bytes(b"a\rb\n")
    with pytest.warns(unspool.InputWarning, match="^in: a CR without LF") as caught:
        next(unspool.Pipeline("in"))
    assert [warning.filename for warning in caught] == [__file__]


def test_a_warning_that_is_an_error_loses_no_batch():
    Path("in").write_bytes(b"a\rb\nc\n")
    data = unspool.Pipeline("in", batch_size=1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert next(data).step == 0
        with pytest.raises(unspool.InputWarning):
            next(data)
        assert next(data).step == 1


def test_vocabulary(text):
    Path("words.txt").write_text("<unk>\n<eos>\n字\n", encoding="utf-8")
    data = unspool.Pipeline(text, tokens="words", vocab="words.txt")
    assert data.vocabulary == ["<unk>", "<eos>", "字"]
    assert unspool.Pipeline(text).vocabulary is None
    Path("tokenizer.json").write_text(
        '{"model": {"vocab": {"Ġ": 0, "Ã": 1}, "merges": []},'
        ' "pre_tokenizer": {"type": "ByteLevel"}}',
        encoding="utf-8",
    )
    data = unspool.Pipeline(text, tokens="bpe", vocab="tokenizer.json")
    assert data.vocabulary == [b" ", b"\xc3"]


def test_the_first_batch_imports_little(text):
    loaded = script(f"""
        import sys
        next(unspool.Pipeline({text!r})).tokens
        print(*sys.modules)
    """).split()
    assert not {"torch", "multiprocessing", "numpy.typing"} & set(loaded)
