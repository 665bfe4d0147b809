import json
import os
import signal
import threading
from pathlib import Path

import pytest
from streams import SMALL, run

import unspool


def test_the_report_is_the_commands(text):
    report = unspool.check(text, targets=True, unrolls=[100, 3], **SMALL)
    flags = ["--targets", "--unrolls=100,3", "--batch-size=4", "--unroll=8", "--json"]
    expected = json.loads(run("check", text, *flags))
    for cost in expected.pop("unrolls"):
        for kind, padding in report.unrolls[cost["unroll"]]._asdict().items():
            assert padding._asdict() == pytest.approx(cost[kind])
    lengths = expected.pop("lengths")
    assert [vars(found) for found in report.lengths.bins] == lengths.pop("bins")
    assert report.lengths.longest_at._asdict() == lengths.pop("longest_at")
    assert {name: getattr(report.lengths, name) for name in lengths} == pytest.approx(lengths)
    assert {name: getattr(report, name) for name in expected} == expected | {"problems": ()}
    assert report
    assert list(report.unrolls) == [3, 8, 100]
    batches = list(unspool.Pipeline(text, targets=True, **SMALL))
    assert report.unrolls[8].padded.batches == len(batches)


def test_problems_are_kept_up_to_a_limit_and_all_streamed():
    name = os.fsdecode(b"a\xff\x1b --unroll x")
    Path(name).write_bytes(b"\xff\n" * 5)
    seen = []
    report = unspool.check([name, "gone"], max_problems=2, on_problem=seen.append)
    assert not report
    assert (report.bad_records, report.bad_files, report.lengths) == (5, 1, None)
    assert [(p.kind, p.file, p.line) for p in seen[4:]] == [
        ("record", name, 5),
        ("missing", "gone", None),
    ]
    assert str(seen[0]) == rf"a\xff\x1b --unroll x:1: {seen[0].cause}"
    assert "the file's encoding" in seen[0].cause
    assert report.problems == tuple(seen[:2]) == unspool.check(name, max_problems=2).problems
    assert unspool.check(name, max_problems=0).problems == ()


def test_a_tokenizer_of_ones_own():
    Path("a.txt").write_text("1 2 3\nfour\n5\n")
    report = unspool.check("a.txt", tokenizer=lambda ts: [[*map(int, t.split())] for t in ts])
    assert (report.sequences, report.tokens) == (2, 4)
    assert [(p.line, "ValueError" in p.cause) for p in report.problems] == [(2, True)]
    with pytest.raises(FileNotFoundError):
        unspool.check("a.txt", tokenizer=lambda texts: Path("gone").read_text())


def test_a_reader():
    Path("a.bin").write_bytes(bytes(10))
    report = unspool.check("a.bin", reader="fixed:4")
    assert (report.sequences, report.batch_size, report.unrolls) == (2, None, {})
    assert [(p.kind, p.offset) for p in report.problems] == [("damaged", 8)]


def test_mistakes_raise_and_doubts_warn(text):
    with pytest.raises(ZeroDivisionError):
        unspool.check(["gone", text], on_problem=lambda problem: 1 / 0)
    with pytest.raises(TypeError, match=r"check\(\) .* did you mean 'unroll'"):
        unspool.check(text, unrol=4)
    with pytest.raises(unspool.ArgumentError, match="with batch_size 32 an unroll"):
        unspool.check(text, unrolls=[1 << 40])
    Path("mac.txt").write_bytes(b"a\rb\r")
    with pytest.warns(unspool.InputWarning, match="a CR without LF"):
        assert unspool.check("mac.txt")


def test_other_threads_run_and_ctrl_c_ends_a_wait(silent_pipe):
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            unspool.check(["gone", "pipe"], on_problem=lambda problem: timer.start())
    finally:
        signal.signal(signal.SIGINT, before)
