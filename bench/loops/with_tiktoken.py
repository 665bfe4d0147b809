"""tiktoken at its best: long runs of lines, straight into NumPy arrays, on every core."""

import argparse
import json
import multiprocessing
import os
import shutil
import time
from multiprocessing.pool import ThreadPool
from pathlib import Path

import tiktoken
from huggingface_hub import hf_hub_download
from tiktoken_ext.openai_public import r50k_pat_str

RUN = 256 << 10  # bytes, and then the rest of the line

encoding: tiktoken.Encoding  # forked workers inherit it


def load(path: Path) -> tiktoken.Encoding:
    printing = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in printing]
    byte_of = {chr(b): b for b in printing} | {chr(256 + i): b for i, b in enumerate(others)}
    vocab = json.loads(path.read_bytes())["model"]["vocab"]
    del vocab["<|endoftext|>"]
    ranks = {bytes(byte_of[c] for c in token): rank for token, rank in vocab.items()}
    return tiktoken.Encoding("gpt2", pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens={})


def count_ids(run: bytes) -> int:
    return len(encoding.encode_to_numpy(run.decode(), disallowed_special=()))


def timed(way: str, path: Path) -> float:
    cores = len(os.sched_getaffinity(0))
    pool = (
        ThreadPool(cores) if way == "threads" else multiprocessing.get_context("fork").Pool(cores)
    )
    with pool, path.open("rb") as file:
        start = time.perf_counter()
        sum(pool.imap(count_ids, iter(lambda: file.read(RUN) + file.readline(), b"")))
        return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vocab", type=Path)
    parser.add_argument("job", choices=["fetch", "ids", "threads", "processes"])
    parser.add_argument("path", type=Path)
    given = parser.parse_args()
    if given.job == "fetch":
        shutil.copyfile(hf_hub_download("openai-community/gpt2", "tokenizer.json"), given.path)
    else:
        encoding = load(given.vocab)
        if given.job == "ids":
            print(json.dumps(encoding.encode_ordinary(given.path.read_bytes().decode())))
        else:
            print(timed(given.job, given.path))
