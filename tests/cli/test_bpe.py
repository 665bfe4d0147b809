"""--tokens bpe, with small tokenizer files. tests/interop compares it with the real library."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import batches, fails, prose, records, run, write
from models import evaluate, load, loss_of, model_bytes, sample, train

pytestmark = pytest.mark.kernels

BPE = ["--tokens", "bpe", "--vocab", "t.json"]
PRINTING = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
OTHERS = [byte for byte in range(256) if byte not in PRINTING]
SPELLING = {byte: chr(byte) for byte in PRINTING} | {b: chr(256 + i) for i, b in enumerate(OTHERS)}
MERGES = [("t", "h"), ("th", "e"), (" ", "the"), (" ", " "), ("1", "2"), ("a", "a"), ("'", "s")]
MERGES += [("e", " "), (b"\xc3", b"\xa9"), ("\n", "\n"), ("aa", "a"), (b"\xe5", b"\xad")]
END = 256 + len(MERGES)
BYTES = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}


def spell(text):
    return "".join(SPELLING[byte] for byte in (text.encode() if isinstance(text, str) else text))


def added(content, **more):
    return {"content": content, "special": False, "normalized": False} | more


def tokenizer(path="t.json", model=None, tokens=(), without=b"", **more):
    """Writes the file. A byte's id is the byte, and the merged tokens follow."""
    pairs = [[spell(left), spell(right)] for left, right in MERGES]
    vocab = {SPELLING[byte]: byte for byte in range(256) if byte not in without}
    vocab |= {"".join(pair): 256 + i for i, pair in enumerate(pairs)} | {"<|endoftext|>": END}
    file = {
        "added_tokens": [added("<|endoftext|>", special=True), *tokens],
        "pre_tokenizer": BYTES | {"use_regex": True},
        "model": {"type": "BPE", "vocab": vocab, "merges": pairs} | (model or {}),
    } | more
    write(path, json.dumps(file))
    return file


def then_bytes(*steps):
    return {"type": "Sequence", "pretokenizers": [*steps, BYTES]}


def split(pattern, kind="Regex", **more):
    return {"type": "Split", "pattern": {kind: pattern}, "behavior": "Isolated"} | more


def ids(text, *flags):
    return records(batches(write("a", text), *BPE, "--split", "file", *flags))[0]


def pieces(text):
    """The tokens as text between bars; added ones as their number."""
    known = [bytes([byte]) for byte in range(256)]
    known += [
        left + right if isinstance(left, bytes) else (left + right).encode()
        for left, right in MERGES
    ]
    shown = (known[id] if id < END else b"<%d>" % (id - END) for id in ids(text))
    return b"|".join(shown).decode(errors="backslashreplace")


RULES = {
    "gpt-2": ({}, "the the  the's 12\n\n\né", "the| the| | the|'s| |12|\n\n|\n|é"),
    "leftmost": ({}, "aaaaa", "aa|aaa"),
    "special": ({}, "a<|endoftext|>", "a|<|||e|n|d|o|f|t|e|x|t|||>"),
    "no pattern": ({"pre_tokenizer": BYTES}, "be  e", "b|e|  |e"),
    "prefix": ({"pre_tokenizer": BYTES | {"add_prefix_space": True}}, "the", " the"),
    "digits": ({"pre_tokenizer": then_bytes({"type": "Digits"})}, "e 12", "e |12"),
    "each digit": (
        {"pre_tokenizer": then_bytes({"type": "Digits", "individual_digits": True})},
        "12",
        "1|2",
    ),
    "split": ({"pre_tokenizer": then_bytes(split(r"h\S"))}, "the th", "t|h|e| |th"),
    "literal": ({"pre_tokenizer": then_bytes(split("h.", "String"))}, "the th.", "the| |t|h|."),
    "only matches": (
        {"pre_tokenizer": then_bytes(split(r"\d+|\s", behavior="Removed", invert=True))},
        "a12\u180e th",
        "12| ",
    ),
    "as it is": ({}, "e\u0301", "e|\\xcc|\\x81"),
    "nfc": ({"normalizer": {"type": "NFC"}}, "e\u0301", "é"),
    "added": ({"tokens": [added("   "), added("    ")]}, "a        the", "a|<2>|<2>|the"),
    "hidden": ({"tokens": [added("|>")]}, "|><|endoftext|>", "<1>|<|||e|n|d|o|f|t|e|x|t|||>"),
    "dropped": ({"without": b"x"}, "txxhe", "the"),
    "unk": ({"without": b"x", "model": {"unk_token": "?"}}, "txxh", "t|?|?|h"),
    "fused": ({"without": b"x", "model": {"unk_token": "?", "fuse_unk": True}}, "txxh", "t|?|h"),
    "whole": ({"model": {"merges": [], "ignore_merges": True}}, "the thy", "the| |t|h|y"),
    "strings": ({"model": {"merges": ["#version: 0.2", "t h"]}}, "the", "th|e"),
}


