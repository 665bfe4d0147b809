"""--tokens bpe against Hugging Face's tokenizers: published files, and other kinds trained here."""

import functools
import json
import os
import random
import struct
import subprocess
import unicodedata
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, trainers
from tokenizers.pre_tokenizers import ByteLevel, Digits, Sequence, Split

PROGRAM = os.environ.get("UNSPOOL", Path(__file__).parents[2] / "build/unspool")
DELIMITER = "\x1e"  # between records, so that they may hold line ends

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LLAMA = (
    CONTRACTION + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)
QWEN = LLAMA.replace("{1,3}", "")
CL100K = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]++[\r\n]*"
    r"|\s+$|\s*[\r\n]|\s+(?!\S)|\s"
)
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
O200K = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+{CONTRACTION}?"
    rf"|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*{CONTRACTION}?"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BLOOM = r" ?[^(\s|[.,!?…。，、।۔،])]+"
DEEPSEEK = [
    r"\p{N}{1,3}",
    "[一-龥぀-ゟ゠-ヿ]+",
    r"[!\"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"
    r"| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
]
BYTES = ByteLevel(add_prefix_space=False, use_regex=False)


def splits(*patterns, last=BYTES):
    return Sequence([*(Split(Regex(pattern), "isolated") for pattern in patterns), last])


def translations(path):
    data = path.read_bytes()
    order = "<" if data[0] == 0xDE else ">"
    count, _, table = struct.unpack_from(order + "3I", data, 8)
    for size, at in struct.iter_unpack(order + "2I", data[table + 8 : table + 8 * count]):
        yield data[at : at + size].decode(errors="ignore").replace("\0", "\n")


@functools.cache
def real_text():
    """The names of countries in ISO 3166 and apt's messages, in some twenty scripts, and code."""
    rng, texts = random.Random(0), []
    for language in "am ar bn de el fa he hi hy ja ka km ko my ru ta te th tr vi zh_CN".split():
        folder = Path("/usr/share/locale", language, "LC_MESSAGES")
        texts.append(" ".join(translations(folder / "iso_3166-1.mo"))[:2000])
        for path in folder.glob("apt.mo"):
            texts += rng.sample(list(translations(path)), 60)
    texts += Path(json.decoder.__file__).read_text().split("\n\n")
    return texts + Path("/usr/share/common-licenses/Apache-2.0").read_text().split("\n\n")


@functools.cache
def awkward_text():
    parts = [
        *" \t\n\r\v\f\x1c\x85\xa0\u180e\u2003\u2028\u3000\u200b\ufeff'’.,/!aAsStT019²Ⅷ٣ſßKéǅ字😀"
    ]
    parts += [
        " ",
        " ",
        "  ",
        "'s",
        "'re",
        "'LL",
        "'ve",
        "'d",
        "'m",
        "the",
        "e\u0301",
        "\u0323",
        "Å",
    ]
    parts += ["\u1100", "\u1161", "\u11a7", "\u11a8", "\u0898", "\u1c89", "<|endoftext|>", "<mask>"]
    parts += ["<tool>", "<to", " " * 30, "a" * 70, "1234567", "é" * 40]
    rng = random.Random(1)
    return ["".join(rng.choices(parts, k=rng.randint(1, 40))) for _ in range(1500)]


def check(path, texts, folder):
    # A pipeline drops blank records, a BOM, and a text that has no tokens.
    texts = ["first", *(text for text in texts if text.strip(" \t\n\r\v\f"))]
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.encode_special_tokens = True
    wanted = [each.ids for each in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]
    (folder / "text").write_bytes(DELIMITER.join(texts).encode())
    flags = ["--tokens", "bpe", "--vocab", path, "--delimiter", DELIMITER, "--pack"]
    command = [PROGRAM, "batch", folder / "text", *flags, "--batch-size", "1", "--unroll", "65536"]
    found = []
    for line in subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines():
        batch = json.loads(line)
        ids, positions = batch["tokens"][0][: batch["length"][0]], batch["position"][0]
        starts = [step for step, position in enumerate(positions) if position == 0]
        if starts[:1] != [0]:
            found[-1] += ids[: starts[0] if starts else None]
        found += [ids[a:b] for a, b in zip(starts, [*starts[1:], None], strict=False)]
    kept = [(text, ids) for text, ids in zip(texts, wanted, strict=True) if ids]
    for (text, ids), ours in zip(kept, found, strict=True):
        assert ours == ids, ascii(text[:300])


@pytest.mark.parametrize(
    "name",
    ["openai-community/gpt2", "FacebookAI/roberta-base", "HuggingFaceTB/SmolLM2-135M-Instruct"],
)
def test_a_published_tokenizer(name, tmp_path):
    check(hf_hub_download(name, "tokenizer.json"), real_text() + awkward_text(), tmp_path)


