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
    floor: str = ""  # what the figure must reach
    met: bool | None = None  # None for a figure that is only for information
    aim: float | None = None  # the ratio that we would like; falling short of it is no fault

    def reached(self) -> bool | None:
        """Whether the ratio is at its aim. None without an aim, or without a peer."""
        return None if self.aim is None or self.ratio is None else self.ratio >= self.aim

    def verdict(self) -> str:
        if self.met is False:
            return "**miss**"
        if self.reached() is None:
            return "pass" if self.met else ""
        said = "aim reached" if self.reached() else "short of aim"
        return f"pass, {said}" if self.met else said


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
