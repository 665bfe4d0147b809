"""Runs the program, makes its inputs, and says plainly what it should print."""

import functools
import json
import os
import random
import re
import struct
import subprocess
import time
from pathlib import Path

PROGRAM = os.path.abspath(os.environ.get("UNSPOOL", Path(__file__).parents[2] / "build/unspool"))
PATIENCE = 60  # seconds before a wait counts as a hang
CODECS = ["plain", "gzip", "lz4", "zstd"]


def run(*args, status=0, stdout=subprocess.PIPE, **more):
    if "stdin" not in more:
        more.setdefault("input", b"")
    command = [PROGRAM, *map(str, args)]
    more |= {"stdout": stdout, "stderr": subprocess.PIPE}
    done = subprocess.run(command, timeout=PATIENCE, check=False, **more)
    done.stderr = done.stderr.decode()
    assert done.returncode == status, done.stderr
    return done


def fails(*args, status=1, says=(), **more):
    """Expects exactly one line on standard error, with each of `says` in it."""
    done = run(*args, status=status, **more)
    assert re.fullmatch(r"unspool: [^\n]+\n", done.stderr)
    for part in says:
        assert part in done.stderr
    return done


def parse(output):
    assert not output or output.endswith(b"\n")
    return [json.loads(line.decode()) for line in output.split(b"\n")[:-1]]


def batches(*args, **more):
    return parse(run("batch", *args, **more).stdout)


def records(stream):
    """The tokens of each sequence of a padded stream, in order of insertion."""
    found = {}
    for batch in stream:
        rows = zip(batch["insertion_index"], batch["length"], batch["tokens"], strict=True)
        for index, length, tokens in rows:
            if index >= 0:
                found.setdefault(index, []).extend(tokens[:length])
    return [found[index] for index in sorted(found)]


def saved_steps(path):
    return int(re.search(rb"^steps +(\d+)$", run("state", path).stdout, re.MULTILINE)[1])


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@functools.cache
def prose(lines, seed=1):
    """Lines of 1 to 12 words, some of them not ASCII."""
    rng = random.Random(seed)
    words = ["".join(rng.choices("etaoinshrdlué字", k=rng.randint(1, 8))) for _ in range(500)]
    text = (" ".join(rng.choices(words, k=rng.randint(1, 12))) + "\n" for _ in range(lines))
    return "".join(text).encode()


def compress(data, codec):
    if codec == "plain":
        return data
    blocks = ["-B4"] if codec == "lz4" else []
    tool = subprocess.run([codec, "-c", "-1", *blocks], input=data, capture_output=True, check=True)
    return tool.stdout


def tfrecord(payload):
    def masked(data):
        crc = 0xFFFFFFFF
        for byte in data:
            crc ^= byte
            for _ in range(8):
                crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
        crc ^= 0xFFFFFFFF
        return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    length = struct.pack("<Q", len(payload))
    return length + masked(length) + payload + masked(payload)


def write(path, data, codec="plain"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(compress(data.encode() if isinstance(data, str) else data, codec))
    return path


def reference(path, text, rows, unroll, targets=False, pack=False, epochs=1):
    """The jsonl objects for the lines of `text` as bytes, one step at a time."""
    lines = [(n, list(line)) for n, line in enumerate(text.split(b"\n"), 1) if line.strip()]
    waiting = (
        {
            "index": epoch * len(lines) + i,
            "epoch": epoch,
            "key": f"{path}:{n}",
            "tokens": [10, *line] if targets else line,
            "targets": [*line, 10],
        }
        for epoch in range(epochs)
        for i, (n, line) in enumerate(lines)
    )
    slots = [(None, 0)] * rows
    stream = []
    while True:
        filled = []
        for row in range(rows):
            sequence, at = slots[row]
            cells = []
            while len(cells) < unroll:
                if sequence is None or at == len(sequence["tokens"]):
                    if cells and not pack:
                        break
                    sequence, at = next(waiting, None), 0
                    if sequence is None:
                        break
                cells.append((sequence, at))
                at += 1
            slots[row] = (sequence, at)
            filled.append(describe_row(cells, unroll, targets, pack))
        batch = {name: [row[name] for row in filled] for name in filled[0]}
        if not any(batch["length"]):
            return stream
        stream.append({"step": len(stream)} | batch)


def describe_row(cells, unroll, targets, pack):
    idle = {"index": -1, "epoch": -1, "key": "", "tokens": []}
    first, at = cells[0] if cells else (idle, 0)
    spare = unroll - len(cells)
    row = {
        "key": first["key"],
        "length": len(cells),
        "insertion_index": first["index"],
        "epoch": first["epoch"],
        "tokens": [sequence["tokens"][i] for sequence, i in cells] + [0] * spare,
    }
    if targets:
        row["targets"] = [sequence["targets"][i] for sequence, i in cells] + [-100] * spare
    if pack:
        return row | {"position": [i for _, i in cells] + [-1] * spare}
    total = len(first["tokens"])
    segment, count = at // unroll, -(-total // unroll)
    names = [f"{i:05}_of_{count:05}:" for i in range(count)] + ["STOP:"]
    return row | {
        "key": names[segment] + first["key"] if cells else "",
        "next_key": names[segment + 1] + first["key"] if cells else "",
        "sequence": segment,
        "sequence_count": count,
        "total_length": total,
    }
