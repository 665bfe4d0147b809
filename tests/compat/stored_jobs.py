"""For each stored format, a job that stops half way and the job that goes on from its files.

Each works in the current folder, which has the inputs. `begin` leaves the files to store. `finish`
goes on from them, and must give what `unbroken` gave in the release that stored them.
Add jobs, but change none.
"""

import gzip
import hashlib
import json
import shutil
import subprocess
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from installation import BUILD

import unspool

STORED = Path(__file__).with_name("stored")


class Job(NamedTuple):
    begin: Callable
    finish: Callable
    unbroken: Callable


def lay_out_inputs():
    """As new files, so with other inodes and times than any state has seen."""
    for path in (STORED / "inputs").iterdir():
        shutil.copyfile(path, path.name)
    Path("big.txt").write_bytes(gzip.decompress(Path("big.gz").read_bytes()))


def run(words, status=0):
    done = subprocess.run([BUILD / "unspool", *words.split()], capture_output=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout


def digest(value):
    return hashlib.sha256(value if isinstance(value, bytes) else repr(value).encode()).hexdigest()


def after(count, output):
    rest = output.split(b"\n", count)[count]
    assert rest
    return rest


def checkpoint(flags, steps):
    def finish():
        assert b"%d\n" % steps in run("state state")
        return digest(run(f"batch {flags} --state state"))

    return Job(
        lambda: run(f"batch {flags} --steps {steps} --state state"),
        finish,
        lambda: digest(after(steps, run(f"batch {flags}"))),
    )


def sharded(flags, steps):
    """A rank goes on from its own, and the whole job from a stored merge and from a new one."""

    def begin():
        for rank in 0, 1:
            run(f"batch {flags} --world 2 --rank {rank} --steps {steps} --state rank{{rank}}")
        run("state merge rank0 rank1 -o merged")

    def finish():
        run("state merge rank0 rank1 -o new")
        ways = "--world 2 --rank 1 --resume-from rank1", "--resume-from merged", "--resume-from new"
        return [digest(run(f"batch {flags} {way}")) for way in ways]

    def unbroken():
        ways = "--world 2 --rank 1", "", ""
        return [digest(after(steps, run(f"batch {flags} {way}"))) for way in ways]

    return Job(begin, finish, unbroken)


def written(command, stop, status=0):
    """A command that writes `out` exactly once."""

    def complete(more=""):
        run(f"{command} {more}")
        files = [*Path().glob("out.*"), *Path().glob("out/*.npy")]
        assert files
        return {str(path): digest(path.read_bytes()) for path in sorted(files)}

    return Job(
        lambda: run(f"{command} --state state {stop}", status),
        lambda: complete("--state state"),
        complete,
    )


def ingestion(files, limit):
    """It stops in the last file. Then the first, which it had finished, grows."""

    def finish():
        with open("small.txt", "a") as file:
            file.write("one more\n")
        grown, _, rest = run(f"cat small.txt {files} --keys --state state").partition(b"\n")
        assert grown == b"small.txt:41\tone more"
        return digest(rest)

    return Job(
        lambda: run(f"cat small.txt {files} --keys --state state --limit {limit}"),
        finish,
        lambda: digest(after(limit, run(f"cat small.txt {files} --keys"))),
    )


def half_written():
    """A last line that was given before it had its end is not given again."""

    def begin():
        Path("log").write_text("one\ntwo")
        run("cat log --state state")

    def finish(flags="--state state"):
        Path("log").write_text("one\ntwo\nthree\n")
        return run(f"cat log --keys {flags}").decode()

    return Job(begin, finish, lambda: finish("").split("\n", 2)[2])


def state_dict(make, count, read=list):
    """An object of Python's. Its dict is stored as JSON, with bytes in files of their own."""

    def begin():
        with make() as source:
            read(islice(source, count))
            state = source.state_dict()
        for key in state:
            if isinstance(state[key], bytes):
                Path(key).write_bytes(state[key])
                state[key] = None
        Path("state.json").write_text(json.dumps(state) + "\n")

    def finish():
        state = json.loads(Path("state.json").read_text())
        with make() as source:
            source.load_state_dict(state | {k: Path(k).read_bytes() for k in state if not state[k]})
            return digest(read(source))

    def unbroken():
        with make() as source:
            rest = read(source)[count:]
        assert rest
        return digest(rest)

    return Job(begin, finish, unbroken)


def with_states():
    return unspool.Pipeline(
        "small.txt",
        batch_size=3,
        unroll=2,
        tokenizer=lambda texts: [[len(word) for word in text.split()] for text in texts],
        states={"sum": np.ones(2, "float32")},
    )


def sums(batches):
    found = []
    for batch in batches:
        total = batch.state("sum") + batch.tokens
        batch.save_state("sum", total)
        found.append((batch.key, total.tolist()))
    return found


def loss():
    return json.loads(run("eval small.txt --model-dir model"))["loss"]


def trained(flags, steps):
    run(f"train small.txt --model-dir model --steps {steps} {SMALL_MODEL} {flags}")
    return loss()


def model(flags):
    def begin():
        trained(flags, 20)
        Path("model/checkpoint").unlink()

    return Job(begin, loss, lambda: trained(flags, 20))


def training(flags):
    def finish():
        Path("model/model.safetensors").unlink()
        # A run that started afresh would stop at step 1.
        return [trained(flags, 1), trained(flags, 12)]

    def unbroken():
        early = trained(flags, 6)
        shutil.rmtree("model")
        return [early, trained(flags, 12)]

    return Job(lambda: trained(flags, 6), finish, unbroken)


def vocabulary():
    def ids():
        return digest(run("batch small.txt --tokens chars --vocab chars.txt"))

    def begin():
        run("vocab small.txt --tokens chars --size 20 -o chars.txt")

    return Job(begin, ids, lambda: begin() or ids())


SMALL_MODEL = "--hidden 6 --embed 4 --batch-size 4 --unroll 4 --epochs 0"
ROWS = "--batch-size 4 --unroll 200"  # lines are longer, so rows stop in the middle of them
MIXED = "big.txt big.gz big.lz4 big.zst --shuffle --seed 3 --shuffle-window 1M"
WORDS = "--tokens words --vocab words.txt"

JOBS = {
    "plain": checkpoint(f"small.txt big.txt {ROWS}", 600),
    "shuffled": checkpoint(
        f"big.txt small.txt {ROWS} --shuffle --seed 3 --shuffle-window 256K --epochs 2 --pack", 1200
    ),
    "gzip": checkpoint(f"big.gz {ROWS}", 600),
    "lz4": checkpoint(f"big.lz4 {ROWS} --targets", 600),
    "zstd": checkpoint(f"big.zst {ROWS} --split 4K --pack", 600),
    "mixed": checkpoint(f"{MIXED} {WORDS} --batch-size 4 --unroll 30", 3000),
    "encoded": checkpoint(f"big.txt {ROWS} --encoding latin1 --skip-header 2", 600),
    "bpe": checkpoint("small.txt --tokens bpe --vocab tokenizer.json --batch-size 2 --unroll 9", 9),
    "token-file": checkpoint(f"big.txt {ROWS} --tokens uint16 --split 1K", 300),
    "sharded": sharded(f"{MIXED} {WORDS} --batch-size 4 --unroll 30 --shards 4", 900),
    "states": state_dict(with_states, 7, sums),
    "export-arrays": written("batch small.txt --batch-size 2 --format npy -o out", "--steps 3"),
    "export-jsonl": written("batch small.txt --batch-size 2 -o out.jsonl", "--steps 2"),
    "export-tokens": written(
        f"encode {'small.txt ' * 20}big.gz -o out.npy", "--max-record 100", status=1
    ),
    "ingestion-output": written("cat small.txt big.zst --format jsonl -o out.jsonl", "--limit 5"),
    "ingestion-plain": ingestion("big.txt", 1500),
    "ingestion-gzip": ingestion("big.gz", 1500),
    "ingestion-lz4": ingestion("big.lz4", 1500),
    "ingestion-zstd": ingestion("big.zst", 1500),
    "ingestion-open": half_written(),
    "reader-tfrecord": state_dict(lambda: unspool.TFRecordReader("five.tfrecord"), 2),
    "reader-lines": state_dict(lambda: unspool.TextLineReader(["small.txt", "big.gz"]), 1500),
    "reader-fixed": state_dict(lambda: unspool.FixedLengthRecordReader("big.txt", 1000), 300),
    "vocabulary": vocabulary(),
    "model-bytes": model("--cell gru --optimizer sgd"),
    "model-bpe": model("--tokens bpe --vocab tokenizer.json --end-token 0 --lr 0.05"),
    "training": training(
        "--tokens words --layers 2 --lr 0.1 --dropout 0.2 --shuffle --valid small.txt "
        "--valid-every 4 --patience 9"
    ),
}
