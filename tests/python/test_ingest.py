import contextlib
import gzip
import os
import random
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import pytest

import unspool

EXAMPLE = Path(__file__).parents[2] / "examples/sqlite_load.py"


def write(path, text, mode="w"):
    Path(path).parent.mkdir(exist_ok=True)
    with open(path, mode) as file:
        file.write(text)
    return path


def test_a_chunk_spans_files_and_only_a_commit_counts():
    write("d/a", "1\n\n")
    write("d/b", "3\n4\n")
    first = [("d/a:1", b"1"), ("d/a:2", b""), ("d/b:1", b"3")]
    with pytest.raises(KeyError), unspool.Ingest("d", state_file="state", chunk_size=3) as job:
        assert job.take() == first
        raise KeyError
    with unspool.Ingest("d", state_file="state") as job:
        assert job.take(3) == first
        job.commit()
        assert list(job) == [[("d/b:2", b"4")]]
        assert job.take() == []
        assert job.totals == (4, 0, 0, 0, 0, 7, 7)
        with pytest.raises(unspool.StateError, match="another run"):
            unspool.Ingest("d", state_file="state")
    with pytest.raises(unspool.ClosedError):
        job.commit()
    assert unspool.Ingest("d", state_file="state").take() == [("d/b:2", b"4")]


def test_the_state_as_bytes_takes_up_growth_and_refuses_change():
    job = unspool.Ingest(write("a", '{"t":"x"}\n'), field="t")
    assert job.take() == [("a:1", b"x")]
    state = job.state()
    with pytest.raises(unspool.StateError, match="no state file"):
        job.commit()
    write("a", '{"t":"y"}\n', "a")
    assert unspool.Ingest("a", field="t", state=memoryview(state)).take() == [("a:2", b"y")]
    with pytest.raises(unspool.MismatchError, match="saved with field t"):
        unspool.Ingest("a", state=state)
    for damaged in (b"", state[:-1]):
        with pytest.raises(unspool.DataError, match="damaged"):
            unspool.Ingest("a", field="t", state=damaged)
    write("a", '{"t":"z"}\n')
    with pytest.raises(unspool.MismatchError, match="start with reread") as caught:
        unspool.Ingest("a", field="t", state=state)
    assert caught.value.file == "a"
    with pytest.warns(unspool.InputWarning, match="a: the file was replaced"):
        assert unspool.Ingest("a", field="t", state=state, reread=True).take() == [("a:1", b"z")]


def test_a_bad_record_comes_after_the_good_ones():
    Path("a").write_bytes(b"1\n\xff\n3\n")
    job = unspool.Ingest("a")
    assert job.take() == [("a:1", b"1")]
    with pytest.raises(unspool.RecordError) as caught:
        job.take()
    assert (caught.value.file, caught.value.line) == ("a", 2)
    assert unspool.Ingest("a", state=job.state(), on_error="skip").take() == [("a:3", b"3")]
    assert unspool.Ingest("a", reader="file").take() == [("a", b"1\n\xff\n3\n")]


def test_a_warning_that_is_an_error_loses_no_records():
    job = unspool.Ingest(write("a", "1\r2\n"))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert job.take() == [("a:1", b"1\r2")]
        with pytest.raises(unspool.InputWarning):
            job.take()


def test_following_ends_at_a_timeout_a_signal_or_a_close():
    job = unspool.Ingest(write("a", "hal"), follow=True)
    for timeout in (0, 0.01):
        with pytest.raises(unspool.Timeout):
            job.take(timeout=timeout)
    write("a", "f\n", "a")
    assert job.take() == [("a:1", b"half")]

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGUSR1)).start()
        job.take()
    signal.signal(signal.SIGUSR1, before)
    with pytest.raises(unspool.ClosedError):
        threading.Timer(0.01, job.close).start()
        job.take()


@pytest.mark.parametrize(
    ("files", "keywords", "error"),
    [
        ("a", {"shuffle": True}, TypeError),
        ("a", {"state": "a.state"}, TypeError),
        ("a", {"state": b"x", "state_file": "s"}, unspool.ArgumentError),
        ("a", {"chunk_size": 0}, unspool.ArgumentError),
        (".", {"state_file": "s"}, unspool.ArgumentError),
        ("pipe", {}, unspool.ArgumentError),
        ([], {}, unspool.ArgumentError),
        ("b", {}, FileNotFoundError),
    ],
)
def test_wrong_arguments_are_refused(files, keywords, error, silent_pipe):
    write("a", "1\n")
    with pytest.raises(error):
        unspool.Ingest(files, **keywords)


def test_the_example_loads_each_line_once_across_kills():
    lines = [f"line {i}" * (i % 5) for i in range(30000)]
    write("d/b", "\n".join(lines[10000:]) + "\n")
    Path("d/a").write_bytes(gzip.compress(("\n".join(lines[:10000]) + "\n").encode()))
    command = [sys.executable, EXAMPLE, "rows.db", "d", "--chunk-size", "500"]
    environment = os.environ | {"PYTHONPATH": str(Path(unspool.__file__).parents[1])}

    def rows():
        with contextlib.closing(sqlite3.connect("rows.db", timeout=60)) as database:
            return [text for (text,) in database.execute("SELECT text FROM records ORDER BY id")]

    def size():
        return os.path.getsize("rows.db") if os.path.exists("rows.db") else 0

    rng = random.Random(3)
    for goal in (50_000, 200_000, 400_000):
        with subprocess.Popen([*command, "--follow"], env=environment) as child:
            deadline = time.monotonic() + 60
            while size() < goal and child.poll() is None and time.monotonic() < deadline:
                time.sleep(0.001)
            time.sleep(rng.uniform(0, 0.005))
            child.kill()
        assert child.returncode == -signal.SIGKILL
        loaded = rows()
        assert loaded == lines[: max(len(loaded), 1)]
    write("d/b", "appended\nhal", "a")
    done = subprocess.run(command, env=environment, capture_output=True, check=True, timeout=60)
    assert done.stdout == b"30001 rows in all\n"
    assert rows() == [*lines, "appended"]


def test_the_example_loads_a_file_whose_name_is_not_utf8():
    write(os.fsdecode(b"d/caf\xe9"), "x\n")
    package = {"PYTHONPATH": str(Path(unspool.__file__).parents[1])}
    subprocess.run([sys.executable, EXAMPLE, "db", "d"], env=os.environ | package, check=True)
    database = sqlite3.connect("db")
    assert list(database.execute("SELECT key, text FROM records")) == [("d/caf\\xe9:1", "x")]
    database.close()
