"""The include check objects to each kind of wrong include, and to nothing else."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "tools/check_includes.py"
TREE = {
    "src/core/local.mk": "pkginclude_HEADERS += include/unspool/base.h\n",
    "queues/local.mk": "pkginclude_HEADERS += \\\n\tinclude/unspool/queue.h\n",
    "readers/codecs/local.mk": "pkginclude_HEADERS += include/unspool/source.h\n",
    "include/unspool/base.h": "",
    "include/unspool/queue.h": "#include <unspool/base.h>\n",
    "include/unspool/source.h": "",
    "include/unspool/unspool.h": "#include <unspool/queue.h>\n",
    "src/core/error.h": "",
    "queues/ring.h": "",
    "pipeline/plan.h": "",
    "pipeline/front_end.h": "",
    "cli/flags.h": "",
}


def check(root, path, include):
    for name, text in {**TREE, path: f"/* first */\n#include {include}\n"}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    command = [sys.executable, SCRIPT, root]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("path", "include"),
    [
        ("readers/a.c", "<sys/stat.h>"),
        ("readers/codecs/a.c", '"src/core/error.h"'),
        ("readers/a.c", "<unspool/source.h>"),
        ("pipeline/a.c", '"queues/ring.h"'),
        ("cli/a.c", '"cli/flags.h"'),
        ("cli/a.c", "<unspool/unspool.h>"),
        ("cli/a.c", '"pipeline/front_end.h"'),
        ("tests/queues/a.c", '"pipeline/plan.h"'),
    ],
)
def test_allows(tmp_path, path, include):
    result = check(tmp_path, path, include)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("path", "include", "why"),
    [
        ("src/core/a.c", '"queues/ring.h"', "src/core/ may not depend on queues/"),
        ("queues/a.c", '"pipeline/plan.h"', "queues/ may not depend on pipeline/"),
        ("queues/a.c", "<pipeline/plan.h>", "queues/ may not depend on pipeline/"),
        ("queues/a.c", "<unspool/source.h>", "queues/ may not depend on readers/"),
        ("src/graph/a.c", "<unspool/unspool.h>", "src/graph/ may not depend on ingest/"),
        ("include/unspool/source.h", "<unspool/queue.h>", "readers/ may not depend on queues/"),
        ("include/unspool/queue.h", '"queues/ring.h"', "a public header includes only public"),
        ("cli/a.c", '"src/core/error.h"', "cli/ includes only public headers"),
        ("examples/a.c", '"pipeline/front_end.h"', "examples/ includes only public headers"),
        ("examples/a.c", '"cli/flags.h"', "examples/ includes only public headers"),
        ("queues/a.c", '"../pipeline/plan.h"', "path from the root"),
        ("queues/a.c", "<queues/../pipeline/plan.h>", "path from the root"),
        ("queues/a.c", '"ring.h"', "path from the root"),
    ],
)
def test_objects(tmp_path, path, include, why):
    result = check(tmp_path, path, include)
    assert result.returncode == 1
    assert result.stderr.startswith(f"{path}:2: ")
    assert why in result.stderr


@pytest.mark.parametrize("path", ["extra/a.c", "include/unspool/forgotten.h"])
def test_a_file_without_a_rule_is_reported(tmp_path, path):
    result = check(tmp_path, path, "<stdio.h>")
    assert result.returncode == 1
    assert result.stderr.startswith(f"{path}: ")
