import re
import resource
import subprocess
import time
from pathlib import Path

import pytest
from harness import (
    CODECS,
    PATIENCE,
    PROGRAM,
    batches,
    compress,
    fails,
    parse,
    prose,
    records,
    run,
    saved_steps,
    write,
)

SAVE_SECONDS = 2
BIG = prose(16000)  # three blocks
SPARSE = ["--batch-size", 8, "--unroll", 2048, "--pack"]  # few batches, so little to parse


@pytest.mark.parametrize("codec", CODECS[1:])
@pytest.mark.parametrize("damage", ["cut", "corrupt"])
def test_a_damaged_compressed_file(codec, damage):
    good = compress(BIG, codec)
    whole = run("batch", write("a.dat", good), *SPARSE).stdout
    at = len(good) * 9 // 10
    write("a.dat", good[:at] if damage == "cut" else good[:at] + b"\xa5" * 8 + good[at + 8 :])

    job = ["batch", "a.dat", *SPARSE, "--state", "s"]
    first = run(*job, "--steps", 2).stdout
    checkpoint = Path("s").read_bytes()
    started = time.monotonic()
    done = fails(*job, "--on-error", "skip", says=["a.dat"])
    slow = time.monotonic() - started >= SAVE_SECONDS
    assert re.search(r"a\.dat:.*\d.*: \w", done.stderr)
    assert len(parse(done.stdout)) > 10
    if slow:  # so a timed save may have come before the damage
        assert 2 <= saved_steps("s") <= 2 + len(parse(done.stdout))
        write("s", checkpoint)
    assert Path("s").read_bytes() == checkpoint

    if damage == "cut":
        assert whole.startswith(first + done.stdout)
        assert run(*job, "--steps", 4).stdout.splitlines() == whole.splitlines()[2:4]
        write("a.dat", good)
        assert f"only the {at} bytes" in run(*job, status=1).stderr
    else:
        write("a.dat", good)
        assert first + run(*job).stdout == whole


BAD_RECORDS = {
    "invalid": (b"caf\xe9 au lait", [], ["UTF-8", "--encoding", "--on-error"]),
    "nul": (b"a\0b", [], ["NUL"]),
    "long": (b"x" * 2000, ["--max-record", "1K"], ["--max-record"]),
}


@pytest.mark.parametrize("codec", ["plain", "gzip"])
@pytest.mark.parametrize("kind", BAD_RECORDS)
def test_a_bad_record_stops_the_job_and_a_rerun_repeats_nothing(kind, codec):
    record, flags, says = BAD_RECORDS[kind]
    job = ["batch", write("a.txt", prose(300) + record + b"\n" + prose(200, 2), codec), *flags]
    first = fails(*job, "--state", "s", says=["a.txt:301:", *says]).stdout
    assert saved_steps("s") == len(parse(first)) > 5
    assert fails(*job, "--state", "s", says=["a.txt:301:"]).stdout == b""

    rest = run(*job, "--state", "s", "--on-error", "skip")
    assert first + rest.stdout == run(*job, "--on-error", "skip").stdout
    assert "500 sequences" in rest.stderr
    assert "1 record skipped, 0 replaced" in rest.stderr


def test_a_rerun_may_raise_max_record():
    job = ["batch", write("a.txt", prose(300) + b"x" * 2000), "--state", "s"]
    first = fails(*job, "--max-record", "1K", says=["a.txt:301:"]).stdout
    assert first + run(*job).stdout == run("batch", "a.txt").stdout


def test_replace_and_encoding_mend_a_record():
    done = run("batch", write("a.txt", b"caf\xe9\n"), "--on-error", "replace")
    assert records(parse(done.stdout)) == [list("caf\ufffd".encode())]
    assert "0 records skipped, 1 replaced" in done.stderr
    assert records(batches("a.txt", "--encoding", "latin1")) == [list("café".encode())]
    assert records(batches("a.txt", "--encoding", "raw")) == [list(b"caf\xe9")]


def test_a_failed_job_prints_no_digest():
    done = fails("batch", write("a.txt", prose(300) + b"\xff\n"), "--format", "digest")
    assert done.stdout == b""


def test_tokens_that_have_no_id():
    fails("batch", write("a.txt", "1 2\n3 x4\n"), "--tokens", "ints", says=["a.txt:2:", "x4"])
    words = ["a.txt", "--tokens", "words", "--vocab"]
    fails("batch", *words, write("v.txt", "1\n2\n3\n"), says=["a.txt:2:", "x4", "<unk>"])
    fails("batch", *words, write("v.txt", "1\n2\n1\n"), says=["v.txt:3:"])
    fails("batch", *words, "absent.txt", says=["absent.txt"])


@pytest.mark.parametrize("command", ["batch", "peek", "vocab -o v"])
@pytest.mark.parametrize("name", ["absent.txt", "*.absent", "empty"])
def test_a_missing_file_fails_before_any_output(command, name):
    Path("empty").mkdir()
    assert fails(*command.split(), write("a.txt", prose(100)), name, says=[name]).stdout == b""
    assert not Path("v").exists()


def test_a_missing_file_leaves_the_checkpoint_usable():
    whole = batches(write("a.txt", prose(300)))
    batches("a.txt", "--state", "s", "--steps", 3)
    Path("a.txt").rename("away")
    fails("batch", "a.txt", "--state", "s", says=["a.txt", "No such file"])
    Path("away").rename("a.txt")
    assert batches("a.txt", "--state", "s") == whole[3:]


@pytest.mark.parametrize("order", [[], ["--shuffle"]])
def test_a_file_that_is_overwritten_between_epochs(order):
    command = [PROGRAM, "batch", write("a.txt", prose(300)), "--epochs", "500", *order]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        job.stdout.readline()
        with Path("a.txt").open("r+b") as file:
            file.write(prose(300).replace(b"e", b"E"))
        errors = job.communicate(timeout=PATIENCE)[1]
    assert job.returncode == 1
    assert errors == b"unspool: a.txt: the file was replaced during the job\n"


@pytest.mark.threads
@pytest.mark.parametrize("order", [[], ["--shuffle"]])
def test_more_threads_than_files_may_be_open(order):
    for i in range(1000):
        write(f"corpus/{i}", f"line {i}\n")
    job = ["batch", "corpus", "--epochs", 3, "--format", "digest", *order]

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20))

    assert run(*job, "--threads", 64, "--state", "s", preexec_fn=limit).stdout == run(*job).stdout


@pytest.mark.parametrize("order", [[], ["--shuffle"]])
def test_utf16_with_crlf_gets_no_advice_about_delimiters(order):
    path = write("a.txt", "one\r\ntwo\r\n".encode("utf-16"))
    fails("batch", path, *order, says=["a.txt:", "--encoding"])


@pytest.mark.parametrize(
    ("before", "bad", "after", "count"),
    [(0, 3, 0, 3), (0, 3, 1, None), (1, 999, 0, None), (1, 2500, 1, 1000)],
)
def test_skipping_record_after_record_warns_once_with_the_cause(before, bad, after, count):
    write("a.txt", b"good\n" * before + b"caf\xe9\n" * bad + b"good\n" * after)
    said = run("batch", "a.txt", "--on-error", "skip", "--epochs", 2).stderr
    counts = re.findall(r"a\.txt: only bad records, with (\d+) skipped in a row: invalid UTF", said)
    assert counts == ([str(count)] if count else [])
