"""The table for people who are porting names only what the public headers declare."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
NAME = re.compile(r"\b(?:usp|USP)_\w+")


def test_every_name_in_the_porting_table_is_public():
    headers = "".join(path.read_text() for path in (ROOT / "include/unspool").glob("*.h"))
    declared = set(NAME.findall(re.sub(r"/\*.*?\*/", "", headers, flags=re.DOTALL)))
    listed = set(NAME.findall((ROOT / "docs/tensorflow.md").read_text()))
    assert len(listed) > 100
    assert sorted(listed - declared) == []
