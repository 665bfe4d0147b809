import os
import re
import resource
import shutil
from pathlib import Path

import pytest
from harness import batches, fails, prose, records, run, saved_steps, write

BLOCK = 256 << 10
JOB = ["--batch-size", 4, "--shards", 4, "--unroll", 2048, "--split", "8K"]
LAUNCHERS = ("RANK", "WORLD_SIZE", "OMPI_", "PMI_", "SLURM_")


def text_of(blocks, seed=1):
    """Few lines, which all differ."""
    return b"".join(
        b"%d.%d %s\n" % (seed, i, b"x" * 4000) for i in range(int(blocks * BLOCK / 4010))
    )


def stacked(world, *job):
    """The rows of each step that are not idle, as (row, key, insertion_index, length)."""
    steps = {}
    for rank in range(world):
        for batch in batches(*job, "--rank", rank, "--world", world):
            rows = zip(batch["key"], batch["insertion_index"], batch["length"], strict=True)
            numbered = enumerate(rows, rank * len(batch["key"]))
            steps.setdefault(batch["step"], []).extend((i, *row) for i, row in numbered if row[0])
    return steps


@pytest.mark.threads
@pytest.mark.parametrize("codec", ["plain", "gzip"])
def test_a_job_stops_on_two_ranks_and_goes_on_with_one_or_four(codec):
    job = [write("a", text_of(2.3), codec), "--shuffle", "--epochs", 2, *JOB]
    whole = stacked(1, *job)
    first = stacked(2, *job, "--steps", 70, "--state", "s{rank}")
    assert "rank       1 of 2" in run("state", "s1").stdout.decode()
    run("state", "merge", "s1", "s0", "-o", "all")
    shutil.copy("all", "one")
    assert first | stacked(1, *job, "--state", "one") == whole
    again = [*job, "--resume-from", "all", "--state", "s{rank}"]
    middle = stacked(4, *again, "--steps", 90)
    assert first | middle | stacked(4, *again) == whole
    assert len({saved_steps(f"s{rank}") for rank in range(4)}) > 1
    run("state", "merge", "s0", "s1", "s2", "s3", "-o", "all")
    assert saved_steps("all") == len(whole)
    assert stacked(2, *job, "--resume-from", "all") == {}


def test_a_short_file_passes_from_shard_to_shard_and_the_empty_ones_warn():
    job = [write("a", "one\ntwo\n"), *JOB[:4], "--epochs", 2]
    assert records(batches(*job)) == [list(b"one"), list(b"one"), list(b"two"), list(b"two")]
    assert batches(*job)[1]["insertion_index"] == [4, 5, -1, -1]
    assert batches(*job)[1]["epoch"] == [0, 1, -1, -1]
    done = run("batch", *job, "--rank", 3, "--world", 4)
    assert done.stdout == b""
    assert done.stderr.count("warning: shard 3 of 4 is empty") == 1
    assert batches(write("blank", "\n"), *JOB, "--epochs", 0) == []


def test_as_many_compressed_files_as_shards_leave_none_empty():
    files = [write(f"{i}.gz", prose(lines), "gzip") for i, lines in enumerate([5, 900, 20, 800])]
    assert all(batches(*files, *JOB, "--steps", 1)[0]["key"])


def bytes_read(start, *job):
    child = start("batch", *job, "--format", "null")
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    count = int(re.search(r"rchar: (\d+)", Path(f"/proc/{child.pid}/io").read_text())[1])
    assert child.wait() == 0
    return count


