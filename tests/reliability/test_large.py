"""Large files, many files and long lines, under caps on memory and descriptors."""

import filecmp
import json
import os
import re
import shutil
import struct
import subprocess
import zlib
from pathlib import Path

import pytest
from harness import CODECS, compress, parse
from torture import FULL, MIB, MODEL, succeeds

WIDTH, LINES = 1000, 1009  # of a piece. Its size is no factor of 2^32, so a wrapped offset shows
PIECES = 4956 if FULL else 6
FILES = 100_000 if FULL else 600
LINE = 100_000_000 if FULL else 1_000_000


@pytest.fixture(autouse=True)
def leave_nothing(tmp_path):
    yield
    shutil.rmtree(tmp_path)


def line_at(index):
    """A piece's first line has its own number, and the others their place in the piece."""
    return (b"%d " % (index % LINES or index)).ljust(WIDTH - 1, b"x")


def pieces():
    rest = b"".join(line_at(index) + b"\n" for index in range(1, LINES))
    return (line_at(piece * LINES) + b"\n" + rest for piece in range(PIECES))


def write_member(out):
    """One gzip member. Most of it is stored, so the file passes 4 GiB as its text does."""
    out.write(b"\x1f\x8b\x08\0\0\0\0\0\0\x03")
    checksum = 0
    for number, piece in enumerate(pieces()):
        packer = zlib.compressobj(int(number % 16 == 1), wbits=-15)
        out.write(packer.compress(piece))
        out.write(packer.flush(zlib.Z_FINISH if number == PIECES - 1 else zlib.Z_SYNC_FLUSH))
        checksum = zlib.crc32(piece, checksum)
    out.write(struct.pack("<II", checksum, PIECES * LINES * WIDTH % 2**32))


def write_big(codec):
    with open("big", "wb") as out:
        if codec == "plain":
            out.writelines(pieces())
        elif codec == "gzip":
            write_member(out)
        else:
            with subprocess.Popen([codec, "-1"], stdin=subprocess.PIPE, stdout=out) as tool:
                tool.stdin.writelines(pieces())


def within_256m(*args, **more):
    return succeeds(*args, memory=256 * MIB, **more)


@pytest.mark.parametrize("codec", CODECS)
def test_a_file_of_5_gb_resumes_near_its_end(codec):
    write_big(codec)
    total, unroll = PIECES * LINES, 64 * (WIDTH - 1)
    step = total * 49 // 50 // 64
    if FULL and codec in ("plain", "gzip"):
        assert os.path.getsize("big") * 49 // 50 > 2**32

    batch = ["batch", "big", "--pack", "--batch-size", 1, "--unroll", unroll, "--state", "state"]
    within_256m(*batch, "--format", "null", "--steps", step)
    [row] = parse(within_256m(*batch, "--steps", step + 1).stdout)
    assert row["key"] == [f"big:{step * 64 + 1}"]
    assert bytes(row["tokens"][0]) == b"".join(line_at(step * 64 + i) for i in range(64))
    count = within_256m(*batch, "--format", "null").stderr
    assert f" {total} sequences, {total * (WIDTH - 1)} tokens" in count

    cat = ["cat", "big", "--keys", "--state", "read"]
    within_256m(*cat, "--limit", total - 2 * LINES, stdout=subprocess.DEVNULL)
    rest = (b"big:%d\t%s\n" % (i + 1, line_at(i)) for i in range(total - 2 * LINES, total))
    assert within_256m(*cat).stdout == b"".join(rest)


def test_a_file_of_5_gb_is_shuffled_and_an_output_of_5_gb_resumes():
    write_big("plain")
    batch = ["batch", "big", "--shuffle", "--shuffle-window", "8M", "--unroll", WIDTH // 2]
    rows = parse(within_256m(*batch, "--state", "state", "--steps", 9).stdout)
    rows += parse(within_256m(*batch, "--state", "state", "--steps", 20).stdout)
    offsets = []
    for first, second in zip(rows[::2], rows[1::2], strict=True):
        for key, start, end in zip(first["key"], first["tokens"], second["tokens"], strict=True):
            offsets.append(int(key.split("@")[1]))
            assert bytes(start + end[:-1]) == line_at(offsets[-1] // WIDTH)
    assert max(offsets) > 0.87 * os.path.getsize("big")

    cat = ["cat", "big", "-o", "copy", "--state", "copied"]
    within_256m(*cat, "--limit", (PIECES - 2) * LINES)
    assert os.path.getsize("copy") == (PIECES - 2) * LINES * WIDTH
    within_256m(*cat)
    assert subprocess.run(["cmp", "big", "copy"], check=False).returncode == 0


def test_every_command_takes_100000_files_with_256_descriptors():
    # cat reads a file once however many links it has, so each is a file of its own.
    texts = [compress(f"{codec}\n".encode(), codec) for codec in CODECS]
    for number in range(FILES):
        if number % 500 == 0:
            os.makedirs(f"in/{number // 500:03}")
        Path(f"in/{number // 500:03}/{number:05}").write_bytes(texts[number % 4])
    lines = "".join(f"{codec}\n" for codec in CODECS).encode() * (FILES // 4)

    def run(command):
        return succeeds(*command.split(), files=256)

    assert run("cat in").stdout == lines
    run(f"cat in/*/* -o out --state copied --limit {FILES // 2}")
    run("cat in -o out --state copied")
    assert Path("out").read_bytes() == lines
    assert run("state copied --all").stdout.count(b"in/") >= FILES

    batch = "batch in --shuffle --threads 300 --format null --state state"
    run(f"{batch} --steps {FILES // 64}")
    assert f" {FILES} sequences, {len(lines) - FILES} tokens" in run(batch).stderr
    run("encode in -o tokens --state encoded")
    assert Path("tokens").read_bytes()[::2] == lines
    assert b"plain" in run("peek in --steps 1 --unroll 8").stdout
    assert f"{FILES}".encode() in run("check in --json").stdout
    assert run("vocab in -o -").stdout.split()[2:] == sorted(codec.encode() for codec in CODECS)

    train = f"train in {MODEL} --shuffle --valid in/000"
    run(f"{train} --steps 2")
    assert re.search("4 steps.*resumed", run(f"{train} --steps 4").stderr)
    assert json.loads(run("eval in --model-dir w/m --batch-size 256").stdout)["tokens"] == len(
        lines
    )


@pytest.mark.parametrize("codec", ["plain", "zstd"])
def test_a_line_of_100_mb(codec):
    line = b"one two three four. " * (LINE // 20)
    Path("text").write_bytes(b"before\n" + line + b"\nafter\n")
    Path("long").write_bytes(compress(Path("text").read_bytes(), codec))

    def run(command):
        return succeeds(*command.split(), memory=1024 * MIB)

    run("cat long -o copy")
    assert filecmp.cmp("text", "copy", shallow=False)
    batch = "batch long --batch-size 1 --unroll 1000 --state state"
    run(f"{batch} --format null --steps {LINE // 2000}")
    [row] = parse(run(f"{batch} --steps {LINE // 2000 + 1}").stdout)
    assert (row["total_length"], bytes(row["tokens"][0])) == ([LINE], line[:1000])
    assert f" 3 sequences, {LINE + 11} tokens" in run(f"{batch} --format null").stderr
    assert f"{LINE}".encode() in run("check long --json").stdout
    assert b"one two" in run("peek long").stdout
    run("vocab long -o words")
    count = run("encode long --tokens words --vocab words -o ids").stderr
    assert f" {LINE // 5 + 5} tokens" in count
    run(f"train long {MODEL} --steps 3")
