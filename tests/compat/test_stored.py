"""The files that each release stored still open, and their jobs end as they would have then."""

import json
import re
import shutil

import pytest
from installation import ROOT
from stored_jobs import JOBS, STORED, lay_out_inputs

FOLDERS = sorted(path.parent for path in STORED.glob("*/*/expected.json"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_job_goes_on_from_its_stored_files(folder):
    lay_out_inputs()
    shutil.copytree(folder, ".", copy_function=shutil.copyfile, dirs_exist_ok=True)
    expected = json.loads((folder / "expected.json").read_text())
    # Digests must be equal, but the rounding of a loss depends on the CPU.
    assert JOBS[folder.name].finish() == pytest.approx(expected, rel=1e-4)


def test_every_job_and_every_version_that_is_written_is_stored():
    advice = "add a job if there is none, and run tests/compat/record_stored.py with the release"
    assert {folder.name for folder in FOLDERS} == set(JOBS), advice
    folders = "ingest", "learn", "ops", "pipeline", "queues", "readers", "src"
    code = "".join(path.read_text() for name in folders for path in (ROOT / name).rglob("*.c"))
    formats = re.findall(r'usp_format \w+ = \{[^"]*"(\w{8})".*?(\d+) \}', code, re.DOTALL)
    starts = {path.read_bytes()[:12] for path in STORED.rglob("*") if path.is_file()}
    assert len(formats) >= 5
    for magic, version in formats:
        assert magic.encode() + int(version).to_bytes(4, "little") in starts, f"{magic}: {advice}"
