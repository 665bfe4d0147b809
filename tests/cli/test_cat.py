"""unspool cat: its records and formats, and its state and output across stops."""

import base64
import json
import os
import pty
import random
import resource
import signal
import time
from pathlib import Path

import pytest
from harness import CODECS, compress, fails, parse, prose, run, tfrecord, wait_until, write

JOB = ["--state", "state", "-o", "out"]


def cat(*args, **more):
    return run("cat", *args, **more).stdout


@pytest.mark.threads
@pytest.mark.parametrize("codec", CODECS)
def test_lines_come_out_as_they_went_in(codec):
    text = b"\n" + prose(20000).replace(b"e\n", b"e\n\n \t\n")
    assert cat(write("in", text, codec)) == text
    assert cat("-", input=compress(text, codec)) == text
    assert cat(write("crlf", b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"), codec)) == text
    keyed = b"".join(b"in:%d\t%s\n" % pair for pair in enumerate(text.split(b"\n")[:-1], 1))
    assert cat("in", "--keys") == keyed


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("data", "flags", "expected"),
    [
        (b"", [], []),
        (b"\xef\xbb\xbf", [], []),
        (b"\n", [], [(1, "")]),
        (b"a\n\nb", [], [(1, "a"), (2, ""), (3, "b")]),
        (b"h\nh\na\n", ["--skip-header", 2], [(3, "a")]),
        (b"h\na\n", ["--reader", "lines,header=1"], [(2, "a")]),
        (b"a\nb\0\0c\0", ["--delimiter", "\\0"], [(1, "a\nb"), (2, ""), (3, "c")]),
        (b"\na\r\nb\n \n\nc", ["--split", "paragraph"], [(2, "a\nb"), (6, "c")]),
        (b"a\n\nb\n", ["--split", "file"], [(1, "a\n\nb")]),
        (b"aa\nbb\ncc\nd", ["--split", 5], [(1, "aa\nbb"), (3, "cc\nd")]),
        ("é\n".encode("utf-16"), ["--encoding", "utf-16"], [(1, "é")]),
        (b'{"a":{"b":"x\\n"}}\n\n{"a":{"b":""}}', ["--field", "a.b"], [(1, "x\n"), (3, "")]),
        (b"a\n\xff\nb\n", ["--on-error", "skip"], [(1, "a"), (3, "b")]),
        (b"a\n\xff\n", ["--on-error", "replace"], [(1, "a"), (2, "\ufffd")]),
        (b"a\nlong\n\n", ["--on-error", "skip", "--max-record", 2], [(1, "a"), (3, "")]),
        (b"#ab\n\0", ["--reader", "fixed:2,header=1"], [(0, "ab"), (1, "\n\0")]),
        (tfrecord(b"ab") + tfrecord(b""), ["--reader", "tfrecord"], [(0, "ab"), (18, "")]),
    ],
)
def test_the_flags_decide_the_records_at_once_and_one_a_run(data, flags, expected):
    wanted = [{"key": f"in:{number}", "text": text} for number, text in expected]
    command = [write("in", data), "--format", "jsonl", *flags]
    assert parse(cat(*command)) == wanted
    for record in [*wanted, None]:
        assert parse(cat(*command, "--state", "state", "--limit", 1)) == [record] * bool(record)


def test_formats_keep_binary_and_multi_line_records_apart():
    contents = [bytes(range(255, 255 - size, -1)) for size in range(6)] + [b"a\nb\n"]
    names = [write(f"d/{i}", data) for i, data in enumerate(contents)]
    lines = [base64.b64encode(data) + b"\n" for data in contents]
    assert cat("d", "--reader", "file", "--format", "base64") == b"".join(lines)
    assert cat("d/3", "--reader", "file", "--format", "base64", "--keys") == b"d/3\t" + lines[3]
    assert parse(cat(*names[-2:], "--reader", "file", "--format", "jsonl")) == [
        {"key": "d/5", "base64": lines[5].decode().strip()},
        {"key": "d/6", "text": "a\nb\n"},
    ]
    assert cat(write("p", "a\nb\n\n\nc\n"), "--split", "paragraph") == b"a\nb\n\nc\n\n"


def test_an_odd_path_stays_in_its_column():
    name = write(os.fsdecode(b'a\t"\n\xff'), "x\n")
    assert cat(name, "--keys") == b'a\\t"\\n\\xff:1\tx\n'
    assert json.loads(cat(name, "--format", "jsonl"))["key"] == 'a\\t"\\n\\xff:1'


@pytest.mark.parametrize(
    ("form", "shown"),
    [
        ("text", b"in\\x7f:1\t\\x1b[2J\ta\\u009b\\x7f\r\n"),
        ("jsonl", b'{"key":"in\\u007f:1","text":"\\u001B[2J\\ta\\u009B\\u007f"}\r\n'),
    ],
)
def test_a_terminal_gets_no_control_characters(form, shown):
    ours, theirs = pty.openpty()
    cat(write("in\x7f", "\x1b[2J\ta\x9b\x7f\n"), "--keys", "--format", form, stdout=theirs)
    seen = b""
    while not seen.endswith(b"\n"):
        seen += os.read(ours, 100)
    assert seen.endswith(shown)
    os.close(ours)
    os.close(theirs)
    assert cat("in\x7f") == "\x1b[2J\ta\x9b\x7f\n".encode()


@pytest.mark.long
@pytest.mark.parametrize("split", ["line", "paragraph", "1K"])
@pytest.mark.parametrize("codec", CODECS)
def test_runs_with_limits_add_up_to_one_run(codec, split):
    write("d/a", prose(15000).replace(b"e\n", b"e\n\n"), codec)
    write("d/b", "last")
    command = ["d", "--keys", "--split", split]
    whole = cat(*command)
    total = len(parse(cat(*command, "--format", "jsonl")))
    for limit in [0, 1, total // 2, total // 3, total]:
        done = run("cat", *command, *JOB, "--limit", limit)
    assert Path("out").read_bytes() == whole
    assert f"{total - 1 - total // 2 - total // 3} records ({total} in all)" in done.stderr


@pytest.mark.parametrize("codec", ["plain", "gzip"])
def test_a_killed_job_ends_with_the_output_of_an_unbroken_one(codec, start):
    text = prose(20000)
    for name in "abc":
        write(f"d/{name}", compress(text, codec) * 3)
    command = ["d", "--format", "jsonl"]
    rng = random.Random(5)
    for _ in range(6):
        child = start("cat", *command, *JOB)
        time.sleep(rng.uniform(0, 0.03))
        child.kill()
        child.wait()
        cat(*command, *JOB, "--limit", rng.randrange(20000))
    cat(*command, *JOB)
    assert Path("out").read_bytes() == cat(*command)
    assert sorted(os.listdir()) == ["d", "out", "state"]


@pytest.mark.threads
def test_a_pipe_that_closes_gets_records_again_and_misses_none(start):
    text = prose(30000)
    child = start("cat", write("in", text), "--state", "state")
    assert text.startswith(child.stdout.read(10))
    child.stdout.close()
    assert child.wait() == 128 + signal.SIGPIPE
    assert cat("in", "--state", "state") == text


@pytest.mark.parametrize("room", [50, 300000])
def test_a_full_disk_stops_the_job_and_a_rerun_completes_it(room):
    text = prose(20000)
    cat(write("in", text), *JOB, "--limit", 1)

    def shrink_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    fails("cat", "in", *JOB, preexec_fn=shrink_disk, says=["cannot write: File too large"])
    cat("in", *JOB)
    assert Path("out").read_bytes() == text


@pytest.mark.parametrize("way_on", ["skip", "mend"])
def test_a_bad_record_leaves_the_state_usable(way_on):
    before = prose(10000)
    write("in", before + b"bad \xff\nafter\n")
    for _ in range(2):
        fails("cat", "in", *JOB, says=["in:10001: invalid UTF-8", "--on-error"])
        assert Path("out").read_bytes() == before
    if way_on == "mend":
        os.rename(write("new", before + b"after\n"), "in")
    done = run("cat", "in", *JOB, "--on-error", "skip")
    assert Path("out").read_bytes() == before + b"after\n"
    assert f"{int(way_on == 'skip')} skipped" in done.stderr


def test_a_job_that_has_given_nothing_may_change_its_flags():
    fails("cat", write("in", "é\n".encode("utf-16")), *JOB, says=["--encoding"])
    cat("in", *JOB, "--encoding", "utf-16")
    assert Path("out").read_text() == "é\n"


def test_a_download_that_was_cut_short_goes_on_when_it_is_whole():
    text = prose(20000)
    packed = compress(text, "gzip")
    fails("cat", write("in", packed[:-90000]), *JOB, says=["in: byte", "cut short"])
    assert 0 < Path("out").stat().st_size < len(text)
    cat(write("in", packed), *JOB)
    assert Path("out").read_bytes() == text


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ([*JOB, "--split", "paragraph"], "--split line"),
        ([*JOB, "--encoding", "raw"], "--encoding utf-8"),
        ([*JOB, "--reader", "fixed:2"], "--reader lines"),
        ([*JOB, "--keys"], "--format text --keys"),
        (["--state", "state"], "with an output file"),
        (["--state", "state", "-o", "other"], "other: the output is missing"),
    ],
)
def test_a_rerun_with_other_flags_is_refused(flags, says):
    cat(write("in", "a\nb\n"), *JOB, "--limit", 1)
    fails("cat", "in", *flags, says=[says])
    cat("in", *JOB)
    assert Path("out").read_text() == "a\nb\n"


