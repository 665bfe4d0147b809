"""The docs' Python that needs only NumPy. tests/interop/test_docs.py has the rest."""

import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from doc_inputs import files_for
from doc_pages import BUILD
from doc_running import Scratch, run_python, shell_blocks

sys.path.insert(0, str(BUILD / "python/package"))

import unspool  # noqa: E402


@pytest.fixture
def enter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda page: Scratch(page, tmp_path)


def lengths_of_words(texts):
    return [[len(word) for word in text.split()] for text in texts]


def test_the_first_loop(enter):
    enter("README.md")
    names = run_python("README.md", "import unspool")
    assert names["batch"].targets.shape == (32, 128)
    assert names["state"]["step"] == names["batch"].step + 1 > 1


def test_a_pipeline(enter):
    enter("python.md")
    names = run_python("python.md", "import unspool")
    assert (names["batch"].tokens.shape, names["batch"].reset.shape) == ((32, 128), (32,))
    assert names["data"].closed


def test_your_own_tokenizer(enter):
    class Tokenizer:
        """The real one needs a download. tests/interop/test_tokenizers.py trains its own."""

        eos_token_id = 50256

        @classmethod
        def from_pretrained(cls, name):
            return cls()

        def __call__(self, texts):
            return {"input_ids": lengths_of_words(texts)}

    enter("python.md")
    transformers = SimpleNamespace(AutoTokenizer=Tokenizer)
    names = run_python("python.md", "tokenizer =", unspool=unspool, transformers=transformers)
    with names["data"] as data:
        batch = next(data)
    assert (batch.tokens[batch.position == 0] == 50256).all()


def test_a_state_saver():
    sums = {}

    def clips():
        return [(f"clip{n}", np.ones((70 * n, 80), "float32"), n) for n in range(1, 12)]

    def model(audio, speakers, h):
        h = h + audio[:, :, :1].sum(axis=1)
        sums.update(zip(speakers.tolist(), h[:, 0].tolist(), strict=True))
        return h

    given = {"unspool": unspool, "np": np, "threading": threading, "clips": clips, "model": model}
    run_python("python.md", "saver =", **given)
    assert [sums[n] for n in range(1, 12)] == [70 * n for n in range(1, 12)]


def test_a_check(enter, capsys):
    enter("check.md")
    run_python("check.md", "report =", unspool=unspool)
    assert capsys.readouterr().out.startswith("corpus/b.txt.gz: byte 3000: ")


def test_a_check_of_sound_files(enter, capsys):
    enter("README.md")
    report = run_python("check.md", "report =", unspool=unspool)["report"]
    assert capsys.readouterr().out.startswith(f"{report.lengths.p99} 0.")


def test_loading_exported_batches(enter):
    enter("export.md").run_block(
        next(b for b in shell_blocks("export.md") if "-o batches" in b.text)
    )
    assert run_python("export.md", "tokens =", np=np)["tokens"].shape[1:] == (32, 128)


def test_exporting(enter, capsys):
    enter("README.md")
    run_python("export.md", "done =", unspool=unspool, tokenizer=lengths_of_words)
    tokens = np.load("train.npy")
    assert capsys.readouterr().out == f"{len(tokens)} uint32\n"
    assert (tokens == 50256).sum() == 300
    assert np.load("batches/targets.npy").shape[1:] == (32, 128)


def test_ingesting(enter):
    enter("ingest.md")
    records = []
    for _ in range(2):
        index = SimpleNamespace(add=records.extend)
        run_python("ingest.md", "with unspool.Ingest", unspool=unspool, index=index)
    assert len(records) == 1200
    assert records[-1] == ("logs/web.log:1000", files_for("")["logs/web.log"].splitlines()[-1])
