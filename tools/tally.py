"""Counts the test cases in the folders that runs of the tests left, and shows what failed.

Usage: tally.py RESULTS_FOLDER... [--failed STEP]...

A case counts once however many runs had it, and passes only if it failed in none. A program that
crashed, hung or ran no case is a failure of its own, and so is each sanitizer report.
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree


class Outcome(IntEnum):
    """Of a case's outcomes in several runs, the greatest stands."""

    SKIPPED = 0
    PASSED = 1
    FAILED = 2


class Case(NamedTuple):
    name: str
    outcome: Outcome
    detail: str = ""


# Anchored at a start, because cmocka repeats the failed and skipped names in its summary.
CMOCKA_CASE = re.compile(r"\[ RUN      \] ([^\n]+)\n(.*?)(?=\[ RUN      \]|\Z)", re.DOTALL)


def read(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""


def program_cases(folder: Path, program: str) -> list[Case]:
    log = read(folder / f"{program}.log")
    cases = []
    seen: Counter[str] = Counter()
    for name, output in CMOCKA_CASE.findall(log):
        outcome = Outcome.FAILED
        if f"[       OK ] {name}\n" in output:
            outcome = Outcome.PASSED
        elif f"[  SKIPPED ] {name}\n" in output:
            outcome = Outcome.SKIPPED
        seen[name] += 1
        suffix = f" #{seen[name]}" if seen[name] > 1 else ""
        cases.append(Case(f"{program}: {name}{suffix}", outcome, output))

    ended_well = ":test-result: PASS" in read(folder / f"{program}.trs")
    explained = any(case.outcome == Outcome.FAILED for case in cases)
    if not cases or not (ended_well or explained):
        cases.append(Case(program, Outcome.FAILED, log or read(folder / "make.out")))
    return cases


def pytest_cases(folder: Path) -> Iterator[Case]:
    try:
        nodes = list(ElementTree.parse(folder / "pytest.xml").iter("testcase"))
    except (OSError, ElementTree.ParseError):
        nodes = []
    if not nodes:
        yield Case("pytest", Outcome.FAILED, "it crashed or ran no test")
    for node in nodes:
        outcome = Outcome.PASSED
        if node.find("failure") is not None or node.find("error") is not None:
            outcome = Outcome.FAILED
        elif node.find("skipped") is not None:
            outcome = Outcome.SKIPPED
        yield Case(f"{node.get('classname')}: {node.get('name')}", outcome)


def run_cases(folder: Path) -> Iterator[Case]:
    programs = read(folder / "programs").split()
    if not programs and (folder / "programs").exists():  # a run without that list is pytest's alone
        yield Case("make check", Outcome.FAILED, "it ran no program")
    for program in programs:
        yield from program_cases(folder, program)
    yield from pytest_cases(folder)
    for report in sorted(folder.glob("report.*")):
        # A refused allocation leaves only a warning here, and some tests ask for one.
        if re.search("SUMMARY:|ERROR:|FATAL:|runtime error:", read(report)):
            yield Case(f"{folder.name}: {report.name}", Outcome.FAILED, read(report))


def summary(outcomes: list[Outcome]) -> str:
    count = Counter(outcomes)
    skipped = f", {count[Outcome.SKIPPED]} skipped" if count[Outcome.SKIPPED] else ""
    return f"{count[Outcome.PASSED]} passed, {count[Outcome.FAILED]} failed{skipped}"


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--failed", action="append", default=[], help="a step without cases")
    arguments = parser.parse_args()

    runs = {folder.name: list(run_cases(folder)) for folder in arguments.folders}
    outcomes = dict.fromkeys(arguments.failed, Outcome.FAILED)
    for run, cases in runs.items():
        for case in cases:
            outcomes[case.name] = max(case.outcome, outcomes.get(case.name, case.outcome))
            if case.outcome == Outcome.FAILED:
                print(f"FAILED ({run}) {case.name}")
                for line in case.detail.splitlines()[:60]:
                    print(f"    {line}")
    for step in arguments.failed:
        print(f"FAILED {step}")
    for run, cases in runs.items():
        print(f"  the {run} run had {summary([case.outcome for case in cases])}")
    print(summary(list(outcomes.values())))
    return 0 if max(outcomes.values(), default=Outcome.FAILED) == Outcome.PASSED else 1


if __name__ == "__main__":
    sys.exit(main())
