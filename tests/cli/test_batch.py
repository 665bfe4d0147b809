import ctypes
import ctypes.util
import json
import math
import os
import random
import resource
import struct
from pathlib import Path

import pytest
from harness import (
    CODECS,
    PATIENCE,
    batches,
    compress,
    fails,
    parse,
    prose,
    records,
    reference,
    run,
    saved_steps,
    write,
)

pytestmark = [pytest.mark.kernels, pytest.mark.threads]

LAYOUTS = [[], ["--targets"], ["--pack"], ["--pack", "--targets"]]


def test_one_line_in_full():
    done = run("batch", write("a.txt", "hi!\n"), "--batch-size", 2, "--unroll", 3, "--targets")
    assert done.stdout.split(b"\n")[1] == (
        b'{"step":1,"key":["00001_of_00002:a.txt:1",""],"next_key":["STOP:a.txt:1",""],'
        b'"sequence":[1,0],"sequence_count":[2,0],"length":[1,0],"total_length":[4,0],'
        b'"insertion_index":[0,-1],"epoch":[0,-1],"tokens":[[33,0,0],[0,0,0]],'
        b'"targets":[[10,-100,-100],[-100,-100,-100]]}'
    )
    assert done.stderr == (
        "unspool: 2 batches, 1 sequence, 4 tokens, 0 records skipped, 0 replaced\n"
    )


@pytest.mark.parametrize("layout", LAYOUTS, ids=" ".join)
def test_jsonl_equals_the_reference(layout):
    text = prose(150) + b"\n  \n" + prose(150, seed=2)
    got = batches(write("a.txt", text), "--batch-size", 5, "--unroll", 7, "--epochs", 2, *layout)
    assert got == reference("a.txt", text, 5, 7, "--targets" in layout, "--pack" in layout, 2)


def test_a_line_larger_than_the_output_buffer():
    text = prose(3000)
    got = batches(write("a.txt", text), "--batch-size", 100, "--unroll", 1000, "--pack")
    assert got == reference("a.txt", text, 100, 1000, pack=True)


def xxh3_128(data):
    class Hash(ctypes.Structure):
        _fields_ = [("low", ctypes.c_uint64), ("high", ctypes.c_uint64)]

    function = ctypes.CDLL(ctypes.util.find_library("xxhash")).XXH3_128bits
    function.restype = Hash
    value = function(data, ctypes.c_size_t(len(data)))
    return f"{value.high:016x}{value.low:016x}\n".encode()


def digest_of(stream, code="i"):
    data = bytearray()
    for batch in stream:
        data += struct.pack(f"<{len(batch['length'])}i", *batch["length"])
        for name, kind in ("tokens", code), ("targets", code), ("position", "i"):
            for row in batch.get(name, []):
                data += struct.pack(f"<{len(row)}{kind}", *row)
    return xxh3_128(bytes(data))


@pytest.mark.parametrize("layout", LAYOUTS, ids=" ".join)
def test_digest_covers_lengths_and_matrices(layout):
    text = prose(200)
    expected = reference("a.txt", text, 32, 64, "--targets" in layout, "--pack" in layout)
    done = run("batch", write("a.txt", text), "--format", "digest", *layout)
    assert done.stdout == digest_of(expected)


def test_digest_of_floats_and_of_nothing():
    job = [write("a.txt", "0.1 -2.5 3e20\n"), "--tokens", "floats", "--targets"]
    assert run("batch", *job, "--format=digest").stdout == digest_of(batches(*job), "f")
    empty = b"99aa06d3014798d86001c324468d497f\n"  # as xxh128sum prints it for no bytes
    assert run("batch", *job, "--format=digest", "--steps=0").stdout == empty


def test_digest_covers_only_this_run():
    job = [write("a.txt", prose(300)), "--state", "s", "--format", "digest"]
    whole = batches("a.txt")
    assert run("batch", *job, "--steps", 4).stdout == digest_of(whole[:4])
    assert run("batch", *job).stdout == digest_of(whole[4:])


def test_null_prints_only_the_count():
    text = prose(500)
    done = run("batch", write("a.txt", text), "--format", "null")
    steps, tokens = len(reference("a.txt", text, 32, 64)), len(text) - 500
    assert done.stdout == b""
    assert done.stderr.startswith(f"unspool: {steps} batches, 500 sequences, {tokens} tokens, ")


def test_steps():
    text = prose(20)
    endless = [write("a.txt", text), "--epochs", 0]
    assert batches(*endless, "--steps", 0) == []
    assert batches(*endless, "--steps", 9) == reference("a.txt", text, 32, 64, epochs=30)[:9]


def test_an_empty_file_gives_no_batches():
    done = run("batch", write("a.txt", ""), "--epochs", 0)
    assert done.stdout == b""
    assert "0 batches, 0 sequences" in done.stderr


def test_integers_of_every_width():
    near = [sign * (10**k + d) for k in range(10) for d in (-1, 0, 1) for sign in (1, -1)]
    values = [*near, 2**31 - 1, -(2**31)] * 2
    path = write("a.txt", " ".join(map(str, values)))
    assert records(batches(path, "--tokens", "ints")) == [values]


