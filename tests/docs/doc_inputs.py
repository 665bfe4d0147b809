"""The files that the docs' examples name, small and the same in every run."""

import gzip
import json
import math
import random
import subprocess

WORDS = "to be or not that is the question whether in mind suffer slings and arrows of".split()


def prose(lines, seed=0, words=(1, 16)):
    """Only random() is promised to stay the same between versions of Python."""
    draw = random.Random(seed).random

    def line():
        count = words[0] + int((words[1] - words[0]) * draw() ** 0.4)
        return " ".join(WORDS[int(len(WORDS) * draw())] for _ in range(count)) + "\n"

    return "".join(line() for _ in range(lines)).encode()


def stored(data):
    """gzip that compresses nothing, so that its size does not depend on zlib's version."""
    return gzip.compress(data, compresslevel=0, mtime=0)


def zstd(data):
    return subprocess.run(["zstd"], input=data, capture_output=True, check=True).stdout


def tokenizer():
    printing = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    tokens = [*map(chr, printing), *map(chr, range(256, 256 + 256 - len(printing)))]
    merges = [["t", "h"], ["th", "e"], ["Ġ", "the"], ["o", "r"], ["Ġ", "t"], ["Ġt", "o"]]
    vocab = {token: number for number, token in enumerate(tokens + [a + b for a, b in merges])}
    cut = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    return {"pre_tokenizer": cut, "model": {"type": "BPE", "vocab": vocab, "merges": merges}}


def series(count, phase=0):
    return [f"{100 + 10 * math.sin(step + phase):.2f}" for step in range(count)]


def files_for(page):
    book = prose(10)
    files = {
        "book.txt": book,
        "held-out.txt": prose(4, 1),
        "test.txt": prose(4, 2),
        "corpus/a.txt.gz": stored(prose(150, 3)),
        "corpus/b.txt.gz": stored(prose(100, 4)),
        "corpus/c.txt": prose(50, 5),
        "corpus.txt.gz": stored(book),
        "logs/old.log.gz": stored(prose(200, 6)),
        "logs/web.log": prose(1000, 7),
        "tokenizer.json": json.dumps(tokenizer()).encode(),
    }
    match page:
        case "README.md":
            objects = [json.dumps({"text": line}) for line in book.decode().splitlines()]
            files["data.jsonl.zst"] = zstd("\n".join(objects).encode())
        case "bpe.md":
            files["corpus.txt.zst"] = zstd(book)
        case "check.md":
            files["corpus/b.txt.gz"] = files["corpus/b.txt.gz"][:3000]
            files["corpus/c.txt"] = prose(40, 5) + b"x" * 5000 + b"\n" + prose(10, 8)
        case "forecast.md":
            sales = "".join(" ".join(series(40, phase)) + "\n" for phase in range(3))
            files["sales.txt.gz"] = stored(sales.encode())
            rows = [f"{day},{price}\n" for day, price in enumerate(series(40))]
            files["prices.csv"] = "".join(["day,price\n", *rows]).encode()
        case "readers.md":
            files["part-0.txt.gz"] = stored(b"header\n" + book)
            files["part-1.txt.zst"] = zstd(b"header\n" + book)
        case "shards.md" | "export.md":  # a block for each of eight shards
            files["corpus/large.txt"] = prose(1000, 9) * 48
    return files


def write_inputs(page, folder):
    for name, data in files_for(page).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
