"""Real text, repeated to size and compressed. Each file is made once and kept in build/corpora/."""

import gzip
import json
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.measure import BUILD, MB, UNSPOOL, BenchError, run

FOLDER = BUILD / "corpora"


def bible() -> bytes:
    return run(["bible", "-l0", "-f", "Gen1:1-Rev22:21"]).stdout


def gcide() -> bytes:
    """Short lines. A few of its bytes are not UTF-8, and are left out."""
    raw = gzip.decompress(Path("/usr/share/dictd/gcide.dict.dz").read_bytes())
    return raw.decode(errors="ignore").encode()


def json_lines(text: Callable[[], bytes], lines_in_one: int) -> bytes:
    lines = text().decode().splitlines()
    objects = (
        {"id": at, "meta": {"lang": "en"}, "text": "\n".join(lines[at : at + lines_in_one])}
        for at in range(0, len(lines), lines_in_one)
    )
    return "".join(json.dumps(each) + "\n" for each in objects).encode()


TEXTS: dict[str, Callable[[], bytes]] = {
    "bible-kjv": bible,
    "dict-gcide": gcide,
    "bible-jsonl": lambda: json_lines(bible, 1),
    "gcide-jsonl": lambda: json_lines(gcide, 64),
}

# Each tool's defaults, and the linked 64 KiB blocks that the lz4 library writes by default.
COMPRESSORS = {
    "gzip": (".gz", ["gzip"]),
    "lz4": (".lz4", ["lz4"]),
    "linked lz4": (".linked.lz4", ["lz4", "-BD", "-B4"]),
    "zstd": (".zst", ["zstd"]),
}


def cached(name: str, make: Callable[[Path], object]) -> Path:
    path = FOLDER / name
    if not path.exists():
        print(f"== Making {path.relative_to(BUILD.parent)}", file=sys.stderr)
        FOLDER.mkdir(exist_ok=True)
        partial = FOLDER / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.unlink(missing_ok=True)
        make(partial)
        partial.rename(path)
    return path


def repeat(data: bytes, times: int, path: Path) -> None:
    with path.open("wb") as file:
        for _ in range(times):
            file.write(data)


@dataclass(frozen=True)
class Corpus:
    name: str
    megabytes: int

    def file(self, codec: str = "plain") -> Path:
        def make_plain(path: Path) -> None:
            text = TEXTS[self.name]()
            repeat(text, max(1, round(self.megabytes * MB / len(text))), path)

        plain = cached(f"{self.name}-{self.megabytes}.txt", make_plain)
        if codec == "plain":
            return plain
        suffix, (tool, *flags) = COMPRESSORS[codec]

        def compress(path: Path) -> None:
            with path.open("wb") as file:
                subprocess.run([tool, "-q", *flags, "-c", str(plain)], stdout=file, check=True)

        return cached(plain.name + suffix, compress)

    def parts(self, codec: str, count: int) -> Path:
        """A folder with the text in so many files of whole lines."""
        plain = self.file()
        suffix, compressor = COMPRESSORS[codec]

        def split(folder: Path) -> None:
            folder.mkdir()
            compress = f'--filter={shlex.join(compressor)} -q -c > "$FILE{suffix}"'
            run(["split", "-d", f"--number=l/{count}", compress, plain, folder / "part-"])

        return cached(f"{plain.stem}-in-{count}{suffix}", split)

    def size(self) -> int:
        return self.file().stat().st_size

    def vocabulary(self, size: int) -> Path:
        plain = self.file()
        return cached(
            f"{plain.stem}-{size}.vocab",
            lambda path: run([UNSPOOL, "vocab", plain, "--size", str(size), "-o", path]),
        )

    @contextmanager
    def tenfold(self, codec: str) -> Iterator[Path]:
        """Ten copies end to end, which every codec reads as one text. Too large to keep."""
        data = self.file(codec).read_bytes()
        if shutil.disk_usage(FOLDER).free < 11 * len(data):
            raise BenchError(f"{FOLDER}: needs {11 * len(data) // MB} MB of free space")
        path = FOLDER / "tenfold"
        try:
            repeat(data, 10, path)
            yield path
        finally:
            path.unlink(missing_ok=True)
