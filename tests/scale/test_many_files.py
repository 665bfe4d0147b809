"""One rank of a large job. It is apart from tests/cli, which runs once for each kind of build."""

import json
import os
import resource
import subprocess
from pathlib import Path

PROGRAM = os.path.abspath(os.environ.get("UNSPOOL", Path(__file__).parents[2] / "build/unspool"))
FILES, SHARDS = 100_000, 1024


def limit():
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


def test_a_rank_of_1024_opens_100000_files_and_resumes(tmp_path):
    for folder in range(FILES // 1000):
        first = tmp_path / f"in/{folder:02}/000"
        first.parent.mkdir(parents=True)
        first.write_text(f"{folder}\n")
        for number in range(1, 1000):
            os.link(first, f"{first.parent}/{number:03}")

    def files_read(*flags):
        command = [PROGRAM, "batch", "in", "--shards", SHARDS, "--world", SHARDS, "--rank", 77]
        command += ["--batch-size", SHARDS, "--shuffle", "--state", "s{rank}", *flags]
        output = subprocess.check_output(map(str, command), cwd=tmp_path, preexec_fn=limit)
        keys = [json.loads(line)["key"][0] for line in output.splitlines()]
        return [int(key[-8:-2].replace("/", "")) for key in keys]

    first = files_read("--steps", 40)
    assert (tmp_path / "s77").stat().st_size < 1_000_000
    stripes = sorted(number // SHARDS for number in first + files_read())
    assert len(first) == 40
    assert stripes in (list(range(FILES // SHARDS)), list(range(FILES // SHARDS + 1)))