@pytest.mark.parametrize(("codec", "files"), [("plain", 1), ("lz4", 4)])
def test_a_rank_reads_only_its_own_part(start, codec, files):
    part = os.urandom(BLOCK).hex("\n", 1000).encode() + b"\n"
    size = sum(
        Path(write(f"in/{i}", part * (8 // files), codec)).stat().st_size for i in range(files)
    )
    idle = bytes_read(start, "in", *JOB, "--steps", 0)
    assert 0.2 < (bytes_read(start, "in", *JOB, "--rank", 1, "--world", 4) - idle) / size < 0.35


def test_more_shards_than_descriptors():
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48))

    for i in range(64):
        write(f"in/{i:02}", f"{i}\n")
    (batch,) = batches("in", "--shards", 64, "--batch-size", 64, preexec_fn=limit)
    assert batch["key"] == [f"00000_of_00001:in/{i:02}@0" for i in range(64)]


@pytest.mark.threads
def test_a_bad_record_in_one_shard_holds_back_the_others():
    job = [write("a", "1\n2\n3\n"), write("b", b"4\n\xff\n5\n"), "--shards", 2, "--batch-size", 2]
    first = fails("batch", *job, "--state", "s", says=["b:2: invalid UTF-8"]).stdout
    rest = run("batch", *job, "--state", "s", "--on-error", "skip").stdout
    assert first.count(b"\n") == 1
    assert first + rest == run("batch", *job, "--on-error", "skip").stdout


def launched(**variables):
    return {"env": {k: v for k, v in os.environ.items() if not k.startswith(LAUNCHERS)} | variables}


def test_rank_auto_asks_the_innermost_launcher():
    job = [*(write(name, name) for name in "abcd"), *JOB]
    slurm = {"SLURM_PROCID": "3", "SLURM_NTASKS": "4"}
    mpi = {"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_SIZE": "2"}
    for variables, names in [
        ({}, b"abcd"),
        ({"SLURM_NTASKS": "4", "RANK": "0"}, b"abcd"),
        (slurm, b"d"),
        (slurm | mpi, b"cd"),
        (slurm | mpi | {"RANK": "1", "WORLD_SIZE": "4"}, b"b"),
    ]:
        assert records(batches(*job, "--rank", "auto", **launched(**variables))) == [
            [n] for n in names
        ]
    auto = ["batch", *job, "--rank", "auto"]
    fails(*auto, "--world", 2, status=2, says=["--world is 2, but SLURM"], **launched(**slurm))
    fails(*auto, "--world", 2, status=2, says=["neither"], **launched())
    fails(*auto, status=2, says=["RANK=x"], **launched(RANK="x", WORLD_SIZE="2"))
    fails(*auto, status=2, says=["RANK is 1, but WORLD_SIZE is not"], **launched(RANK="1"))
    fails(*auto, status=2, says=["WORLD_SIZE is 2, but RANK is not"], **launched(WORLD_SIZE="2"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("a --world 2", "2 ranks need --shards"),
        ("a --world 3 --shards 4", "--shards 4 must be a multiple of --world 3"),
        ("a --shards 5", "--batch-size 32"),
        ("a --rank 1", "--rank 1 must be below --world"),
        ("a --shards 2 --world 2 --state s", "{rank}"),
        ("- --shards 2", "allows no --shards"),
    ],
)
def test_what_does_not_divide_is_refused(words, cause):
    write("a", "a\n")
    fails("batch", *words.split(), status=2, says=[cause])


def test_checkpoints_that_do_not_belong_together_are_refused():
    job = [*(write(name, prose(20)) for name in "abcd"), *JOB[:4]]

    def save(name, rank, world=2, steps=3, files=job):
        run("batch", *files, "--rank", rank, "--world", world, "--steps", steps, "--state", name)

    save("s{rank}", 0)
    save("s{rank}", 1)
    save("late{rank}", 1, steps=4)
    save("wide{rank}", 1, world=4)
    save("seed{rank}", 1, files=[*job, "--seed", 1])
    save("files{rank}", 1, files=["b", "a", *job[2:]])
    for parts, cause in [
        ("s1", "rank 0 is missing"),
        ("s0 s0", "both of rank 0"),
        ("s0 late1", "s0 is at step 3 and late1 at step 4"),
        ("s0 wide1", "wide1: saved with another --world"),
        ("s0 seed1", "seed1: saved with --seed 1, but s0 has --seed 0"),
        ("s0 files1", "files1: its file 1, b of"),
        ("s0 a", "a: "),
    ]:
        fails("state", "merge", *parts.split(), "-o", "all", says=[cause])
    assert not Path("all").exists()
    fails("state", "merge", "s0", "s1", status=2, says=["-o FILE"])
    grown = ["batch", *job, "--world", 4, "--state", "s{rank}", "--rank"]
    fails(*grown, 1, says=["s1: saved by rank 1 of 2", "state merge"])
    fails(*grown, 3, says=["rank 3 has no checkpoint", "--resume-from"])
    fails(*grown, 3, "--resume-from", "gone", says=["gone"])
