"""ISA-L and zlib, which UNSPOOL_CPU=portable selects, must not be told apart."""

import functools
import gzip
import itertools
import os
import subprocess
from pathlib import Path

import pytest
from harness import fails, prose, run, write

TEXT = prose(25_000)
NATIVE = {name: value for name, value in os.environ.items() if name != "UNSPOOL_CPU"}
DECODERS = [NATIVE, NATIVE | {"UNSPOOL_CPU": "portable"}]
JOB = ["batch", "a", "--unroll", 2000, "--batch-size", 8, "--split", "16K"]
TOOLS = ["gzip -1", "pigz -1 -b 64", "igzip -0", "igzip -3"]


@functools.cache
def compressed(tool):
    return subprocess.run(tool.split(), input=TEXT, capture_output=True, check=True).stdout


@pytest.mark.parametrize("tool", TOOLS)
def test_each_decoder_resumes_the_others_checkpoints(tool):
    whole = run(*JOB[:1], write("a", TEXT), *JOB[2:]).stdout
    write("a", compressed(tool))
    pieces = b""
    for steps, env in zip([20, 40, 55, 1000], itertools.cycle(DECODERS)):
        pieces += run(*JOB, "--state", "s", "--steps", steps, env=env).stdout
        if steps == 55 and "igzip" not in tool:  # whose blocks are longer than this text
            assert Path("s").stat().st_size > 20_000
    assert pieces == whole


@pytest.mark.parametrize("tool", TOOLS)
def test_a_cut_file_gives_the_same_text_and_message(tool):
    write("a", compressed(tool)[:100_001])
    first, second = (fails("cat", "a", says=["byte 100001"], env=env) for env in DECODERS)
    assert (first.stdout, first.stderr) == (second.stdout, second.stderr)
    assert TEXT.startswith(first.stdout)
    assert len(first.stdout) > 100_001


@pytest.mark.threads
@pytest.mark.parametrize("damaged", [False, True])
def test_reading_the_next_file_early_changes_nothing(damaged):
    """The second file is longer than what may be read of it ahead of its turn."""
    line = b"x" * 4000 + b"\n"
    texts = [b"%d" % n + line * count for n, count in enumerate([3000, 2500, 1, 300, 300])]
    files = [gzip.compress(text, 1) for text in texts]
    if damaged:
        files[3] = files[3][:-500]
    for number, data in enumerate(files):
        write(f"in/{number}.gz", data)
    job = ["batch", "in", "--unroll", 2, "--tokens", "words", "--vocab", write("v", "<unk>\n")]
    alone, together = (run(*job, "--threads", n, status=int(damaged)) for n in (1, 3))
    assert len(alone.stdout.splitlines()) > 170
    assert (together.stdout, together.stderr) == (alone.stdout, alone.stderr)
    assert ("in/3.gz" in alone.stderr) == damaged