@pytest.mark.parametrize("name", RULES)
def test_a_rule(name):
    changes, text, wanted = RULES[name]
    tokenizer(**changes)
    assert pieces(text) == wanted


def test_the_end_token_is_named_and_a_line_end_is_text():
    tokenizer()
    assert ids("a\nb\n", "--targets", "--end-token", END) == [END, 97, 10, 98]
    fails("batch", "a", *BPE, "--targets", status=2, says=[f"{END} for <|endoftext|>"])


def test_encode_takes_its_dtype_from_the_tokenizer():
    tokenizer()
    args = ["encode", write("b", "the other\nthen\n"), *BPE, "-o", "-"]
    fails(*args, status=2, says=["--end-token"])
    done = run(*args, "--end-token", END)
    assert "as uint16" in done.stderr
    assert memoryview(done.stdout).cast("H").tolist() == [*ids("the other"), END, *ids("then"), END]


def test_the_file_may_be_compressed_or_a_pipe():
    data = json.dumps(tokenizer()).encode()
    write("t.json", b"\xef\xbb\xbf" + data, "gzip")
    assert ids("the") == [257]
    assert records(batches("a", *BPE[:3], "/dev/stdin", input=data)) == [[257]]


REFUSED = [
    ({"model": {"type": "WordPiece"}}, "the model 'WordPiece'"),
    ({"model": {"dropout": 0.1}}, "dropout"),
    ({"model": {"end_of_word_suffix": "</w>"}}, "end_of_word_suffix"),
    ({"model": {"continuing_subword_prefix": "##"}}, "continuing_subword_prefix"),
    ({"model": {"byte_fallback": True}, "without": b"x"}, "byte_fallback"),
    ({"model": {"vocab": {"a": 1 << 21}}}, "an id over"),
    ({"model": {"vocab": {"a": 1, "b": 1}}}, "the id 1 both"),
    ({"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}]}}, "normalizer 'NFKC'"),
    ({"pre_tokenizer": None}, "without the pre-tokenizer ByteLevel"),
    ({"pre_tokenizer": {"type": "Metaspace"}}, "pre-tokenizer 'Metaspace'"),
    ({"pre_tokenizer": then_bytes(BYTES, {"type": "Digits"})}, "'Digits' after ByteLevel"),
    ({"pre_tokenizer": then_bytes(*[{"type": "Digits"}] * 9)}, "over 8 pre-tokenizers"),
    ({"pre_tokenizer": then_bytes(split("a", behavior="Contiguous"))}, "'Contiguous'"),
    ({"truncation": {"max_length": 512}}, "truncation"),
    ({"padding": {"pad_id": 0}}, "padding"),
    ({"tokens": [added("x", lstrip=True)]}, "lstrip, which the added token 'x' has"),
    ({"tokens": [added("x" * 257)]}, "over 256 bytes"),
    ({"tokens": [added("xy"), added("xy")]}, "'xy' twice"),
]
REFUSED += [
    ({"pre_tokenizer": then_bytes(split(pattern))}, says)
    for pattern, says in [
        (r"a|\w+", r"at '\w+'"),
        (r"\p{Han}", r"at '\p{Han}'"),
        (r"\d{1,3}+", "at '{1,3}+'"),
        ("[a-z&&[^b]]", "at '&&"),
        ("[[:alpha:]]", "at '[:alpha:]"),
        ("(?i:'st)", "at '(?i:'st)'"),
        ("a(?i)b|c", "at '(?i)"),
        (r"\xC3", r"at '\xC3'"),
        ("a\\", "at '\\'"),
        ("[a", "leaves a [ open"),
        ("a*", "can match empty text"),
        ("(a", "missing closing parenthesis"),
    ]
]


@pytest.mark.parametrize(("changes", "says"), REFUSED, ids=[says for _, says in REFUSED])
def test_what_is_not_supported_is_named(changes, says):
    tokenizer(**changes)
    fails("batch", write("a", "a"), *BPE, says=["t.json: ", says, "is not supported"])


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"model": {"merges": ["t h", "a b c"]}}, "merge 2 is not two tokens"),
        ({"model": {"merges": [["t", 1]]}}, "merge 1 is not two tokens"),
        ({"model": {"merges": ["x y"]}}, "merge 1 needs 'xy'"),
        ({"model": {"merges": None}}, "a list of merges"),
        ({"model": {"vocab": {"a": -1}}}, "the id of 'a'"),
        ({"model": {"ignore_merges": 1}}, "ignore_merges must be true or false"),
        ({"model": {"unk_token": "??"}, "without": b"x"}, "unk_token '??'"),
        ({"added_tokens": [7]}, "no content"),
    ],
)
def test_a_damaged_file_is_named(changes, says):
    tokenizer(**changes)
    fails("batch", write("a", "a"), *BPE, says=["t.json: not a valid tokenizer.json", says])


