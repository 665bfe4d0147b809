"""batch -o and encode: what they write, and that they write it exactly once."""

import os
import pty
import random
import resource
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from harness import PATIENCE, batches, fails, prose, run, saved_steps, wait_until, write

TEXT = prose(6000)
SHAPE = ["--batch-size", 4, "--unroll", 16, "--targets"]
# Each job's arguments, and the file of it that the tests tamper with.
JOBS = {
    "arrays": (["batch", *SHAPE, "--format", "npy", "-o", "job/out"], "job/out/epoch.npy"),
    "jsonl": (["batch", *SHAPE, "-o", "job/out.jsonl"], "job/out.jsonl"),
    "npy": (["encode", "-o", "job/out.npy"], "job/out.npy"),
    "raw": (["encode", "--dtype", "uint32", "-o", "job/out.bin"], "job/out.bin"),
}
each_job = pytest.mark.parametrize(("job", "victim"), JOBS.values(), ids=JOBS)


@pytest.fixture(autouse=True)
def corpus(in_empty_folder):
    write("in/a.txt", TEXT)
    os.mkdir("job")


def files_in(folder="job"):
    return sorted(path for path in Path(folder).rglob("*") if path.is_file())


def contents():
    return {path: path.read_bytes() for path in files_in()}


def unbroken(*args):
    run(*args)
    wanted = contents()
    shutil.rmtree("job")
    os.mkdir("job")
    return wanted


def limited_to(size):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


def assert_arrays_are_prefixes(wanted):
    for path in files_in():
        if path.suffix == ".npy" and path.stat().st_size:
            assert wanted[path][128:].startswith(np.load(path, mmap_mode="r").tobytes())


@pytest.mark.kernels
@pytest.mark.parametrize(
    "flags",
    [[], ["--targets", "--epochs", 2], ["--targets", "--pack", "--shuffle"], ["--shards", 2]],
)
def test_arrays_hold_every_numeric_field(flags):
    write("b.txt", prose(200))
    args = ["b.txt", "--batch-size", 4, "--unroll", 7, *flags]
    stream = batches(*args)
    run("batch", *args, "--format", "npy", "-o", "deep/er/")
    assert {path.stem for path in files_in("deep")} == set(stream[0]) - {"step", "key", "next_key"}
    for path in files_in("deep"):
        array = np.load(path, mmap_mode="r")
        assert array.dtype == (np.int64 if path.stem == "insertion_index" else np.int32)
        assert array.tolist() == [batch[path.stem] for batch in stream]
        np.save("again.npy", array)
        assert Path("again.npy").read_bytes() == path.read_bytes()


def test_floats_and_no_steps():
    write("f.txt", "0.5 1.5 -2\n")
    args = ["batch", "f.txt", "--tokens", "floats", "--batch-size", 1, "--unroll", 2]
    run(*args, "--format", "npy", "-o", "out")
    tokens = np.load("out/tokens.npy", mmap_mode="r")
    assert (tokens.dtype, tokens.tolist()) == (np.float32, [[[0.5, 1.5]], [[-2, 0]]])
    run(*args, "--format", "npy", "-o", "none", "--steps", 0)
    assert np.load("none/tokens.npy", mmap_mode="r").shape == (0, 1, 2)


def test_every_format_follows_several_values_a_step():
    write("f.txt", "1 2 3 4 5 6\n7 8 9 10\n")
    args = ["f.txt", "--tokens", "floats", "--values", 2, "--targets", "--pack"]
    args += ["--batch-size", 2, "--unroll", 2]
    wanted = {
        "length": [2, 1],
        "tokens": [[[1, 2], [3, 4]], [[7, 8], [0, 0]]],
        "targets": [[[3, 4], [5, 6]], [[9, 10], [0, 0]]],
        "position": [[0, 1], [0, -1]],
    }
    (batch,) = batches(*args)
    run("batch", *args, "--format", "npy", "-o", "out")
    for name, value in wanted.items():
        assert batch[name] == np.load(f"out/{name}.npy", mmap_mode="r")[0].tolist() == value
    digest = run("batch", *args, "--format", "digest").stdout
    write("f.txt", "1 2 3 4 5 6\n7 8 9 11\n")
    assert run("batch", *args, "--format", "digest").stdout != digest


