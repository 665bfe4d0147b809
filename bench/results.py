"""What every row is given, and what it yields."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bench.corpora import Corpus


class Result(NamedTuple):
    job: str
    corpus: Corpus | str
    ours: str
    peer: str = ""
    ratio: float | None = None
    target: str = ""
    met: bool | None = None  # None for a figure that is only for information


@dataclass(frozen=True)
class Setting:
    prose: Corpus
    short_lines: Corpus
    runs: int
    scratch: Path

    def json_lines(self) -> tuple[Corpus, Corpus]:
        """Short objects, and documents with many escapes."""
        size = self.prose.megabytes
        return Corpus("bible-jsonl", size), Corpus("gcide-jsonl", size)
