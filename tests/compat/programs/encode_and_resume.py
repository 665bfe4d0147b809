"""Written for release 0.1, and never edited: see docs/compatibility.md.

Usage: encode_and_resume.py FILE
Checks the text, encodes it with a tokenizer of its own, and streams the tokens across a resume.
"""

import pickle
import sys

import numpy as np

import unspool


def word_lengths(texts):
    return [[len(word) for word in text.split()] for text in texts]


def stream():
    return unspool.Pipeline(
        "tokens.npy",
        tokens="npy",
        end_token=0,
        batch_size=2,
        unroll=4,
        targets=True,
        pack=True,
        dtype="int64",
        states={"sum": np.zeros((), "int64")},
    )


def show(batch):
    total = batch.state("sum") + (batch.tokens * batch.mask).sum(axis=1)
    batch.save_state("sum", total)
    print(batch.step, batch.targets.tolist(), batch.reset.tolist(), total.tolist())


path = sys.argv[1]
for problem in unspool.check(path).problems:
    print("bad line", problem.line)
try:
    unspool.encode(path, "tokens.npy", tokenizer=word_lengths, end_token=0, state_file="job")
except unspool.RecordError as error:
    print("stopped at", error.file, error.line)
done = unspool.encode(
    path, "tokens.npy", tokenizer=word_lengths, end_token=0, state_file="job", on_error="skip"
)
print(done.sequences, done.skipped, np.load("tokens.npy").tolist())

with stream() as data:
    show(next(data))
    saved = pickle.dumps(data.state_dict())
with stream() as data:
    data.load_state_dict(pickle.loads(saved))
    for batch in data:
        show(batch)
    print(data.step, data.progress.tokens)