@pytest.mark.parametrize("content", ["", "A\n", "a\nmine\n"])
def test_an_output_that_someone_changed_is_refused_and_kept(content):
    cat(write("in", "a\nb\n"), *JOB, "--limit", 1)
    write("out", content)
    fails("cat", "in", *JOB, says=["out: the output"])
    assert Path("out").read_text() == content


@pytest.mark.parametrize(
    "flags",
    [
        ["d", "-o", "d/out"],
        ["d/*", "--state", "d/state"],
        ["d/a", "-o", "d/../d/a"],
        ["d", "-o", "x", "--state", "x"],
        ["-", "--state", "state"],
        ["-", "d", "--follow"],
        ["d", "--state", "-"],
        ["d", "--format", "csv"],
        ["d", "--reader", "csv"],
        ["d", "--reader", "file", "--split", "paragraph"],
        ["d", "--limit", "-1"],
        ["d", "--shuffle"],
    ],
)
def test_wrong_usage_touches_nothing(flags):
    write("d/a", "a\n")
    fails("cat", *flags, status=2)
    assert (os.listdir(), os.listdir("d"), Path("d/a").read_text()) == (["d"], ["a"], "a\n")


def test_standard_output_among_the_inputs_is_refused():
    write("d/a", "a\n")
    with open("d/out", "wb") as out:
        fails("cat", "d", stdout=out, status=2, says=["standard output is one of the inputs"])


def test_two_runs_cannot_share_a_state(start):
    first = start("cat", write("in", "a\n"), "--state", "state", "--follow")
    assert first.stdout.read(2) == b"a\n"
    fails("cat", "in", "--state", "./state", says=["another run is using this state"])
    wait_until(lambda: b"records    1\n" in run("state", "state").stdout)
    first.kill()
    first.wait()
    assert cat("in", "--state", "state") == b""


def test_the_state_is_described_and_its_damage_named():
    cat(write("a", "1\n2\n"), write("b", "3\n4\n"), *JOB, "--limit", 3)
    shown = " ".join(run("state", "state").stdout.decode().split())
    for part in ["ingestion", "records 3", "output 6 bytes", "4 2 a 4 1 b (unfinished)"]:
        assert part in shown
    fails("batch", "a", "--state", "state", says=["not an unspool checkpoint"])
    good = Path("state").read_bytes()
    for bad in [b"", good[:-1], good[:40] + bytes([good[40] ^ 1]) + good[41:], b"x" * 99]:
        write("state", bad)
        fails("cat", "a", "b", *JOB, says=["state: ", "damaged"])
        fails("state", "state", says=["damaged"])
    assert Path("out").read_text() == "1\n2\n3\n"
