"""The inputs of pins/streams.txt. Add files, but change none."""

import hashlib
import json
import struct
from pathlib import Path

from stored_jobs import lay_out_inputs

# With text that NFC changes, white space that is not ASCII, and words that no vocabulary has.
WORDS = [
    *"the spool turns and a thread of text unwinds row by step to its end where".split(),
    *["café", "cafe\u0301", "naïve", "糸", "🧵", "it's", "1234", "(a,b)", "the\u00a0end", "\t", ""],
    "a_word_that_is_longer_than_thirty_two_bytes_or_any_vector_of_them" * 2,
]


def numbers(name, count):
    """Bytes that are the same in every Python."""
    return hashlib.shake_128(name.encode()).digest(count)


def lines(name, count):
    picks, found, at = numbers(name, 40 * count), [], 0
    for byte in numbers(f"{name} sizes", count):
        size = 300 if byte == 255 else byte % 16
        found.append(" ".join(WORDS[pick % len(WORDS)] for pick in picks[at : at + size]))
        at += size
    return found


def write_inputs():
    """The larger ones have several blocks."""
    lay_out_inputs()
    few = lines("few", 300)
    ids = [byte % 50 * 1000 for byte in numbers("ids", 150_000)]
    series = [f"{byte / 8 - 9} {byte}e-3" if byte % 16 else "" for byte in numbers("series", 900)]
    header = f"{{'descr': '<u2', 'fortran_order': False, 'shape': ({len(ids)},), }}".ljust(117)
    bad = [line.encode() for line in few]
    bad[5::7] = [line[:3] + b"\xff\0" + line[3:] for line in bad[5::7]]
    files = {
        "a.txt": "\n".join(lines("a", 8000)) + "\n",
        "b.txt": "\ufeff" + "\r\n".join(lines("b", 3500)),
        "chars.txt": "\n".join(["<unk>", "<eos>", *" etaoinshr糸éï🧵"]) + "\n",
        "few.jsonl": "".join(json.dumps({"n": 1, "m": {"text": f"{x}\n"}}) + "\n" for x in few),
        "few.utf16": "\n".join(few).encode("utf-16-le"),
        "few.nul": "\0".join(few),
        "bad.txt": b"\n".join(bad),
        "ints.txt": "".join(f"{each - 7} " if each else "\n" for each in ids[:60_000]),
        "series.txt": "\n".join(series),
        "ids.u16": struct.pack(f"<{len(ids)}H", *ids),
        "ids.u32": struct.pack(f"<{len(ids)}I", *ids),
    }
    files["ids.npy"] = b"\x93NUMPY\1\0\x76\0" + header.encode() + b"\n" + files["ids.u16"]
    for name, content in files.items():
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
