import os
from collections import Counter
from pathlib import Path

import pytest
from harness import CODECS, batches, fails, prose, records, run, write

pytestmark = pytest.mark.kernels


def vocab(*args, **more):
    assert run("vocab", *args, "-o", "v", **more).stdout == b""
    return Path("v").read_bytes().decode().split("\n")[:-1]


def ranked(tokens):
    counts = Counter(tokens)
    return ["<unk>", "<eos>", *sorted(counts, key=lambda token: (-counts[token], token.encode()))]


@pytest.mark.threads
@pytest.mark.parametrize("codec", CODECS)
def test_words_by_falling_count_with_ties_in_byte_order(codec):
    text = prose(400)
    assert vocab(write("a", text, codec)) == ranked(text.decode().split())


def test_batching_flags_change_no_count():
    flags = "--batch-size 2 --unroll 3 --targets --pack --shuffle --seed 1 --epochs 0"
    assert vocab(write("a", "b a\nb\n"), *flags.split()) == ["<unk>", "<eos>", "b", "a"]


def test_chars():
    text = prose(400)
    expected = ranked(text.decode().replace("\n", ""))
    assert vocab(write("a", text), "--tokens", "chars") == expected


@pytest.mark.parametrize("size", [2, 3, 5, 6])
def test_size_counts_unk_and_eos_which_appear_once(size):
    write("a", "<unk> c <eos> b <unk> a b <unk>\n")
    assert vocab("a", "--size", size) == ["<unk>", "<eos>", "b", "a", "c"][:size]


def test_no_text():
    assert vocab(write("a", "")) == ["<unk>", "<eos>"]


def test_from_a_pipe_to_a_pipe_with_a_count():
    done = run("vocab", "-", "--output=-", input=b"b a\nb\n")
    assert done.stdout == b"<unk>\n<eos>\nb\na\n"
    assert done.stderr.startswith("unspool: 4 entries, 2 sequences, 3 tokens, ")


def test_composed_and_decomposed_text_count_as_one():
    assert vocab(write("a", "caf\u00e9 z\u00a0cafe\u0301\n"))[2:] == ["caf\u00e9", "z"]


def test_the_flags_about_reading_text():
    write("a", "title;thé b;thé".encode("utf-16"))
    flags = ["--encoding", "UTF-16", "--delimiter", ";", "--skip-header", 1, "--threads", 2]
    assert vocab("a", *flags)[2:] == ["thé", "b"]
    write("a", b"one\n\xff\n\ntwo\n\n" + b"x" * 2000)
    flags = ["--split", "paragraph", "--on-error", "skip", "--max-record", "1K"]
    assert vocab("a", *flags)[2:] == ["two"]


@pytest.mark.parametrize(("tokens", "joint"), [("words", " "), ("chars", "")])
def test_batch_reads_the_text_back_through_it(tokens, joint):
    text = prose(200)
    entries = vocab(write("a", text), "--tokens", tokens)
    stream = records(batches("a", "--tokens", tokens, "--vocab", "v"))
    assert [joint.join(entries[i] for i in ids) for ids in stream] == text.decode().splitlines()


def test_a_failure_keeps_the_old_file():
    write("v", "old\n")
    fails("vocab", write("a", b"fine\n\xff\n"), "-o", "v", says=["a:2:", "UTF-8"])
    assert Path("v").read_text() == "old\n"


@pytest.mark.parametrize("path", ["absent/v", "a/v", "folder"])
def test_an_unwritable_path_fails_before_the_text_is_read(path):
    os.mkdir("folder")
    fails("vocab", write("a", b"\xff\n"), "-o", path, says=[f"{path}: cannot write"])


def test_a_full_disk():
    with open("/dev/full", "wb") as full:
        fails("vocab", write("a", "b\n"), "-o", "-", stdout=full, says=["No space left"])


def test_the_vocabulary_may_not_join_the_corpus():
    write("c/a", "some words\n")
    fails("vocab", "c", "-o", "c/v.txt", status=2, says=["would be one of the inputs"])
    assert not Path("c/v.txt").exists()
