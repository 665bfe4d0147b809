import gzip
import json
import os
import zlib
from pathlib import Path

import pytest

import unspool

RECORDED = Path(__file__).resolve().parents[1] / "readers" / "tensorflow"
CASES = json.loads((RECORDED / "expected.json").read_text())["cases"]
FRAMES = (RECORDED / "five.plain.tfrecord").read_bytes()


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['reader']}-{case['file']}")
def test_keys_and_values_are_tensorflows_from_any_state(case, monkeypatch):
    monkeypatch.chdir(RECORDED)
    want = [(key, bytes.fromhex(value)) for key, value in case["records"]]
    kind = getattr(unspool, case["reader"])
    first, second = (kind(case["file"], **case["options"]) for _ in range(2))
    for done in range(len(want) + 1):
        second.load_state_dict(first.state_dict())
        assert list(second) == want[done:]
        assert (second.num_records_produced, second.num_work_units_completed) == (len(want), 1)
        assert first.read_up_to(1) == want[done : done + 1]


def test_damage_comes_after_the_good_records_and_reading_goes_on():
    Path("cut").write_bytes(FRAMES[:40])
    Path("good").write_bytes(FRAMES[:19])
    reader = unspool.TFRecordReader(["cut", "good"])
    assert reader.read_up_to(9) == [("cut:0", b"abc"), ("cut:19", b"")]
    with pytest.raises(unspool.DataError, match="cut:35: the file is cut short"):
        next(reader)
    assert list(reader) == [("good:0", b"abc")]
    with pytest.raises(unspool.RecordError, match="3 bytes are over max_record"):
        next(unspool.TFRecordReader("good", max_record=2))


@pytest.mark.parametrize(("name", "compress"), [("gzip", gzip.compress), ("zlib", zlib.compress)])
def test_compression_is_named(name, compress):
    Path("f").write_bytes(stored := compress(b"ab\ncd\n"))
    assert list(unspool.WholeFileReader("f")) == [("f", stored)]
    assert list(unspool.WholeFileReader("f", compression=name)) == [("f", b"ab\ncd\n")]
    assert next(unspool.FixedLengthRecordReader("f", 3, compression=name)) == ("f:0", b"ab\n")
    assert next(unspool.TextLineReader("f", compression=name)) == ("f:1", b"ab")
    for other in ("lz4", "zstd"):
        with pytest.raises(unspool.DataError, match=f"compression is {other}"):
            next(unspool.TFRecordReader("f", compression=other))


def test_wrong_options_and_another_readers_state_are_refused():
    Path("f").write_bytes(FRAMES)
    with pytest.raises(unspool.ArgumentError, match="not 'xz'"):
        unspool.TFRecordReader("f", compression="xz")
    with pytest.raises(unspool.ArgumentError, match="record_bytes must be from 1"):
        unspool.FixedLengthRecordReader("f", 0)
    with pytest.raises(unspool.MismatchError, match="'file', but the state was saved with 'tfr"):
        unspool.WholeFileReader("f").load_state_dict(unspool.TFRecordReader("f").state_dict())


def test_a_frame_from_a_pipe_comes_before_the_pipe_ends():
    source, sink = os.pipe()
    with unspool.TFRecordReader(f"/dev/fd/{source}") as reader:
        os.write(sink, FRAMES[:25])
        assert [value for _, value in reader.read_up_to(9)] == [b"abc"]
        os.write(sink, FRAMES[25:35])
        os.close(sink)
        assert [value for _, value in reader] == [b""]
    os.close(source)