def test_jsonl_in_a_file_is_what_standard_output_gets():
    write("out", "an older and longer file\n" * 10000)
    args = ["batch", "in", *SHAPE, "--steps", 20]
    assert run(*args, "-o", "out").stdout == b""
    assert Path("out").read_bytes() == run(*args).stdout == run(*args, "-o", "-").stdout


def test_encode_puts_the_end_token_after_each_record():
    assert f"{len(TEXT)} tokens as uint16, 6000 seq" in run("encode", "in", "-o", "t.npy").stderr
    tokens = np.load("t.npy", mmap_mode="r")
    assert (tokens.dtype, tokens.tolist()) == (np.uint16, list(TEXT))
    done = run("encode", "-", "-o", "-", "--dtype", "uint32", input=b"ab\r\n\nc")
    assert np.frombuffer(done.stdout, "<u4").tolist() == list(b"ab\nc\n")
    run("encode", write("empty", ""), "-o", "t.npy")
    assert np.load("t.npy", mmap_mode="r").shape == (0,)


@pytest.mark.parametrize(("size", "dtype"), [(65536, "uint16"), (65537, "uint32")])
def test_the_vocabulary_decides_the_dtype(size, dtype):
    write("v", "<unk>\n<eos>\n" + "".join(f"w{i}\n" for i in range(2, size)))
    args = ["encode", write("b.txt", f"w2 x\nw{size - 1}\n"), "--tokens", "words", "--vocab", "v"]
    assert f"as {dtype}" in run(*args, "-o", "t.bin").stderr
    assert np.fromfile("t.bin", dtype).tolist() == [2, 0, 1, size - 1, 1]
    if dtype == "uint32":
        fails(*args, "-o", "t.bin", "--dtype", "uint16", says=["b.txt:2: the id 65536", "uint32"])


@pytest.mark.parametrize("flags", [[], ["--shuffle"]])
def test_an_id_that_does_not_fit_names_its_record(flags):
    args = ["encode", "n.txt", "--tokens", "ints", "-o", "t.npy", *flags, "--end-token"]
    write("n.txt", "1 2 65535\n" * 40000 + "3 70000\n4\n")
    fails(*args, 0, "--dtype", "uint16", says=["n.txt:40001: the id 70000 does not fit uint16"])
    assert "as uint32" in run(*args, 0).stderr
    fails(*args, 65536, "--dtype", "uint16", status=2, says=["--end-token 65536 does not fit"])
    write("n.txt", "1\n-5 2\n")
    fails(*args, 0, says=["n.txt:2: the id -5 does not fit"])


@pytest.mark.threads
@pytest.mark.parametrize(("name", "kind"), [("t.npy", "npy"), ("t", "uint16"), ("t", "uint32")])
def test_a_token_file_reads_back_as_its_text(name, kind):
    run("encode", "in", "-o", name, "--dtype", "uint16" if kind == "npy" else kind)
    back = [name, "--tokens", kind, "--end-token", 10]
    digest = ["batch", *SHAPE, "--format", "digest"]
    assert run(*digest, *back).stdout == run(*digest, "in").stdout
    dtype = "uint16" if kind == "uint16" else "uint32"
    assert np.frombuffer(run("encode", *back, "-o", "-").stdout, dtype).tolist() == list(TEXT)


def test_ranks_write_their_own_files():
    write("in/b.txt", TEXT)
    args = ["encode", "in", "--shards", 2, "--world", 2, "--rank"]
    fails(*args, 0, "-o", "t", status=2, says=["-o must contain {rank}"])
    lines = []
    for rank in 0, 1:
        run(*args, rank, "-o", "t{rank}", "--state", "s{rank}")
        lines += np.fromfile(f"t{rank}", "<u2").astype(np.uint8).tobytes().splitlines()
    assert sorted(lines) == sorted(2 * TEXT.splitlines())
    run("state", "merge", "s0", "s1", "-o", "merged")
    assert b"output:" not in run("state", "merged").stdout


@each_job
def test_kills_lose_and_repeat_nothing(job, victim, start):
    write("in/b.gz", TEXT, "gzip")
    args = [*job, "in", "--shuffle", "--epochs", 1 if job[0] == "batch" else 8]
    args += ["--batch-size", 64] * (job[0] == "batch")
    wanted = unbroken(*args)
    args += ["--state", "state", "--save-every", 0.002]
    rng, kills = random.Random(1), 0
    for part in range(8):
        child, goal = start(*args), len(wanted[Path(victim)]) * part / 8
        while child.poll() is None and (os.path.exists(victim) and os.path.getsize(victim)) < goal:
            time.sleep(0.0002)
        time.sleep(rng.random() * 0.006)
        child.kill()
        assert child.wait(PATIENCE) in (0, -signal.SIGKILL), child.stderr.read()
        kills += child.returncode != 0
        assert_arrays_are_prefixes(wanted)
    run(*args)
    assert kills
    assert contents() == wanted


