"""--field, against Python's own JSON."""

import json
import random

import pytest
from harness import CODECS, batches, fails, records, run, write

pytestmark = pytest.mark.kernels


def documents(count):
    rng = random.Random(5)
    letters = 'ab \n\r\t"\\/é字😀\x7f\x01\ufeff'
    return ["x" + "".join(rng.choices(letters, k=rng.randint(0, 90))) for _ in range(count)]


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("escaped", [True, False])
def test_the_record_is_the_string_exactly(tmp_path, codec, escaped):
    texts = documents(200)
    objects = ({"text": 1, "score": float("nan"), "a.b": {"text": text}} for text in texts)
    lines = "".join(json.dumps(each, ensure_ascii=escaped) + "\r\n\n" for each in objects)
    stream = batches(write(tmp_path / "f", "\ufeff" + lines, codec), "--field", r"a\.b.text")
    assert records(stream) == [list(text.encode()) for text in texts]
    assert stream[0]["key"][1].endswith("f:3")


def test_escapes_are_decoded_before_words_are_counted(tmp_path):
    path = write(tmp_path / "f", '{"t":"cafe\\u0301\\u00a0caf\\u00e9\\ntea"}\n{"t":" "}\n')
    done = run("vocab", path, "--field", "t", "-o", "-")
    assert done.stdout.decode().split() == ["<unk>", "<eos>", "café", "tea"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('[{"t": "x"}]', "not a JSON object"),
        ('\ufeff{"t": "x"}', "byte order mark"),
        ('{"t": "x",}', "invalid JSON at byte 11"),
        ('{"t": "x\ty"}', "invalid JSON at byte 9"),
        ('{"t": "x', "ends inside"),
        ('{"u": {"t": "x"}}', "no field 't'"),
        ('{"t": null}', "'t' is not a string"),
        ('{"t": "x", "u": ' + "[" * 100_000, "over 1024 deep"),
        ('{"t": "\\ud83d"}', "half a surrogate pair"),
    ],
    ids=range(9),
)
@pytest.mark.parametrize("flags", [[], ["--shuffle"]])
def test_a_bad_line_is_named_and_can_be_skipped(tmp_path, line, cause, flags):
    path = write(tmp_path / "f", '{"t": "a\\nb"}\n' + line + '\n{"t": "c"}\n')
    job = [path, "--field", "t", *flags]
    fails("batch", *job, says=["f:2: ", cause, "--on-error skip"])
    assert sorted(records(batches(*job, "--on-error", "skip"))) == [list(b"a\nb"), list(b"c")]


def test_replace_mends_escapes_and_bytes_and_resumes(tmp_path):
    path = write(tmp_path / "f", b'{"t": "a\\u0000\\udc00"}\n{"t": "b\xff"}\n{"t\n')
    job = [path, "--field", "t", "--on-error", "replace", "--unroll", 2]
    state = ["--state", tmp_path / "s"]
    stream = batches(*job, *state, "--steps", 1) + batches(*job, *state)
    assert records(stream) == [list("a\ufffd\ufffd".encode()), list("b\ufffd".encode())]
    fails("batch", *job, *state, "--field", "u", says=["saved with --field t"])


@pytest.mark.parametrize(
    "flags",
    [
        ["--split", "4K"],
        ["--encoding", "raw"],
        ["--field", "a..b"],
        ["--field", "k" * 256],
        ["--field", "\t"],
    ],
)
def test_wrong_usage(tmp_path, flags):
    fails("batch", write(tmp_path / "f", "{}"), "--field", "t", *flags, status=2, says=["--field"])


def test_a_key_with_a_dot_is_explained(tmp_path):
    fails("batch", write(tmp_path / "f", '{"a.b": "x"}'), "--field", "a.b", says=[r"key is \.)"])
