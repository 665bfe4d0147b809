import gzip
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import unspool

RECORDS = [("a.txt:1", b"one"), ("a.txt:2", b""), ("a.txt:3", b"\xff\0"), ("b.gz:1", b"four")]


@pytest.fixture(autouse=True)
def files(in_empty_folder):
    Path("a.txt").write_bytes(b"\xef\xbb\xbfone\r\n\n\xff\0")
    Path("b.gz").write_bytes(gzip.compress(b"four\n"))


def test_lines_keys_and_counters():
    with unspool.TextLineReader("[ab].*") as reader:
        assert list(reader) == RECORDS
        assert (reader.num_records_produced, reader.num_work_units_completed) == (4, 2)
    with pytest.raises(unspool.ClosedError):
        next(reader)
    with pytest.raises(FileNotFoundError, match="no file matches"):
        unspool.TextLineReader("*.none")


def test_read_up_to_stays_in_one_file():
    reader = unspool.TextLineReader([Path("a.txt"), "b.gz"])
    parts = [reader.read_up_to(most) for most in (2, 2**70, 5, 5)]
    assert parts == [RECORDS[:2], RECORDS[2:3], RECORDS[3:], []]
    with pytest.raises(unspool.ArgumentError):
        reader.read_up_to(0)


def test_options():
    Path("wide").write_text("head\né\n", encoding="utf-16")
    reader = unspool.TextLineReader("wide", skip_header=1, encoding="utf-16")
    assert list(reader) == [("wide:2", "é".encode())]


def test_goes_on_after_an_error():
    reader = unspool.TextLineReader(["none", "b.gz", "a.txt"], max_record=3)
    with pytest.raises(FileNotFoundError):
        next(reader)
    with pytest.raises(unspool.RecordError) as caught:
        next(reader)
    assert (caught.value.file, caught.value.line) == ("b.gz", 1)
    assert next(reader) == RECORDS[0]


def test_resumes_at_every_line():
    reader = unspool.TextLineReader(["a.txt", "b.gz"])
    for done in range(5):
        resumed = unspool.TextLineReader(["a.txt", "b.gz"])
        resumed.load_state_dict(reader.state_dict())
        assert list(resumed) == RECORDS[done:]
        next(reader, None)
    for wrong in ({}, None):
        with pytest.raises(unspool.DataError):
            reader.load_state_dict(wrong)


def test_threads_share_the_lines(text):
    reader = unspool.TextLineReader([text] * 5)
    with ThreadPoolExecutor(3) as pool:
        seen = [record for part in pool.map(list, [reader] * 3) for record in part]
    assert sorted(seen) == sorted(unspool.TextLineReader([text] * 5))


def test_a_pipe_has_counters_but_no_state():
    source, sink = os.pipe()
    os.write(sink, b"x\ny\n")
    os.close(sink)
    reader = unspool.TextLineReader([f"/dev/fd/{source}", "b.gz"])
    assert next(reader)[1] == b"x"
    assert reader.num_records_produced == 1
    with pytest.raises(unspool.ArgumentError, match="pipe"):
        reader.state_dict()
    assert [value for _, value in reader] == [b"y", b"four"]
    os.close(source)
