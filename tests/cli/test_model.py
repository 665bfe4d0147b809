"""eval and sample."""

import math
from collections import Counter
from pathlib import Path

import pytest
from harness import fails, prose, write
from models import evaluate, load, loss_of, predict, sample, train

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_eval_is_the_formula_on_the_files_weights_however_it_is_batched(cell):
    train(write("a.txt", prose(50)), "--cell", cell, "--layers", 2, "--dropout", 0.5, "--lr", 0.05)
    text = prose(6, seed=2)
    total, count = loss_of(load()[1], text.splitlines())
    loss = total / count
    wanted = {"tokens": count, "loss": loss, "perplexity": math.exp(loss)}
    wanted["bits_per_token"] = loss / math.log(2)
    for flags in ("", "--pack", "--batch-size 1 --unroll 3", "--shuffle --threads 3"):
        assert evaluate(write("v.gz", text, "gzip"), *flags.split()) == pytest.approx(wanted, 1e-5)
    assert evaluate("-", input=text) == pytest.approx(wanted, 1e-5)
    whole = loss_of(load()[1], [text[:-1]])[0] / count
    assert evaluate("v.gz", "--split", "file")["loss"] == pytest.approx(whole, 1e-5)


@pytest.mark.threads
def test_eval_takes_the_models_flags_for_one_epoch():
    flags = ["--skip-header", 1, "--encoding", "latin1", "--epochs", 3, "--shuffle"]
    train(write("a.txt", b"header\ncaf\xe9\n"), *flags)
    assert evaluate("a.txt")["tokens"] == len("café\n".encode())
    assert evaluate("a.txt", "--skip-header", 0)["tokens"] == 13
    in_m = ["--model-dir", "m"]
    fails("eval", "a.txt", *in_m, "--tokens", "ints", says=["trained with --tokens bytes"])
    fails("eval", "a.txt", *in_m, "--epochs", 0, status=2, says=["never end"])
    fails("eval", write("e.txt", ""), *in_m, says=["e.txt: there is no text"])
    fails("eval", "a.txt", "--model-dir", "gone", says=["gone/model.safetensors"])


def test_greedy_text_follows_the_formula_and_each_line_starts_afresh():
    text = "the cat sat\nthe cat ran off\nthe cat sat\na dog ran\n" * 20
    train(write("a.txt", text), "--tokens", "words", "--epochs", 5, "--lr", 0.05)
    vocab, weights = Path("m/vocab.txt").read_text().split(), load()[1]
    lines = [[vocab.index("a"), vocab.index("dog")]]
    for _ in range(10):
        *_, logs = predict(weights, [1, *lines[-1]])
        best = logs.index(max(logs))
        if best == 1:
            lines.append([])
        else:
            lines[-1].append(best)
    wanted = "".join(" ".join(vocab[i] for i in line) + "\n" for line in lines if line)
    assert len(lines) > 2
    for flags in (["--temperature", 0], ["--top-k", 1]):
        assert sample("--prompt", "a dog", "--length", 10, *flags) == wanted


@pytest.mark.parametrize("temperature", [1, 0.5])
def test_draws_have_the_models_probabilities(temperature):
    train(write("a.txt", "a\na\na\nb\n" * 50), "--tokens", "chars", "--lr", 0.05)
    odds = [math.exp(log / temperature) for log in next(predict(load()[1], [1]))]
    starts = Counter(
        line[:1] for line in sample("--length", 1500, "--temperature", temperature).split("\n")
    )
    assert starts["a"] / starts.total() == pytest.approx(odds[2] / sum(odds), abs=0.05)


def test_even_an_untrained_model_of_bytes_writes_text_that_the_seed_decides():
    train(write("a.txt", "a\n"), "--steps", 0)
    text = sample("--prompt", "é" * 100, "--length", 1000)
    assert text.startswith("é" * 100)
    assert 1200 <= len(text.encode()) <= 1204
    assert "\0" not in text
    assert sample("--length", 20) == sample("--length", 20, "--prompt", "")
    assert sample("--length", 20) != sample("--length", 20, "--seed", 1)


def test_a_prompt_is_read_as_a_record_would_be():
    vocab = write("v", "<eos>\né\na\n")
    train(write("a.txt", "éa\n"), "--tokens", "chars", "--vocab", vocab)
    assert sample("--prompt", "e\u0301")[2:] == sample("--prompt", "é")[1:]
    in_m = ["sample", "--model-dir", "m"]
    fails(*in_m, "--prompt", "az", status=2, says=["--prompt: 'z' is not in the vocabulary"])
    fails(*in_m, "--prompt", "a\udcff", status=2, says=["invalid UTF-8 at byte 2"])
    fails(*in_m, "--temperature", -1, status=2, says=["--temperature"])
    fails(*in_m, "a.txt", status=2, says=["only flags"])