@each_job
def test_a_rerun_completes_what_a_full_disk_stopped(job, victim):
    wanted = unbroken(*job, "in")
    for size in 100, 70001, 300003:
        args = [*job, "in", "--state", "state"]
        fails(*args, says=["cannot write: File too large"], **limited_to(size))
        if size > 128:
            assert_arrays_are_prefixes(wanted)
    assert "resumed at" in run(*args).stderr
    assert contents() == wanted


def test_a_full_device_is_named():
    fails("encode", "in", "-o", "/dev/full", says=["/dev/full: cannot write: No space left"])


@each_job
def test_a_finished_job_changes_nothing(job, victim):
    def stamps():
        return [(path, path.stat().st_mtime_ns) for path in files_in()], contents()

    args = [*job, "in", "--state", "job/state"]
    count = run(*args).stderr.strip()
    before = stamps()
    assert run(*args, "--save-every", 0).stderr.startswith(count + "; resumed at")
    assert stamps() == before
    shown = run("state", "job/state").stdout.decode()
    assert f" {os.path.getsize(victim)}  {Path(victim).name}\n" in shown


@each_job
def test_a_changed_output_is_refused_and_left_alone(job, victim):
    args = [*job, "in", "--state", "state"]
    run(*args)
    good = Path(victim).read_bytes()
    changes = [
        (good[:-1], "shorter"),
        (good + b"more", "longer"),
        (good[:-1] + b"\xfe", "was changed"),
        (good[:200] + b"\xff" + good[201:], "was changed"),
        (good[:21] + b">" + good[22:], "was changed"),
        (None, "missing"),
    ]
    for content, cause in changes:
        os.remove(victim) if content is None else write(victim, content)
        before = contents()
        fails(*args, says=[f"{victim}: the output", cause, "remove state"])
        assert contents() == before


def test_another_jobs_output_or_state_is_refused():
    mine = ["encode", "in", "--state", "state", "-o"]
    fails(*mine, "t.bin", **limited_to(100000))
    run("encode", write("b.txt", prose(6000, seed=2)), "-o", "t.bin")
    fails(*mine, "t.bin", says=["t.bin: the output was changed or is another job's"])
    fails(*mine, "t.bin", "--dtype", "uint32", says=["raw uint16 tokens", "raw uint32 tokens"])
    fails("batch", "in", "--state", "state", says=["state: saved by a job that writes", "t.bin"])
    fails("batch", "in", "--state", "state", "--format", "npy", "-o", "a/b", says=["npy arrays"])
    assert not os.path.exists("a")
    run("batch", "in", "--state", "plain", "--steps", 1)
    fails("batch", "in", "--state", "plain", "-o", "x", says=["plain: saved by a job that had no"])

    arrays = ["batch", "in", "--format", "npy", "-o", "out", "--steps", 1]
    run(*arrays, "--targets")
    fails(*arrays, says=["out/targets.npy: this array is another job's"])


@pytest.mark.parametrize(("job", "victim"), [JOBS["arrays"], JOBS["jsonl"]])
def test_steps_can_be_raised_and_a_kill_after_that_is_mended(job, victim):
    wanted = unbroken(*job, "in")
    args = [*job, "in", "--state", "state"]
    run(*args, "--steps", 3)
    fails(*args, **limited_to(100000))
    assert saved_steps("state") == 3
    run(*args)
    assert contents() == wanted


def test_resume_from_begins_a_new_output():
    whole = run("batch", "in", "--steps", 6).stdout
    first = run("batch", "in", "--steps", 2, "--state", "two").stdout
    for steps in 4, 6:
        run("batch", "in", "--resume-from", "two", "--steps", steps, "--state", "s", "-o", "out")
    assert first + Path("out").read_bytes() == whole
    run("batch", "in", "--steps", 9, "--state", "two")
    fails("batch", "in", "--resume-from", "two", "--state", "s", "-o", "out", says=["lack steps"])
    fails("batch", "in", "--resume-from", "two", "-o", "two", status=2, says=["-o two is one"])


