import json
import os
import pty
import re
import signal
import struct
import subprocess
from pathlib import Path

import pytest
from harness import CODECS, PATIENCE, PROGRAM, batches, compress, fails, prose, run, tfrecord, write

pytestmark = pytest.mark.kernels

HOSTILE = "\x1b[2J\x7f\x9b\u202e\u200f\u2066"


def check(*args, status=0, **more):
    output = run("check", *args, "--json", status=status, **more).stdout
    assert re.fullmatch(rb"[ -~\n]+", output)
    return json.loads(output)


def places(report):
    return [(p["kind"], p["file"], p["line"]) for p in report["problems"]]


def on_terminal(*args):
    screen, device = pty.openpty()
    with subprocess.Popen([PROGRAM, "check", *args], stdout=device, stderr=device):
        os.close(device)
        shown = b""
        try:
            while part := os.read(screen, 65536):
                shown += part
        except OSError:  # how a terminal ends
            pass
    os.close(screen)
    return shown.decode().replace("\r\n", "\n")


def test_the_report_as_text():
    write("a.txt", b"one\n\nthree\n\xff\nfive five\nsix\n")
    done = run("check", "a.txt", "gone", "--batch-size=2", "--unroll=4", "--unrolls=9", status=1)
    first, *rest = done.stdout.decode().splitlines()
    assert first.startswith("a.txt:4: invalid UTF-8 (0xFF at byte 1 of the line); name the file's")
    assert rest == [
        "gone: cannot open: No such file or directory",
        "",
        "2 files, 27 B: 4 sequences, 20 tokens",
        "1 bad file, 1 bad record",
        "",
        "Sequence lengths, in steps:",
        "      3  2   50.0%  " + "█" * 36,
        "      4  0    0.0%",
        "      5  1   25.0%  " + "█" * 18,
        "      6  0    0.0%",
        "      7  0    0.0%",
        "      8  0    0.0%",
        "      9  1   25.0%  " + "█" * 18,
        "  shortest 3, mean 5.0, median 3, 90% up to 9, 99% up to 9",
        "  longest 9, at a.txt:5",
        "",
        "Padding in one unshuffled epoch, with --batch-size 2:",
        "    unroll   padded batches   wasted   packed batches   wasted",
        "         4                4    37.5%                3    16.7%  <- --unroll",
        "         9                2    44.4%                2    44.4%",
    ]
    assert done.stderr == "unspool: check failed: 1 bad file, 1 bad record\n"


