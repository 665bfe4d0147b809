"""Compression bombs, the stated limits and every command, under `ulimit -v` and a cap on CPU."""

import json
import os
import re
import resource
import struct
import subprocess
from functools import cache
from pathlib import Path

import pytest
from harness import PROGRAM, compress, prose, run, tfrecord, write
from test_bpe import END, added, split, then_bytes, tokenizer
from torture import FULL, MIB, MODEL, capped, put_back, results, snapshot

NO_MEMORY = "out of memory|Cannot allocate memory|cannot start a thread"
BPE = f"--tokens bpe --vocab t.json --end-token {END}"


def refused(command, says, memory=128 * MIB, seconds=10):
    done = capped(*command.split(), memory=memory, seconds=seconds)
    assert done.returncode in (1, 2), done.stderr
    assert re.search(says, done.stderr + done.stdout.decode()), done.stderr


def accepted(command, memory=128 * MIB, seconds=120):
    done = capped(*command.split(), memory=memory, seconds=seconds)
    assert done.returncode == 0, done.stderr
    return done


@cache
def frame(codec, unit):
    return compress(unit * (8 * MIB // len(unit)), codec)


def bomb(codec, size, unit=b"a", end=b""):
    """Frames of 8 MiB, as dense as the codec's tool makes them."""
    with open("bomb", "wb") as out:
        out.writelines([frame(codec, unit)] * (size // (8 * MIB)))
        out.write(compress(end, codec))


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_a_bomb_is_refused_at_the_longest_record(codec):
    bomb(codec, (16_384 if FULL else 1024) * MIB)
    write("a", "a\n")
    most = "--max-record 4M --threads 2"
    for command in [
        f"batch bomb {most}",
        f"batch bomb {most} --split paragraph --shuffle",
        f"batch bomb {most} --split file --encoding latin1",
        f"batch bomb {most} --field text",
        f"peek bomb {most}",
        f"vocab bomb {most} -o words",
        f"encode bomb {most} -o ids",
        "cat bomb --max-record 4M",
        f"train bomb {most} {MODEL}",
    ][:: 1 if FULL else 4]:
        refused(command, "bomb.*longer than", memory=(400 if "train" in command else 128) * MIB)
    refused("batch bomb --threads 2", NO_MEMORY)
    if FULL:
        refused("batch bomb", "longer than --max-record 256M", memory=1024 * MIB)
        refused("batch a --tokens words --vocab bomb", "bomb", memory=1024 * MIB)
        refused(f"batch a {BPE} --vocab bomb", "64 MiB", memory=256 * MIB)


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_a_bomb_that_is_read_to_its_end_takes_little_memory(codec):
    size = (512 if FULL else 136 * (codec == "zstd") + 8) * MIB
    bomb(codec, size, end=b"\nlast\n")
    skip = "bomb --max-record 1M --on-error skip"
    assert "1 sequence, 4 tokens, 1 record skipped" in accepted(f"batch {skip} --threads 2").stderr
    assert accepted(f"cat {skip}").stdout == b"last\n"
    refused("check bomb --max-record 1M --threads 2", "longer than", seconds=120)
    if FULL:
        null = "batch bomb --threads 2 --pack --unroll 4096 --format null"
        assert f" {size + 4} tokens" in accepted(f"{null} --split 64K").stderr
        bomb(codec, 160 * MIB, b"\n", b"last\n")
        assert " 1 sequence," in accepted(null).stderr
        bomb(codec, 64 * MIB, b"a\n")
        assert (
            f" {32 * MIB} sequences"
            in accepted(f"{null} --shuffle --shuffle-window 2M", 400 * MIB).stderr
        )


def test_a_header_that_claims_much_gets_no_memory_for_it():
    write("a", b"\x28\xb5\x2f\xfd\x00\xa8" + b"\x10\x00\x00a\n" + b"\x01\x00\x00")
    refused("batch a", NO_MEMORY)  # a zstd window of 2 GiB
    write("a", b"\x28\xb5\x2f\xfd\x00\xb0" + b"\x11\x00\x00a\n")
    refused("batch a", "too much memory")
    write("a", tfrecord(bytes(40))[:30])
    refused("cat a --reader tfrecord --max-record 39", "over max.record")
    write("m/model.safetensors", struct.pack("<Q", 4 * MIB + 1) + bytes(5 * MIB))
    refused("sample --model-dir m", "limit of 4 MiB")


def npy(size):
    header_size = size - 10
    header = b"{'descr': '<u2', 'fortran_order': False, 'shape': (2,)}".ljust(header_size - 1)
    return b"\x93NUMPY\1\0" + struct.pack("<H", header_size) + header + b"\n\1\0\2\0"


def nested(depth):
    return "[" * (depth - 1) + "]" * (depth - 1)


def padded_tokenizer(size):
    write("t.json", json.dumps(tokenizer()).ljust(size), "zstd")


def nested_tokenizer(depth):
    write("t.json", json.dumps(tokenizer())[:-1] + f', "x": {nested(depth)}}}')


TRAIN = "train a --model-dir m{n} --steps 0 --threads 1 --batch-size 1 --hidden 1 --embed 1"
# The command, the most that n may be, a word of the refusal, and what makes an input of size n.
LIMITS = {
    "record": (
        "batch a --max-record 1M --format null",
        MIB,
        "longer",
        lambda n: write("a", "a" * n),
    ),
    "max-record": ("batch a --max-record {n}", 2**31, "max-record", None),
    "shuffle window": ("batch a --shuffle --shuffle-window {n}", 2**40, "shuffle-window", None),
    "values": ("batch a --tokens floats --on-error skip --values {n}", 2**16, "values", None),
    "split": ("batch a --split {n}", 2**30, "split", None),
    "field name": ("batch a --field {name} --on-error skip", 255, "255", None),
    "JSON depth": (
        "batch a --field t",
        1024,
        "deep",
        lambda n: write("a", f'{{"x": {nested(n)}, "t": "a"}}'),
    ),
    "npy header": (
        "batch a --tokens npy --split file",
        10_000,
        "header",
        lambda n: write("a", npy(n)),
    ),
    "marks": ("vocab a -o words", 1000, "marks", lambda n: write("a", "a" + "\u0301" * n)),
    "unrolls": ("check a --unrolls {list}", 15, "15", None),
    "tokenizer depth": (f"batch a {BPE}", 2048, "depth", nested_tokenizer),
    "added token": (f"batch a {BPE}", 256, "256", lambda n: tokenizer(tokens=[added("x" * n)])),
    "patterns": (
        f"batch a {BPE}",
        8,
        "8",
        lambda n: tokenizer(pre_tokenizer=then_bytes(*[split("a")] * n)),
    ),
    "layers": (TRAIN + " --layers {n}", 64, "64", None),
    "embed": (TRAIN + " --embed {n}", 16_384, "16384", None),
}
if FULL:
    LIMITS["tokenizer size"] = (f"batch a {BPE}", 64 * MIB, "64 MiB", padded_tokenizer)


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_is_reached_and_not_passed(name):
    command, most, says, make = LIMITS[name]

    def of_size(n):
        write("a", "1 2\n")
        if make:
            make(n)
        few = min(n, 300)
        return command.format(n=n, name="x" * few, list=",".join(map(str, range(1, few + 1))))

    accepted(of_size(most), 400 * MIB)
    refused(of_size(most + 1), says, 400 * MIB)


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("--hidden 16385", "16384"),
        ("--hidden 16384", "parameters"),
        ("--hidden 8192", NO_MEMORY),
        (f"--tokens ints --end-token 0 --vocab-size {2**24 + 1}", "16777216"),
        (f"--tokens ints --end-token 0 --vocab-size {2**24} --embed 16", NO_MEMORY),
        (f"--batch-size {2**31 - 1} --unroll 1", NO_MEMORY),
        (f"--batch-size 1 --unroll {2**31 - 1} --steps 1", NO_MEMORY),
        (f"--batch-size {2**16} --unroll {2**15}", "under 2.31"),
    ],
)
def test_a_size_that_cannot_be_had_is_refused_at_once(flags, says):
    write("a", "1 2\n")
    refused(f"{TRAIN.format(n=0)} {flags}", says, 400 * MIB)
    if "batch-size" in flags:
        refused(f"batch a {flags}", says)


@pytest.mark.skipif(not FULL, reason="./dev test runs them, with no cap")
@pytest.mark.parametrize(
    "program",
    [
        "graph/test_op_limits",
        "graph/test_control",
        "graph/test_editor",
        "graph/test_parsing",
        "learn/test_linear",
    ],
)
def test_the_c_tests_of_limits_pass_in_1_gib(program):
    subprocess.run(
        [Path(PROGRAM).parent / "tests" / program],
        env=os.environ | {"srcdir": str(Path(__file__).parents[2]), "OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30)),
        cwd=Path(PROGRAM).parent,
        check=True,
    )


def test_under_a_cap_threads_reserve_no_heaps_of_their_own():
    """Each would be 64 MiB, and under a tight cap chance decides whether it is had."""
    write("a", "some words\n" * 500_000)
    command = ["prlimit", f"--as={2**30}", PROGRAM, "batch", "a", "--threads", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as job:
        assert job.stdout.readline()
        status = Path(f"/proc/{job.pid}/status").read_text()
        job.kill()
    assert int(re.search(r"VmPeak:\s*(\d+)", status)[1]) * 1024 < 100 * MIB


WIDE = "--model-dir w/m --hidden 128 --embed 8 --batch-size 8 --unroll 32 --threads 4"
COMMANDS = {
    "batch": "batch in --shuffle --format npy -o w/out --state w/state --threads 4",
    "peek": "peek in",
    "check": "check in",
    "vocab": "vocab in -o w/out",
    "encode": f"encode in {BPE} -o w/out --encoding latin1",
    "cat": "cat in -o w/out --state w/state",
    "train": f"train in {WIDE} --steps 2",
    "eval": "eval valid --model-dir m --threads 4",
    "sample": "sample --model-dir m --length 5",
}


@pytest.mark.parametrize("name", COMMANDS)
def test_under_any_cap_a_command_succeeds_or_says_that_memory_is_short(name):
    for seed, codec in enumerate(["plain", "gzip", "lz4", "zstd"]):
        write(f"in/{codec}", prose(300, seed), codec)
    write("valid", prose(9))
    tokenizer()
    learns = name in ("train", "eval", "sample")
    if learns:
        run("train", "in", *WIDE.split(), "--steps", 1, "--model-dir", "m")
    words = COMMANDS[name].split()
    put_back({})
    expected = run(*words).stdout, results(snapshot())
    statuses = set()
    for memory in range(
        4, 400 if learns else 140, (3 if FULL else 36) if learns else (1 if FULL else 13)
    ):
        put_back({})
        done = capped(*words, memory=memory * MIB, seconds=10)
        statuses.add(done.returncode)
        if done.returncode == 0:
            assert (done.stdout, results(snapshot())) == expected, memory
        elif done.returncode != 127:  # which is the dynamic loader's
            assert done.returncode == 1, (memory, done.stderr)
            assert re.search(NO_MEMORY, done.stderr + done.stdout.decode()), (memory, done.stderr)
    assert 0 in statuses and len(statuses) > 1
