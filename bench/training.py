"""Trains a model with `unspool train` and with PyTorch, and takes speed and peak memory."""

import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from bench.corpora import Corpus
from bench.measure import MALLOC, UNSPOOL, BenchError, Command, run, run_with_peak

THREADS = 2
CLIP = 5
WARM_UP = 2  # steps of PyTorch's that are not timed

TEXT = Corpus("bible-kjv", 1)


class Model(NamedTuple):
    classes: int  # 256 is bytes, and any other number is words
    embed: int
    layers: int
    hidden: int
    batch_size: int
    unroll: int
    optimizer: str
    lr: float
    steps: int  # some seconds' worth

    def title(self) -> str:
        tokens = "bytes" if self.classes == 256 else "words"
        return f"{tokens}, {self.layers} × {self.hidden}"

    def stream_flags(self) -> Command:
        flags: Command = ["--batch-size", str(self.batch_size), "--unroll", str(self.unroll)]
        if self.classes != 256:
            flags = [*flags, "--tokens", "words", "--vocab", TEXT.vocabulary(self.classes)]
        return [TEXT.file(), "--split", "16K", "--pack", "--epochs", "0", *flags]

    def shared_flags(self) -> Command:
        names = "embed", "layers", "hidden", "optimizer", "lr"
        values = {name: getattr(self, name) for name in names} | {"clip": CLIP, "threads": THREADS}
        return [word for name, value in values.items() for word in (f"--{name}", str(value))]


class Reading(NamedTuple):
    speed: float  # tokens a second
    peak: float  # bytes


def torch_python() -> str | None:
    """./dev sets it."""
    return os.environ.get("UNSPOOL_TORCH_PYTHON") or None


def read(command: Command) -> Reading:
    said, peak = run_with_peak(command)
    speeds = re.findall(rb"([\d,]+) tokens/s", said)
    if not speeds:
        raise BenchError(f"no speed in this output:\n{said.decode(errors='replace')}")
    return Reading(float(speeds[-1].replace(b",", b"")), peak)


def train_ours(model: Model, scratch: Path) -> Reading:
    folder = scratch / "model"
    shutil.rmtree(folder, ignore_errors=True)
    flags = [*model.stream_flags(), *model.shared_flags(), "--steps", str(model.steps)]
    return read([UNSPOOL, "train", "--model-dir", folder, *flags])


def train_torch(model: Model, scratch: Path, python: str) -> Reading:
    batches, steps = scratch / "batches.jsonl", str(WARM_UP + model.steps)
    made = run([UNSPOOL, "batch", *model.stream_flags(), "--targets", "--steps", steps])
    batches.write_bytes(made.stdout)
    script = Path(__file__).with_name("torch_train.py")
    flags = [*model.shared_flags(), "--classes", str(model.classes), "--warm-up", str(WARM_UP)]
    threads = f"OMP_NUM_THREADS={THREADS}"
    return read(["env", *MALLOC, threads, python, "-I", script, batches, *flags])
