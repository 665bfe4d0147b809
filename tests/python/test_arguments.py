"""Every call takes numbers, times and dtypes alike, and names the argument that is wrong."""

import numpy as np
import pytest

import unspool


def saver(**given):
    fields = {"x": unspool.Field("int32")}
    return unspool.StateSaver(**{"batch_size": 1, "unroll": 1, "sequences": fields} | given)


def fixed(record_bytes=1, **given):
    return unspool.FixedLengthRecordReader("text.txt", record_bytes, **given)


def on_text(call, *more):
    return lambda **given: call("text.txt", *more, **given)


NUMBERS = [
    (on_text(unspool.Pipeline), "batch_size unroll steps epochs skip_header max_record seed"),
    (on_text(unspool.export_batches, "out"), "steps unroll"),
    (on_text(unspool.check), "max_problems unroll"),
    (lambda unrolls: unspool.check("text.txt", unrolls=[unrolls]), "unrolls"),
    (on_text(unspool.TextLineReader), "skip_header max_record"),
    (fixed, "record_bytes header_bytes footer_bytes hop_bytes max_record"),
    (saver, "batch_size unroll capacity"),
    (lambda **given: saver().insert("key", {"x": [1]}, **given), "epoch"),
]
COUNTS = [
    (lambda chunk_size: unspool.Ingest("text.txt", chunk_size=chunk_size).take(), "chunk_size"),
    (lambda most: unspool.Ingest("text.txt").take(most), "most"),
    (lambda most: unspool.TextLineReader("text.txt").read_up_to(most), "most"),
]
TIMES = [
    (on_text(unspool.encode, "out"), "save_every"),
    (lambda timeout: unspool.Ingest("text.txt").take(timeout=timeout), "timeout"),
    (lambda timeout: saver().insert("key", {"x": [1]}, timeout=timeout), "timeout"),
]


def refuses(call, name, value, error):
    with pytest.raises(error, match=f"^{name} "):
        call(**{name: value})


@pytest.mark.parametrize(("call", "names"), NUMBERS)
def test_a_number_out_of_range_is_named(text, call, names):
    for name in names.split():
        for value in (1 << 64, -(1 << 64), -2):
            refuses(call, name, value, unspool.ArgumentError)
        for value in (1.0, True):
            refuses(call, name, value, TypeError)


def test_the_librarys_own_limits_use_the_same_names(text):
    with pytest.raises(unspool.ArgumentError, match=r"\bunroll\b"):
        saver(unroll=1 << 40)
    with pytest.raises(unspool.ArgumentError, match="^epoch "):
        saver().insert("key", {"x": [1]}, epoch=1 << 31)


def test_the_commands_flags_are_spelled_as_keywords(text):
    refuses(on_text(unspool.encode), "output", text, unspool.ArgumentError)
    for call in on_text(unspool.encode, "out"), on_text(unspool.Ingest):
        for path in text, "-":
            refuses(call, "state_file", path, unspool.ArgumentError)


@pytest.mark.parametrize(("call", "name"), COUNTS)
def test_a_count_may_be_any_size_from_1(text, call, name):
    assert len(call(1 << 64)) == 300
    refuses(call, name, 0, unspool.ArgumentError)
    refuses(call, name, 1.0, TypeError)


@pytest.mark.parametrize(("call", "name"), TIMES)
def test_a_time_may_be_any_length_from_0(text, call, name):
    for value in (10**400, float("inf"), np.float32(9)):
        call(**{name: value})
    for value in (-1, float("nan")):
        refuses(call, name, value, unspool.ArgumentError)
    refuses(call, name, "1", TypeError)


def test_a_dtype_may_have_any_of_numpys_spellings(text):
    for dtype in ("<u4", "u4", "uint32", np.uint32, np.dtype("<u4")):
        assert (
            unspool.encode(text, "out.npy", dtype=dtype).dtype == np.load("out.npy").dtype == "u4"
        )
    assert next(unspool.Pipeline(text, dtype="<i8")).tokens.dtype == np.int64
    for dtype in (">u2", "<i2", "u2,,", 16):
        refuses(on_text(unspool.encode, "out"), "dtype", dtype, unspool.ArgumentError)


def test_a_traceback_gives_the_name_to_catch():
    assert repr(unspool.RecordError) == "<class 'unspool.RecordError'>"