@pytest.mark.parametrize("flags", ["--targets", "--split 300", "--tokens words --vocab v"])
def test_lengths_and_padding_are_those_of_real_batches(flags):
    files = [write("a.txt", prose(150) + b"long " * 300), write("b.gz", prose(99, 2), "gzip")]
    run("vocab", *files, "-o", "v")
    job = [*files, "--batch-size", 5, *flags.split()]
    report = check(*job, "--unroll", 12, "--shuffle", "--epochs", 0, "--shards", 5)
    assert report["ok"]
    assert [cost["unroll"] for cost in report["unrolls"]] == [3, 6, 12, 24, 48]
    for cost in report["unrolls"][::2]:
        for kind in "packed", "padded":
            made = batches(*job, "--unroll", cost["unroll"], f"--pack={kind == 'packed'}".lower())
            steps = len(made) * 5 * cost["unroll"]
            padding = steps - sum(sum(batch["length"]) for batch in made)
            waste = pytest.approx(padding / steps)
            assert cost[kind] == {"batches": len(made), "padding": padding, "waste": waste}

    found = {
        index: length
        for batch in made
        for index, length in zip(batch["insertion_index"], batch["total_length"], strict=True)
    }
    lengths, shown = sorted(n for n in found.values() if n), report["lengths"]
    assert (report["sequences"], report["tokens"]) == (len(lengths), sum(lengths))
    assert (shown["shortest"], shown["longest"]) == (lengths[0], lengths[-1])
    assert shown["median"] == lengths[(len(lengths) - 1) // 2]
    counts = [sum(b["least"] <= n <= b["most"] for n in lengths) for b in shown["bins"]]
    assert [b["count"] for b in shown["bins"]] == counts
    assert sum(counts) == len(lengths)


@pytest.mark.threads
@pytest.mark.parametrize("threads", [0, 1, 3])
def test_it_goes_on_past_every_kind_of_bad_file(threads):
    text = b"a line of text\n" * 40000 + b"\xff\nlast\n"
    expected = []
    for codec in CODECS:
        write(f"d/{codec}", text, codec)
        write(f"d/{codec}-cut", compress(b"text\n", "gzip" if codec == "plain" else codec)[:-3])
        expected += [("record", f"d/{codec}", 40001), ("damaged", f"d/{codec}-cut", None)]
    os.symlink("nowhere", "d/link")
    os.symlink(".", "d/loop")
    os.mkdir("empty")
    expected += [("missing", "d/link", None), ("unreadable", "d/loop", None)]
    expected.sort(key=lambda problem: problem[1])
    expected += [("missing", name, None) for name in ("gone", "*.none", "empty")]

    names = ["d", "gone", "*.none", "empty", "-"]
    report = check(*names, "--threads", threads, input=b"ok\n\0\n", status=1)
    assert places(report) == [*expected, ("record", "-", 2)]
    assert (report["files"], report["bad_files"], report["bad_records"]) == (14, 9, 5)
    assert report["sequences"] >= 4 * 40001 + 1
    assert not any(problem["cause"].startswith("d/") for problem in report["problems"])


def test_a_file_that_goes_away_during_the_check_is_reported_once(start):
    os.mkfifo("pipe")
    files = ["pipe", write("a.txt", b"some words\n" * 80000), write("b.txt", "b\n")]
    child = start("check", *files, "--json")
    with open("pipe", "wb"):
        os.remove("a.txt")
    report = json.loads(child.communicate(timeout=PATIENCE)[0])
    assert places(report) == [("unreadable", "a.txt", None)]
    assert report["sequences"] == 1


def test_each_of_many_files_is_read_once():
    bad = [0, 1, 2, 77, 78, 200, 299]
    for i in range(300):
        write(f"d/{i:03}", b"\xfd7zXZ\0" if i in bad else b"x" * (i + 1))
    report = check("d", status=1)
    assert places(report) == [("damaged", f"d/{i:03}", None) for i in bad]
    assert report["tokens"] == sum(i + 1 for i in range(300) if i not in bad)


def test_a_pattern_that_cannot_be_listed():
    write("d/a/x", "text\n")
    os.symlink("loop", "loop")
    report = check("loop/*", "d/*/x", status=1)
    assert (places(report), report["sequences"]) == ([("unreadable", "loop/*", None)], 1)


def test_token_files_name_their_records_as_batch_does():
    write("ids", struct.pack("<8I", 5, 6, 0, 1 << 31, 0, 7, 8, 9))
    write("cut", b"12345")
    job = ["ids", "--tokens", "uint32", "--end-token", 0]
    report = check("cut", *job, status=1)
    assert [p["kind"] for p in report["problems"]] == ["damaged", "record"]
    assert (report["sequences"], report["tokens"]) == (2, 5)
    line = run("check", *job, status=1).stdout.decode().splitlines()[0]
    assert line.startswith("ids")
    fails("batch", *job, says=[line])


@pytest.mark.parametrize(("policy", "sequences"), [("stop", 1), ("skip", 1), ("replace", 2)])
def test_on_error_decides_the_figures_but_hides_nothing(policy, sequences):
    write("v", "a\n\ufffd\n")
    flags = ["--tokens", "words", "--vocab", "v", "--split", "paragraph", "--on-error", policy]
    report = check(write("a.txt", b"a\n\n\xff\n\nzebra\n"), *flags, status=1)
    assert places(report) == [("record", "a.txt", 3), ("record", "a.txt", 5)]
    assert [p["replaced"] for p in report["problems"]] == [policy == "replace", False]
    assert report["problems"][1]["cause"].startswith("'zebra' is not in the vocabulary")
    assert (report["sequences"], report["replaced"]) == (sequences, sequences - 1)


def test_json_lines_are_measured_by_their_field():
    write("a.zst", '{"t": "\\u00e9\\n"}\n{"t": 1}\n{"t"\n\n{"u": ""}\n{"t": "ab"}\n', "zstd")
    report = check("a.zst", "--field", "t", status=1)
    assert [p["line"] for p in report["problems"]] == [2, 3, 5]
    assert (report["sequences"], report["tokens"]) == (2, 5)


def test_only_a_terminal_gets_a_flood_folded():
    files = [write("a.txt", b"\xff\n" * 500), write("b.txt", b"ok\n\xff\n"), "gone"]
    shown = on_terminal(*files)
    assert shown.count("a.txt:") == 10
    assert re.search(r"b.txt:2: .*\ngone: .*\n... and 490 more bad records \(--all", shown)
    assert on_terminal(*files, "--all").count("a.txt:") == 500
    assert run("check", *files, status=1).stdout.count(b"a.txt:") == 500


def test_names_and_text_cannot_steer_a_terminal():
    names = [f"a{HOSTILE}\n", os.fsdecode(b'b\xff"\\\x1b')]
    for name in names:
        write(name, f"1 2\n{HOSTILE}\r3\n")
    job = [*names, "gone" + HOSTILE, "--tokens", "ints"]
    for shown in on_terminal(*job), on_terminal(*job, "--json"):
        assert shown.replace("\n", "").isprintable()
        assert r"\x1b[2J\x7f\u009b\u202e\u200f\u2066" in shown.replace("\\\\", "\\")
    report = check(*job, status=1)
    assert [p["file"] for p in report["problems"]] == [names[0], 'b\\xff"\\\\x1b', job[2]]
    assert report["lengths"]["longest_at"] == {"file": names[0], "line": 1, "offset": None}


@pytest.mark.parametrize("threads", [1, 3])
def test_tfrecord_files_are_verified_and_measured(threads):
    good = tfrecord(b"") + tfrecord(b"abc") + tfrecord(b"x" * 9)
    write("d/1", good.replace(b"abc", b"abd"))
    write("d/2", good, "gzip")
    write("d/3", good[:-1])
    write("d/4", good)
    report = check("d", "*.none", "--reader", "tfrecord", "--threads", threads, status=1)
    assert [(p["kind"], p["file"], p["line"], p["offset"]) for p in report["problems"]] == [
        ("damaged", "d/1", None, 16),
        ("damaged", "d/3", None, 35),
        ("missing", "*.none", None, None),
    ]
    assert "checksum" in report["problems"][0]["cause"]
    assert (report["sequences"], report["tokens"], report["unrolls"]) == (9, 27, [])
    assert report["bytes"] == sum(path.stat().st_size for path in Path("d").iterdir())
    lengths = report["lengths"]
    assert {b["most"]: b["count"] for b in lengths["bins"] if b["count"]} == {0: 4, 3: 3, 9: 2}
    assert lengths["longest_at"] == {"file": "d/2", "line": None, "offset": 35}


def test_the_other_readers():
    write("a", b"head\n\n\xff\0\n")
    report = check("a", "--reader", "fixed:3,header=2", status=1)
    assert (report["sequences"], report["problems"][0]["offset"]) == (2, 8)
    report = check("a", "--reader", "lines", "--skip-header", 1)
    assert (report["sequences"], report["lengths"]["longest_at"]["line"]) == (2, 3)
    text = run("check", "a", write("empty", ""), "--reader", "file").stdout.decode()
    assert text.startswith("2 files, 9 B: 2 records, 9 bytes\nNo bad file")
    assert text.endswith("longest 9, at a\n")


def test_warnings_are_not_failures():
    done = run("check", write("mac.txt", "a\rb\r" * 99999))
    assert re.fullmatch(r"unspool: warning: mac.txt: a CR without LF .*\n", done.stderr)
    assert check(write("blank.gz", "\n", "gzip"))["lengths"] is None
    lines = run("check", "blank.gz", "mac.txt", *[write("empty", "")] * 12).stderr.splitlines()
    assert lines[0] == "unspool: warning: blank.gz: the file gives no sequence"
    assert lines[11:] == ["unspool: warning: 3 more files give no sequence"]


@pytest.mark.threads
@pytest.mark.parametrize("flags", [[], ["--reader=file"]])
def test_a_signal_ends_it_with_valid_json(start, flags):
    child = start("check", "gone", "-", "--json", *flags)
    head = child.stdout.read(1)
    child.send_signal(signal.SIGINT)
    assert child.wait(PATIENCE) == 130
    report = json.loads(head + child.stdout.read())
    assert (report["ok"], places(report)) == (False, [("missing", "gone", None)])
    assert "signal" in report["error"]


def test_a_report_that_cannot_be_written_is_a_failure():
    with Path("/dev/full").open("wb") as full:
        fails("check", write("a.txt", "a\n"), stdout=full, says=["No space left"])


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("--unrolls 8,,9", "--unrolls"),
        ("--unrolls 0", "from 1"),
        ("--unrolls 99999999", "from 1 to 67108863"),
        ("--unrolls " + ",".join("1" * 16), "up to 15"),
        ("--tokens words", "--vocab"),
        ("--shards 5", "multiple"),
        ("--reader lines --encoding raw", "raw"),
        ("--reader csv", "tfrecord"),
        ("--reader file --targets", "--targets"),
        ("--reader file --unrolls 8", "unrolls"),
        ("--reader tfrecord --skip-header 1", "lines reader"),
        ("- gone -", "only once"),
    ],
)
def test_wrong_usage(flags, says):
    assert not fails("check", "gone", "--json", *flags.split(), status=2, says=[says]).stdout
