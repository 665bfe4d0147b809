"""Each command is run with its 1st, 2nd, 3rd... call of one kind going wrong; see preload.c.

It must give the right result or name the cause, release what it took, keep its checkpoint, and
then be completed by a rerun. The full size takes every N, and the small one a few of each kind.
"""

import os
import random
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE, PROGRAM, prose, tfrecord, write
from test_bpe import END, tokenizer
from torture import FULL, MODEL, note, npy_is_whole, put_back, results, saved_progress, snapshot

BUILD = Path(os.environ.get("UNSPOOL_BUILD", Path(PROGRAM).parent))
CAUSES = {
    "allocate": "out of memory|Cannot allocate memory|cannot start a thread",
    "thread": "cannot start a thread",
    "open": "Too many open files in system",
    "read": "Input/output error",
    "write": "No space left on device",
    "sync": "Input/output error",
    "rename": "Input/output error",
    "close": "Input/output error",
    "other": "Input/output error",
    "short": None,
    "interrupt": None,
    "kill": None,
}
ROWS = "--batch-size 2 --unroll 16 --threads 2"
WORDS = "--tokens words --vocab words"
BPE = f"--tokens bpe --vocab t.json --end-token {END}"
TRAIN = f"train in/a in/b.gz {MODEL} --threads 2 --valid in/c.lz4 --valid-every 2 --tokens words"

# The commands of a job follow one another, each from what the last has left in w/.
JOBS = {
    "stream": [f"batch in {ROWS} --state w/state --steps {n}" for n in (9, 99)],
    "shuffled words": [
        f"batch in/* {ROWS} {WORDS} --shuffle --pack --targets --epochs 2 --state w/state -o w/out"
        f" --steps {n}"
        for n in (3, 99)
    ],
    "arrays": [
        f"batch in {ROWS} --shards 2 --pack --format npy -o w/out --state w/state --steps {n}"
        for n in (5, 99)
    ],
    "bpe": [f"encode json --field text {BPE} --threads 2 -o w/out.npy --state w/state"],
    "recoded": [f"batch latin --encoding latin1 --split paragraph {ROWS} --format digest"],
    "ingestion": [f"cat in --format jsonl -o w/out --state w/state --limit {n}" for n in (9, 99)],
    "records": ["cat records --reader tfrecord --format base64 --keys"],
    "vocabulary": ["vocab in --tokens chars --threads 2 -o w/out"],
    "reports": [
        "check in --threads 2 --json",
        f"peek in {ROWS} {WORDS}",
        f"batch in {ROWS} --steps 2 --state w/state",
        "state w/state",
        "state merge w/state -o w/out",
    ],
    "training": [
        f"{TRAIN} --steps 2",
        f"{TRAIN} --steps 3",
        "eval in/a --model-dir w/m --threads 2",
        "sample --model-dir w/m --length 3",
    ],
}


def write_inputs():
    for seed, (name, codec) in enumerate(
        [("a", "plain"), ("b.gz", "gzip"), ("c.lz4", "lz4"), ("d/e.zst", "zstd")]
    ):
        write(f"in/{name}", prose(6, seed) + "e\u0301\r\n".encode(), codec)
    write("words", b"<unk>\n<eos>\n" + b"\n".join(sorted(set(prose(6, 0).split()))))
    write("json", '{"text": "the the aaa"}\n{"n": [1], "text": "\\u00e9 12\\n\\nit\'s"}\n')
    write("latin", b"caf\xe9\nau lait\n\nna\xefve\n")
    write("records", tfrecord(b"one") + tfrecord(bytes(range(256))), "gzip")
    tokenizer()


def attempt(words, fault):
    """Also gives the calls of the fault's kind, and the blocks, files and threads left over."""
    learns = words[0] in ("train", "eval", "sample")
    environment = {
        "LD_PRELOAD": os.environ.get("UNSPOOL_FAULTS", str(BUILD / ".libs/libfaults.so")),
        "FAULT": fault,
        "MALLOC_PERTURB_": "165",
        "OPENBLAS_NUM_THREADS": "1",
    }
    command = [PROGRAM + "-learn" * learns, *words]
    done = subprocess.run(
        command, env=environment, capture_output=True, timeout=PATIENCE, check=False
    )
    said, _, report = done.stderr.partition(b"\0")
    done.stderr = said.decode()
    done.calls, *done.left = memoryview(report).cast("q") if report else [-1]
    return done


