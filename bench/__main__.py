"""Measures build/unspool against its floors and aims, and prints a Markdown table."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.corpora import Corpus
from bench.measure import BUILD, MB, BenchError, hardware
from bench.results import Result, Setting
from bench.rows import ROWS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)} (default: all)")
    parser.add_argument("--runs", type=int, default=9, metavar="N", help="of each side (9)")
    parser.add_argument("--size", type=int, default=200, metavar="MB", help="of each corpus (200)")
    arguments = parser.parse_args()
    for row in arguments.rows:
        if row not in ROWS:
            parser.error(f"no row {row!r}; the rows are {', '.join(ROWS)}")
    if min(arguments.runs, arguments.size) < 1:
        parser.error("--runs and --size must be at least 1")
    return arguments


def print_cells(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_result(result: Result) -> None:
    text = result.corpus
    print_cells(
        result.job,
        text if isinstance(text, str) else f"{text.name}, {text.size() / MB:.0f} MB",
        result.ours,
        result.peer,
        "" if result.ratio is None else f"{result.ratio:.3f}",
        result.floor,
        "" if result.aim is None else f"{result.aim:g}",
        result.verdict(),
    )


def main() -> None:
    arguments = parse_arguments()
    os.environ.pop("UNSPOOL_CPU", None)
    results: list[Result] = []
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        corpora = Corpus("bible-kjv", arguments.size), Corpus("dict-gcide", arguments.size)
        setting = Setting(*corpora, arguments.runs, Path(scratch))
        for row in arguments.rows or ROWS:
            print(f"== Measuring {row}", file=sys.stderr)
            results += ROWS[row](setting)

    print(f"{hardware()}.")
    print(f"Warm cache, medians of {setting.runs} runs in turn with the peer. MB/s is decoded")
    print("bytes. docs/performance.md says what each row times.\n")
    print_cells("Job", "Text", "unspool", "Peer", "Ratio", "Floor", "Aim", "Result")
    print_cells("---", "---", "--:", "--:", "--:", "---", "--:", "---")
    for result in results:
        print_result(result)
    floors = [result.met for result in results if result.met is not None]
    aims = [reached for result in results if (reached := result.reached()) is not None]
    print(f"\n{sum(floors)} of {len(floors)} floors met", end="")
    print(f", and {sum(aims)} of {len(aims)} aims reached." if aims else ".")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