def test_what_is_no_tokenizer_file():
    write("a", "a")
    fails("batch", "a", *BPE, says=["t.json", "No such file"])
    for text, says in [
        ("", ":1: "),
        ("{\n\nthe", ":3: "),
        ("[]", "no model"),
        ("[" * 9999, "depth"),
    ]:
        write("t.json", text)
        fails("batch", "a", *BPE, says=["t.json", says])
    os.truncate("t.json", 1 << 40)
    fails("batch", "a", *BPE, says=["t.json", "over 64 MiB"])


def test_bad_records():
    tokenizer(pre_tokenizer=then_bytes(split("(?:a|aa)+[^a]")), normalizer={"type": "NFC"})
    write("a", "ab\n" + "a" * 80 + "\n")
    fails("batch", "a", *BPE, says=["a:2: ", "backtracks too much"])
    assert records(batches("a", *BPE, "--on-error", "skip")) == [[97, 98]]
    write("a", "b\nb\nb" + "\u0301" * 1001)
    fails("batch", "a", *BPE, "--split", "file", says=["a:3: ", "combining marks"])


@pytest.mark.threads
def test_a_resume_is_exact_and_sees_every_change_of_the_tokenizer():
    file = tokenizer()
    job = [write("a", prose(300), "gzip"), *BPE, "--batch-size", 3, "--unroll", 5, "--shuffle"]
    whole = batches(*job)
    first = batches(*job, "--state", "s", "--steps", 20)
    for changes in [
        {"model": {"merges": file["model"]["merges"][::-1]}},
        {"model": {"vocab": file["model"]["vocab"] | {"x": 121, "y": 120}}},
        {"model": {"ignore_merges": True}},
        {"normalizer": {"type": "NFC"}},
        {"pre_tokenizer": BYTES},
        {"tokens": [added("a")]},
    ]:
        tokenizer(**changes)
        fails("batch", *job, "--state", "s", says=["vocab"])
    tokenizer(model={"merges": [" ".join(pair) for pair in file["model"]["merges"]]}, version="1")
    assert first + batches(*job, "--state", "s", "--threads", 3) == whole


def test_peek_shows_each_token():
    tokenizer()
    flags = ["--targets", "--end-token", END, "--batch-size", 1, "--unroll", 7]
    shown = run("peek", write("a", "the the é字"), *BPE, *flags).stdout.decode()
    assert f"end token ({END})" in shown
    assert re.search(r"▸¶ +the +␣the +␣ +é +\\xe5\\xad +\\x97 *│", shown)


def test_a_model_keeps_its_tokenizer():
    tokenizer()
    job = [write("a", prose(60)), "--tokens", "bpe", "--end-token", END]
    train(*job, "--vocab", "t.json", "--steps", 12, folder="whole")
    train(*job, "--vocab", "t.json", "--steps", 5, "--valid", "a")
    assert Path("m/tokenizer.json").read_bytes() == Path("t.json").read_bytes()
    assert Path("m/best/tokenizer.json").exists()
    shutil.rmtree("m")
    train(*job, "--vocab", "t.json", "--steps", 5)
    train(*job, "--steps", 12)
    assert model_bytes() == model_bytes("whole")

    loss, count = loss_of(load()[1], records(batches(write("b", "the é\naaa\n"), *BPE)), END)
    os.remove("t.json")
    assert evaluate("b")["loss"] == pytest.approx(loss / count, rel=1e-4)
    # It is nearly untrained, so only the rule that text is UTF-8 lets this be decoded.
    text = sample("--prompt", "the é", "--length", 2000)
    assert text.startswith("the é") and len(text) > 500 and "<|" not in text and "\0" not in text

    tokenizer(normalizer={"type": "NFC"})
    fails("eval", "--model-dir", "m", "b", "--vocab", "t.json", says=["not the vocabulary"])
    shutil.copy("t.json", "m/tokenizer.json")
    fails("sample", "--model-dir", "m", says=["m/tokenizer.json: not the vocabulary"])


def test_a_model_learns_to_spell_its_text():
    tokenizer()
    text = write("a", "the café 字\n" * 400)
    train(text, *BPE, "--end-token", END, "--epochs", 1, "--lr", 0.05, "--hidden", 16)
    assert sample("--temperature", 0, "--length", 20).startswith("the café 字\nthe café 字\n")


def test_training_needs_a_tokenizer_and_one_of_its_ids():
    tokenizer()
    job = ["train", "--model-dir", "m", write("a", "a")]
    fails(*job, "--tokens", "bpe", status=2, says=["needs --vocab"])
    fails(*job, *BPE, status=2, says=["needs --end-token"])
    fails(*job, *BPE, "--end-token", END + 1, status=2, says=[f"from 0 to {END}"])