class Trial:
    """One command of a job, and what it does when nothing goes wrong."""

    def __init__(self, command):
        self.words = command.split()
        self.before, self.progress = snapshot(), saved_progress()
        self.clean = attempt(self.words, "none")
        assert self.clean.returncode == 0, self.clean.stderr
        assert self.clean.left[1:] == [0, 0]
        self.after, self.goal = snapshot(), saved_progress()
        self.reruns = {}

    def calls(self, kind):
        put_back(self.before)
        return attempt(self.words, f"{kind} 0 0").calls

    def rerun(self, files):
        """Most faults leave the same files, so each set is completed once."""
        key = tuple(sorted(files.items()))
        if key not in self.reruns:
            progress = saved_progress()
            assert progress >= self.progress, "the checkpoint is lost"
            for path, data in files.items():
                assert not path.endswith(".npy") or len(data) < 128 or npy_is_whole(data)
            words = self.words
            if "--limit" in words:  # it counts this run's records
                words = [*words[:-1], self.goal - max(progress, 0) if self.progress < 0 else 99]
            done = attempt([*map(str, words)], "none")
            assert done.returncode == 0, done.stderr
            self.reruns[key] = done.stdout
            assert results(snapshot()) == results(self.after), "a rerun ends differently"
        return self.reruns[key]

    def check(self, kind, done):
        files, whole = snapshot(), self.clean.stdout
        if kind == "allocate" and "unknown encoding" in done.stderr:
            return  # glibc hides a single failed allocation in iconv_open()
        if kind == "kill":
            assert done.returncode in (0, -signal.SIGKILL)
        else:
            assert done.returncode in ((0, 1) if CAUSES[kind] else (0,)), "wrong status"
            assert done.left[1:] == [0, 0], "descriptors or threads are left"
            assert done.left[0] <= self.clean.left[0], "memory is left"
            # One that could not be locked may be another writer's. The rerun takes it over.
            assert kind == "other" or "unspool-" not in "".join(files), "a temporary is left"
        if done.returncode == 0:
            assert done.stdout == whole, "wrong output, in silence"
            assert results(files) == results(self.after), "wrong files, in silence"
            assert files == self.after or saved_progress() == self.goal
        elif kind != "kill":
            said = done.stderr + done.stdout.decode(errors="replace") * (self.words[0] == "check")
            assert re.search(CAUSES[kind], said), "the cause is not named"
            assert "damaged" not in done.stderr, "a sound file is blamed"
        if done.returncode:
            assert whole.startswith(done.stdout) or self.words[0] == "check", "wrong output"
            rest = self.rerun(files)
            assert whole.endswith(rest)
            assert len(done.stdout) + len(rest) >= len(whole), "output is skipped"

    def fail(self, kind, nth, lasting):
        """Gives whether there was an Nth call, and what is wrong with the outcome."""
        put_back(self.before)
        done = attempt(self.words, f"{kind} {nth} {int(lasting)}")
        try:
            self.check(kind, done)
        except AssertionError as error:
            why = str(error).split("\n")[0]
            return (
                True,
                f"FAULT='{kind} {nth} {int(lasting)}': {why}: {done.returncode} {done.stderr!r}",
            )
        return done.calls >= nth or done.calls < 0, None


def places(trial, kind, rng):
    """Pairs of N and whether the fault lasts. Threads make the count of calls vary a little."""
    count = trial.calls(kind)
    ways = [False] if kind == "kill" else [False, True]
    every = [(nth, lasting) for nth in range(1, count + 1) for lasting in ways]
    if FULL:
        return every
    if kind == "allocate" and "jsonl" in trial.words:  # it walks a tree, and tells text from bytes
        return every[::2]
    if kind == "write" and "encode" in trial.words:  # one of them rewrites a header
        return every[::2]
    return rng.sample(every, min(len(every), 16 if kind == "allocate" else 3))


@pytest.mark.parametrize("job", JOBS)
def test_any_call_may_go_wrong(job):
    write_inputs()
    put_back({})
    rng, wrong, met = random.Random(job), [], dict.fromkeys(CAUSES, 0)
    for command in JOBS[job]:
        trial = Trial(command)
        for kind in os.environ.get("UNSPOOL_FAULT_KINDS", " ".join(CAUSES)).split():
            for nth, lasting in places(trial, kind, rng):
                happened, complaint = trial.fail(kind, nth, lasting)
                met[kind] += happened
                if complaint:
                    wrong.append(f"{trial.words[0]} {trial.words[-1]}: {complaint}")
        put_back(trial.after)
    note(f"{job}: {sum(met.values())} faults: " + ", ".join(f"{n} {k}" for k, n in met.items()))
    if wrong:
        pytest.fail("\n".join(wrong), pytrace=False)
    assert met["allocate"] and met["read"] and met["write"]
