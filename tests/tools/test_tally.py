"""The closing count of the tests is truthful, whatever way a program ends."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "tools/tally.py"
GOOD = "[ RUN      ] a\n[       OK ] a\n"
BAD = "[ RUN      ] b\n[  ERROR   ] --- 1 != 2\n[  FAILED  ] b\n"
SKIP = "[ RUN      ] c\n[  SKIPPED ] c\n"
ONE_CASE = '<testsuite><testcase classname="m" name="t"/></testsuite>'


def results(folder, log=GOOD, verdict="PASS", junit=ONE_CASE):
    folder.mkdir(exist_ok=True)
    (folder / "programs").write_text("program\n")
    if log is not None:
        (folder / "program.log").write_text(log)
        (folder / "program.trs").write_text(f":test-result: {verdict}\n")
    if junit is not None:
        (folder / "pytest.xml").write_text(junit)
    return folder


def tally(*arguments):
    command = [sys.executable, SCRIPT, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.stdout.splitlines()[-1], result.returncode


@pytest.mark.parametrize(
    ("log", "verdict", "line"),
    [
        (GOOD + GOOD, "PASS", "3 passed, 0 failed"),
        (GOOD + SKIP + "[  SKIPPED ] c\n", "PASS", "2 passed, 0 failed, 1 skipped"),
        (GOOD + BAD + "[  FAILED  ] b\n", "FAIL", "2 passed, 1 failed"),
        (GOOD + BAD, "PASS", "2 passed, 1 failed"),
        (GOOD + "[ RUN      ] hangs\n", "FAIL", "2 passed, 1 failed"),
        (GOOD + "a leak, found at exit\n", "FAIL", "2 passed, 1 failed"),
        ("", "PASS", "1 passed, 1 failed"),
        (None, None, "1 passed, 1 failed"),
    ],
    ids=["twins", "skip", "failure", "wrong-status", "hang", "late-crash", "no-case", "never-ran"],
)
def test_cmocka_logs(tmp_path, log, verdict, line):
    assert tally(results(tmp_path, log, verdict)) == (line, int("0 failed" not in line))


@pytest.mark.parametrize(
    "junit",
    [
        None,
        "<testsuite",
        "<testsuite/>",
        ONE_CASE.replace("/>", "><failure/></testcase>"),
        ONE_CASE.replace("/>", "><error/></testcase>"),
    ],
    ids=["absent", "cut", "no-case", "failure", "error"],
)
def test_pytest_failures(tmp_path, junit):
    assert tally(results(tmp_path, junit=junit)) == ("1 passed, 1 failed", 1)


def test_a_case_counts_once_and_must_pass_in_every_run(tmp_path):
    good = results(tmp_path / "good", GOOD + GOOD.replace(" a", " b"))
    bad = results(tmp_path / "bad", GOOD + BAD, "FAIL")
    assert tally(good, bad) == tally(bad, good) == ("2 passed, 1 failed", 1)


def test_sanitizer_reports_and_failed_steps_count(tmp_path):
    results(tmp_path)
    (tmp_path / "report.7").write_text("SUMMARY: ThreadSanitizer: data race\n")
    assert tally(tmp_path, "--failed", "lint") == ("2 passed, 2 failed", 1)


def test_a_run_may_be_pytests_alone_but_a_list_of_programs_may_not_be_empty(tmp_path):
    assert tally(tmp_path) == ("0 passed, 1 failed", 1)
    (tmp_path / "pytest.xml").write_text(ONE_CASE)
    assert tally(tmp_path) == ("1 passed, 0 failed", 0)
    (tmp_path / "programs").touch()
    assert tally(tmp_path) == ("1 passed, 1 failed", 1)


def test_nothing_at_all_is_not_a_success():
    assert tally() == ("0 passed, 0 failed", 1)