def test_floats_round_trip_in_few_digits():
    def single(value):
        return struct.pack("<f", value)

    rng = random.Random(1)
    values = [v for v in struct.unpack("<5000f", rng.randbytes(20000)) if math.isfinite(v)]
    values += struct.unpack("<5000f", b"".join(single(rng.gauss(0, 9) ** 5) for _ in range(5000)))
    path = write("a.txt", " ".join(map(repr, values)))
    (got,) = records(batches(path, "--tokens", "floats", "--batch-size", 1))
    assert list(map(single, got)) == list(map(single, values))

    short = "0.1 -0.0 3.0 1234.5 0.0001 1e-05 16777216.0 1e+09 3.4028235e+38 1e-45"
    flags = ["--tokens", "floats", "--batch-size", 1, "--unroll", 10]
    done = run("batch", "-", *flags, input=short.encode(), env=os.environ | {"LC_ALL": "de_DE"})
    assert f'"tokens":[[{short.replace(" ", ",")}]]'.encode() in done.stdout


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ('a "b"\\\n\t\x1b.txt', 'a "b"\\\n\t\x1b.txt'),
        ("naïve 字 😀.txt", "naïve 字 😀.txt"),
        (os.fsdecode(b"caf\xe9.txt"), "caf\\xe9.txt"),
        ("\x7f\x9b\u202e", "\x7f\x9b\u202e"),
    ],
    ids=["controls", "unicode", "not-utf8", "terminal"],
)
def test_any_path_gives_valid_json(name, key):
    output = run("batch", write(name, "x\n"), "--batch-size", 1).stdout
    assert output[:-1].decode("ascii").isprintable()
    batch = json.loads(output)
    assert (batch["key"], batch["next_key"]) == ([f"00000_of_00001:{key}:1"], [f"STOP:{key}:1"])


def test_words_and_chars_are_lines_of_the_vocabulary():
    job = [write("a.txt", "b a c\n"), "--vocab", write("v.txt", "<unk>\n<eos>\na\nb\n \n")]
    assert records(batches(*job, "--tokens", "words", "--targets")) == [[1, 3, 2, 0]]
    assert records(batches(*job, "--tokens", "chars")) == [[3, 4, 2, 4, 0]]


@pytest.mark.parametrize("codec", CODECS)
def test_every_codec_from_a_file_and_from_a_pipe(codec):
    text = prose(300)
    assert batches(write("a.dat", text, codec)) == reference("a.dat", text, 32, 64)
    assert batches("-", input=compress(text, codec)) == reference("-", text, 32, 64)


def test_a_named_pipe(start):
    os.mkfifo("pipe")
    child = start("batch", "pipe")
    Path("pipe").write_bytes(b"one\ntwo\n")
    output, _ = child.communicate(timeout=PATIENCE)
    assert (child.returncode, parse(output)) == (0, reference("pipe", b"one\ntwo\n", 32, 64))


def test_batches_leave_while_the_input_is_still_open(start):
    child = start("batch", "-", "--batch-size", 1, "--unroll", 3)
    child.stdin.write(b"abc\ndef\n")
    assert json.loads(child.stdout.readline())["tokens"] == [[97, 98, 99]]


def test_a_non_blocking_output_loses_nothing(start):
    text = prose(5000)
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    child = start("batch", write("a.txt", text), stdout=writer)
    os.close(writer)
    with open(reader, "rb", buffering=0) as output:
        data = b"".join(iter(lambda: output.read(64), b""))
    assert (child.wait(PATIENCE), data) == (0, run("batch", "a.txt").stdout)


def test_a_reader_that_leaves_ends_the_job_quietly_without_a_save(start):
    child = start("batch", write("a.txt", prose(100)), "--epochs", 0, "--state", "s")
    child.stdout.readline()
    child.stdout.close()
    assert (child.wait(PATIENCE), child.stderr.read()) == (141, b"")
    assert saved_steps("s") == 0


@pytest.mark.parametrize("form", ["jsonl", "digest"])
def test_a_full_disk_is_an_error_and_nothing_is_saved(form):
    job = ["batch", write("a.txt", prose(100)), "--state", "s", "--format", form]
    with open("/dev/full", "wb") as full:
        fails(*job, stdout=full, says=["standard output", "No space left"])
    assert saved_steps("s") == 0


def test_a_file_size_limit_and_a_closed_output_are_errors():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    write("a.txt", prose(100))
    with open("out", "wb") as output:
        fails("batch", "a.txt", stdout=output, preexec_fn=limit, says=["File too large"])
    fails("batch", "a.txt", preexec_fn=lambda: os.close(1), says=["standard output"])


def test_warnings_go_to_standard_error():
    done = run("batch", write("a.txt", "a\rb\rc\n"))
    warning, count = done.stderr.splitlines()
    assert warning.startswith("unspool: warning: a.txt") and "--delimiter" in warning
    assert "1 batch, 1 sequence" in count
    assert records(parse(done.stdout)) == [list(b"a\rb\rc")]
    assert records(batches("a.txt", "--delimiter", "\r"))[:2] == [[97], [98]]
