"""Jobs are killed at random moments and run again, until their files can be compared with those of
a run that was left alone. After each kill the checkpoint must be readable, and no further back."""

import os
import random
import signal
import subprocess
import time
from collections import Counter

import pytest
from harness import CODECS, PROGRAM, prose, run, write
from models import load
from torture import FULL, MODEL, note, npy_is_whole, put_back, results, saved_progress, snapshot

SAVED = "--state w/state --save-every 0"
LINES = 6000
# The command, and its share of the kills.
JOBS = {
    "batch jsonl": (f"batch in --shuffle --shuffle-window 256K --epochs 2 -o w/out {SAVED}", 200),
    "batch npy": (f"batch in --targets --pack --format npy -o w/out {SAVED}", 150),
    "cat": ("cat in --format jsonl -o w/out --state w/state", 350),
    "train": (
        f"train in {MODEL} --shuffle --dropout 0.1 --steps 24 --valid valid --valid-every 8"
        " --save-every 0",
        300,
    ),
}
TEMPORARIES = ["w/.state", "w/m/.checkpoint", "w/m/.model.safetensors"]


def temporaries():
    """The files of saves that are under way, or were when their job was killed."""
    found = set()
    for path in TEMPORARIES:
        try:
            found.add((path, os.stat(f"{path}.unspool-tmp").st_ctime_ns))
        except FileNotFoundError:
            continue
    return found


def is_killed(words, delay, aims_at_save, pauses):
    """False if the job ends first."""
    stale = temporaries()
    with subprocess.Popen([PROGRAM, *words], stderr=subprocess.PIPE) as job:
        time.sleep(delay)
        if pauses:  # so that cat's save of each second falls due
            job.send_signal(signal.SIGSTOP)
            time.sleep(1.1)
            job.send_signal(signal.SIGCONT)
        while aims_at_save and job.poll() is None and temporaries() <= stale:
            time.sleep(0.0001)
        job.kill()
        said = job.stderr.read()
    assert job.returncode in (0, -signal.SIGKILL), said
    return job.returncode != 0, not temporaries() <= stale


def check_readable(files):
    for path, data in files.items():
        if path.endswith(".npy") and data:
            assert npy_is_whole(data), path
        if path.endswith("/model.safetensors"):
            assert load(path)[1]


@pytest.mark.parametrize("name", JOBS)
def test_a_job_that_is_killed_ends_as_one_that_is_not(name):
    command, wanted = JOBS[name][0].split(), JOBS[name][1] if FULL else 10
    for seed, codec in enumerate(CODECS):
        write(f"in/{codec}", prose(LINES, seed), codec)
    write("valid", prose(5))
    put_back({})
    began = time.monotonic()
    run(*command)
    reach = (time.monotonic() - began) / 2
    expected, goal = results(snapshot()), saved_progress()

    rng, seen = random.Random(name), Counter()
    # Timing decides where a kill lands, so it goes on until enough are of each sort.
    while seen["kills"] < wanted or min(seen["saving"], seen["midway"]) < wanted // 5:
        put_back({})
        progress, killed = -1, True
        while killed or progress < goal:
            # cat saves once a second and at its end, so its runs are cut short.
            limit = ["--limit", str(rng.randrange(1, LINES))] if name == "cat" else []
            pauses = FULL and name == "cat" and rng.random() < 0.05
            aims = pauses or rng.random() < 0.4
            killed, saving = is_killed(command + limit, rng.uniform(0, reach), aims, pauses)
            check_readable(snapshot())
            before, progress = progress, saved_progress()
            assert progress >= before
            reach *= 1.1 if killed and progress == before else 0.9
            if killed:
                seen.update(kills=1, saving=saving, midway=0 < progress < goal)
                seen.update(advanced=progress > max(before, 0))
        assert results(snapshot()) == expected
        seen["jobs"] += 1
    note(
        f"{name}: {seen['kills']} kills in {seen['jobs']} jobs: {seen['saving']} during a save, "
        f"{seen['midway']} in mid-job, {seen['advanced']} after that run had saved progress"
    )