@functools.cache
def trained(whole_alphabet):
    """Trained on uncut text, so that its merges cross the cuts of any pre-tokenizer."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = BYTES
    trainer = trainers.BpeTrainer(
        vocab_size=3000,
        special_tokens=["<|endoftext|>"],
        show_progress=False,
        **(
            {"initial_alphabet": ByteLevel.alphabet()} if whole_alphabet else {"limit_alphabet": 90}
        ),
    )
    tokenizer.train_from_iterator([t[:200] for t in real_text() + awkward_text()[:500]], trainer)
    return tokenizer.to_str()


SPACES = [AddedToken(" " * count, normalized=True) for count in range(24, 1, -1)]
OVERLAPPING = [
    AddedToken(text, normalized=False) for text in ["<tool>", "<to", "text|>", "e\u0301"]
]
KINDS = {
    "prefix space": {"pre": ByteLevel(add_prefix_space=True)},
    "no pattern": {"pre": ByteLevel(add_prefix_space=True, use_regex=False)},
    "llama 3": {"pre": splits(LLAMA), "model": {"ignore_merges": True}},
    "qwen 2": {"pre": splits(QWEN), "nfc": True, "added": OVERLAPPING},
    "cl100k": {"pre": Sequence([Split(Regex(CL100K), "removed", invert=True), BYTES])},
    "llama 3 by PCRE2": {"pre": splits(f"(?:{LLAMA})")},
    "o200k": {"pre": splits(O200K), "model": {"ignore_merges": True}},
    "bloom": {"pre": splits(BLOOM)},
    "deepseek": {"pre": splits(*DEEPSEEK)},
    "only matches": {"pre": Sequence([Split(Regex(r"^.|[\S\d]{2}"), "removed", True), BYTES])},
    "literal": {"pre": Sequence([Split(".", "isolated"), Digits(), ByteLevel()])},
    "neox": {"nfc": True, "added": [*SPACES, AddedToken("e\u0301a"), *OVERLAPPING[:2]]},
    "added and prefix": {"pre": ByteLevel(add_prefix_space=True), "added": OVERLAPPING + SPACES},
    "lacks bytes": {"whole": False},
    "unk": {"whole": False, "model": {"unk_token": "<|endoftext|>"}},
    "fused unk": {"whole": False, "model": {"unk_token": "<|endoftext|>", "fuse_unk": True}},
}


@pytest.mark.parametrize("name", KINDS)
def test_a_kind_of_tokenizer(name, tmp_path):
    kind = KINDS[name]
    file = json.loads(trained(kind.get("whole", True)))
    file["model"] |= kind.get("model", {})
    if file["model"]["ignore_merges"]:
        del file["model"]["merges"][1000:]
    tokenizer = Tokenizer.from_str(json.dumps(file))
    tokenizer.pre_tokenizer = kind.get("pre", ByteLevel(add_prefix_space=False))
    if kind.get("nfc"):
        tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_tokens(kind.get("added", []))
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    check(tmp_path / "tokenizer.json", real_text()[::3] + awkward_text(), tmp_path)


def plain(pre_tokenizer, merges=()):
    alphabet = sorted(ByteLevel.alphabet())
    vocab = {token: id for id, token in enumerate(alphabet + ["".join(pair) for pair in merges])}
    tokenizer = Tokenizer(models.BPE(vocab, list(merges)))
    tokenizer.pre_tokenizer = pre_tokenizer
    return tokenizer


def characters():
    """Those of the planes that have any, but for private use and the inside of the long runs of
    ideographs and Hangul syllables. UNSPOOL_ALL_CODE_POINTS=1 takes them all."""
    spans = [(1, 0x3410), (0x4DB0, 0x4E10), (0x9FA0, 0xAC40), (0xD780, 0xD800), (0xF8F0, 0x20010)]
    spans += [(0x2B730, 0x2B750), (0x2EBD0, 0x2EE70), (0x31340, 0x31360), (0x323A0, 0x323C0)]
    spans += [(0xE0000, 0xE0200)]
    if os.environ.get("UNSPOOL_ALL_CODE_POINTS"):
        spans = [(1, 0xD800), (0xE000, 0x110000)]
    return [chr(c) for span in spans for c in range(*span) if chr(c) != DELIMITER]


def in_records(texts):
    return ["".join(texts[at : at + 50]) for at in range(0, len(texts), 50)]


@pytest.mark.parametrize("cutter", [[], [Digits()]], ids=["pattern", "digits"])
def test_each_character_is_cut_alike(cutter, tmp_path):
    """Each marker merges with the next byte if it may, which tells the next character's class."""
    merges = [(marker, byte) for marker in "a1!" for byte in sorted(ByteLevel.alphabet())]
    last = BYTES if cutter else ByteLevel(add_prefix_space=False)
    plain(Sequence([*cutter, last]), merges).save(str(tmp_path / "tokenizer.json"))
    texts = [f"a{c}" if cutter else f"a{c}1{c}!{c}" for c in characters()]
    check(tmp_path / "tokenizer.json", in_records(texts), tmp_path)


def test_each_character_has_the_same_category(tmp_path):
    """Only matches are kept: after each character, the letter that stands for its category."""
    names = "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No P S Z Cf Cn".split()
    classes = [r"\s", *(rf"\p{{{name}}}" for name in names)]
    pattern = "|".join(
        rf"{chr(ord('a') + n)}(?<=@{each}.{{{n + 1}}})" for n, each in enumerate(classes)
    )
    cut = Split(Regex(pattern), "removed", invert=True)
    plain(Sequence([cut, BYTES])).save(str(tmp_path / "tokenizer.json"))
    texts = [f"@{c}abcdefghijklmnopq" for c in characters()]
    check(tmp_path / "tokenizer.json", in_records(texts), tmp_path)


def test_each_character_is_normalized_alike(tmp_path):
    tokenizer = plain(BYTES)
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    texts = [f"a\u0345{c}\u0334{unicodedata.normalize('NFD', c)}" for c in characters()]
    check(tmp_path / "tokenizer.json", in_records(texts), tmp_path)