@pytest.mark.threads
@each_job
def test_a_bad_record_leaves_a_state_to_go_on_from(job, victim):
    write("in/b.txt", b"fine\nbad \xff\nlast\n")
    wanted = unbroken(*job, "in", "--on-error", "skip")
    for _ in range(2):
        fails(*job, "in", "--state", "state", says=["in/b.txt:2"])
    assert "resumed at" in run(*job, "in", "--state", "state", "--on-error", "skip").stderr
    assert contents() == wanted


@pytest.mark.threads
def test_one_run_at_a_time_and_a_signal_saves(start):
    args = ["batch", "in", "--format", "npy", "-o", "job", "--epochs", 0, "--unroll", 1]
    child = start(*args, "--state", "state", "--save-every", 0)
    wait_until(lambda: os.path.exists("state") and saved_steps("state"))
    fails(*args, "--state", "state", says=["job/tokens.npy: another run is writing"])
    fails("encode", "in", "-o", "job/epoch.npy", says=["job/epoch.npy: another run is writing"])
    child.terminate()
    assert child.wait(PATIENCE) == 128 + signal.SIGTERM
    for path in files_in():
        array = np.load(path, mmap_mode="r")
        assert (len(array), 128 + array.nbytes) == (saved_steps("state"), path.stat().st_size)


@pytest.mark.parametrize(
    ("args", "says"),
    [
        ("encode in/a.txt -o in/a.txt", "-o in/a.txt is one of the inputs"),
        ("encode in -o in/t.bin", "would be one of the inputs (in)"),
        ("encode i*/*.txt -o in/t.txt", "would be one of the inputs (i*/*.txt)"),
        ("encode in -o t --state in/state", "--state in/state would be"),
        ("encode in -o t --state ./t", "are one file"),
        ("batch in -o in/a.txt --state s", "is one of the inputs"),
        ("batch in --format npy -o in/new/er", "would be one of the inputs"),
        ("batch i*/* --format npy -o ix", "would be one of the inputs"),
        ("batch in --format npy", "needs -o DIR"),
        ("batch in --format digest -o t", "takes jsonl or npy"),
        ("encode in", "needs -o FILE"),
        ("encode in -o t --dtype int8", "uint16 or uint32"),
        ("encode in -o t --tokens floats", "holds ids"),
        ("encode in -o t --tokens ints", "--end-token"),
        ("encode in -o t --epochs 0", "never end"),
        ("encode in -o t --shards 2", "one shard"),
        ("encode in -o t --unroll 5", "no flag --unroll"),
        ("encode - -o in/a.txt --state s", "a pipe"),
        ("encode in -o - --state s", "regular file"),
    ],
)
def test_a_refusal_touches_nothing(args, says):
    fails(*args.split(), status=2, says=[says])
    assert sorted(map(str, Path().rglob("*"))) == ["in", "in/a.txt", "job"]
    assert Path("in/a.txt").read_bytes() == TEXT


def test_paths_that_cannot_be_written():
    write("old", "kept")
    fails("encode", "in", "-o", "old", "--state", "no/state", says=["no/state: cannot write"])
    fails("encode", "in", "-o", "no/t", says=["no/t: cannot write"])
    fails("encode", "in", "-o", "job", says=["job: cannot write: Is a directory"])
    fails("batch", "in", "--format", "npy", "-o", "old", says=["old: cannot make a directory"])
    assert Path("old").read_text() == "kept"


@pytest.mark.parametrize(
    ("command", "name", "cause"),
    [
        ("batch", "job/out.npy", "--format npy"),
        ("batch", "job/out.jsonl.zst", "not compressed"),
        ("encode", "job/out.npy.GZ", "not compressed"),
        ("encode", "job/out.npz", "not compressed"),
        ("cat", "job/out.txt.gz", "not compressed"),
    ],
)
def test_a_name_that_promises_another_format_is_refused(command, name, cause):
    fails(command, "in", "-o", name, "--state", "job/state", status=2, says=[name, cause])
    assert not files_in()


def test_tokens_do_not_reach_a_terminal_by_any_name():
    screen, device = pty.openpty()
    for name in "-", os.ttyname(device):
        job = ["encode", write("short", "\x1b[2J"), "-o", name]
        fails(*job, stdout=device, status=2, says=["not for a terminal"])
    os.close(screen)
    os.close(device)
