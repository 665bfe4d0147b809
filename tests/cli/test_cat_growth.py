"""unspool cat: files that are still being written."""

import os
import signal
from pathlib import Path

import pytest
from harness import CODECS, compress, fails, parse, prose, run, wait_until, write
from test_cat import tfrecord
from test_cat_files import again, append


@pytest.mark.parametrize("codec", CODECS)
def test_appended_data_and_frames_are_read_once(codec):
    for seed, lines in enumerate([1, 10000, 0, 3, 10000]):
        append("in", compress(prose(lines, seed), codec))
        assert again("in") == prose(lines, seed)


@pytest.mark.parametrize(
    ("first", "rest", "flags", "later"),
    [
        (b"a\nb", b"\nc\n", [], b"c\n"),
        (b"a\nb", b"\r\nc\n", [], b"c\n"),
        (b"a\nb\r", b"\nc\n", [], b"c\n"),
        (b"a\nb\n", b"\nc\n", ["--split", "paragraph"], b"c\n\n"),
        (b"a\nb\n", b"c\n", ["--split", "1K"], b"c\n"),
        (b'{"t":"a"}', b' \n{"t":"b"}\n', ["--field", "t"], b"b\n"),
        (b"a\n\xc3", b"\xa9\n", ["--on-error", "skip"], "é\n".encode()),
        (b"a\n\xff", b"b\nc\n", ["--on-error", "skip"], b"c\n"),
        (b"hea", b"der\na\n", ["--skip-header", 1], b"a\n"),
    ],
)
def test_a_last_record_that_gains_only_its_end_is_not_repeated(first, rest, flags, later):
    run("cat", write("in", first), "--state", "state", *flags)
    append("in", rest)
    done = run("cat", "in", "--state", "state", *flags)
    assert done.stdout == later
    assert "warning" not in done.stderr
    assert f"{int(0xFF in first)} skipped" in done.stderr


@pytest.mark.parametrize(
    ("flags", "key", "whole"),
    [
        ([], "in:2", "bc"),
        (["--split", "paragraph"], "in:1", "a\nbc"),
        (["--split", "file"], "in:1", "a\nbc"),
        (["--reader", "file"], "in", "a\nbc\n"),
    ],
)
def test_a_half_record_that_was_given_comes_again_whole_with_a_warning(flags, key, whole):
    command = [write("in", "a\nb"), "--format", "jsonl", *flags]
    again(*command)
    append("in", b"c\n")
    assert parse(again(*command, warns=f"{key}: ")) == [{"key": key, "text": whole}]
    assert again(*command) == b""


def test_half_a_character_stops_the_job_until_the_rest_comes():
    fails("cat", write("in", b"a\n\xc3"), "--state", "state", says=["in:2", "--hold-back"])
    append("in", b"\xa9\n")
    assert again("in") == "é\n".encode()


def test_what_was_held_back_is_given_by_a_run_that_holds_nothing_back():
    done = run("cat", write("in", "a\nb"), "--state", "state", "--hold-back")
    assert (done.stdout, "1 file held back" in done.stderr) == (b"a\n", True)
    assert again("in") == b"b\n"


TEXT = "\ufeffhé\r\n\r\n字 b\nc d e\n \n"
SKIPPABLE = b"\x50\x2a\x4d\x18\1\0\0\0x"


@pytest.mark.long
@pytest.mark.parametrize(
    ("data", "flags"),
    [
        (TEXT.encode(), []),
        (TEXT.encode(), ["--split", "paragraph"]),
        (TEXT.encode() + b"xyz\n", ["--split", 4]),
        (TEXT.encode("utf-16-le"), ["--encoding", "utf-16le", "--skip-header", 1]),
        *((compress(b"a\nb", codec) + compress(b"\nc\n", codec), []) for codec in CODECS[1:]),
        ((SKIPPABLE + compress(b"a\n", "zstd")) * 2, []),
        (tfrecord(b"ab") + tfrecord(b"c"), ["--reader", "tfrecord"]),
        (b"#abcdef!", ["--reader", "fixed:3,header=1,footer=1"]),
    ],
    ids=lambda value: " ".join(map(str, value)) if isinstance(value, list) else str(len(value)),
)
def test_a_file_that_grows_byte_by_byte_gives_what_the_finished_one_does(data, flags):
    command = ["in", "--format", "jsonl", *flags]
    output = b""
    for byte in data:
        append("in", bytes([byte]))
        output += again(*command, "--hold-back")
    assert output
    assert output + again(*command) == run("cat", *command).stdout


def test_a_growing_line_that_is_too_long_is_skipped_once():
    flags = ["in", "--hold-back", "--max-record", 10, "--on-error", "skip", "--keys"]
    for part, expected in [(b"a\n", b"in:1\ta\n"), (b"x" * 700000, b""), (b"x" * 700000, b"")]:
        append("in", part)
        assert again(*flags) == expected
    append("in", b"\nb\n")
    done = run("cat", *flags, "--state", "state")
    assert (done.stdout, "1 skipped" in done.stderr) == (b"in:3\tb\n", True)


def expect(child, text):
    seen = b""
    while len(seen) < len(text):
        seen += child.stdout.read(len(text) - len(seen)) or b"(the end)"
    assert seen == text


@pytest.mark.threads
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_follow_waits_for_whole_lines_and_new_files_and_stops_cleanly(number, start):
    write("d/m", "1\nhal")
    child = start("cat", "d", "later/*.txt", "--follow", "--state", "state")
    expect(child, b"1\n")
    write("d/a", "new\n")
    expect(child, b"new\n")
    append("d/m", b"f\nunended")
    expect(child, b"half\n")
    os.remove("d/a")
    write("later/x.txt", "late\n", "gzip")
    expect(child, b"late\n")
    child.send_signal(number)
    assert child.wait() == 128 + number
    assert child.stdout.read() == b""
    assert b"4 records" in child.stderr.read()
    assert again("d", "later") == b"unended\n"


def test_follow_writes_its_output_file_at_once_and_ends_at_the_limit(start):
    child = start("cat", write("in", "1\n"), "--follow", "-o", "out", "--limit", 2)
    wait_until(lambda: os.path.exists("out") and Path("out").read_text() == "1\n")
    append("in", b"2\n3\n")
    assert child.wait() == 0
    assert Path("out").read_text() == "1\n2\n"


@pytest.mark.parametrize("reread", [False, True])
def test_follow_notices_a_truncated_file(reread, start):
    child = start("cat", write("in", "one\n"), "--follow", *["--reread"] * reread)
    expect(child, b"one\n")
    write("in", "2\n")
    if reread:
        expect(child, b"2\n")
    else:
        assert child.wait() == 1
        assert b"in: the file was truncated" in child.stderr.read()


def test_a_whole_file_is_held_back_until_it_has_lain_still():
    command = [write("in", "a"), "--reader", "file", "--hold-back"]
    append("in", b"b")
    early = again(*command)
    os.utime("in", (1, 1))
    assert early + again(*command) == b"ab\n"


def test_lines_from_a_slow_pipe_are_not_delayed(start):
    child = start("cat", "-", "--follow")
    child.stdin.write(b"a\nb")
    expect(child, b"a\n")
    child.stdin.close()
    assert (child.stdout.read(), child.wait()) == (b"b\n", 0)
