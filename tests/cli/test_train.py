import os
import random
import re
import signal
import time
from pathlib import Path

import pytest
from harness import PATIENCE, batches, fails, prose, run, wait_until, write
from models import SMALL, edit_header, evaluate, load, loss_of, model_bytes, sample, train

IN_M = ["--model-dir", "m", *SMALL]


@pytest.fixture(autouse=True)
def corpus(in_empty_folder):
    write("a.txt", prose(60))
    write("v.txt", prose(5, seed=2))


def saved_step(folder="m"):
    path = Path(folder, "checkpoint")
    return load(path)[1]["step"] if path.exists() else -1


def snapshot(folder="m"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.kernels
def test_it_learns_that_the_last_letter_repeats_the_first():
    lines = random.Random(1).choices(["a....a\n", "b....b\n"], k=400)
    flags = ["--tokens", "chars", "--hidden", 16, "--lr", 0.02, "--epochs", 2, "--unroll", 7]
    done = train(write("a.txt", "".join(lines)), *flags)
    assert re.fullmatch(r"unspool: 200 steps, 5,600 tokens, loss \S+, \S+ tokens/s\n", done.stderr)
    assert evaluate("a.txt", "--unroll", 2)["bits_per_token"] * 7 < 1.2
    assert sample("--prompt", "b..", "--length", 4, "--temperature", 0) == "b....b\n"


@pytest.mark.kernels
@pytest.mark.parametrize("flags", ["", "--pack"])
def test_a_step_follows_the_gradient_from_the_carried_state(flags):
    job = [write("a.txt", "abcab\n"), "--tokens", "chars", "--unroll", 3, "--batch-size", 2]
    job += ["--optimizer", "sgd", "--clip", 0, *flags.split()]
    train(*job, "--lr", 1e-4, "--steps", 0)
    weights = load()[1]
    train(*job, "--lr", 1e-4)
    ids = [Path("m/vocab.txt").read_text().split().index(letter) for letter in "abcab"]
    row, first = weights["decoder.weight"][2], weights["decoder.weight"][2][0]
    losses = []
    for nudge in (1e-4, -1e-4):
        row[0] = first + nudge
        losses.append(loss_of(weights, [ids], end=1)[0])
    slope = (losses[0] - losses[1]) / 2e-4 / 6
    assert (first - load()[1]["decoder.weight"][2][0]) / 1e-4 == pytest.approx(slope, rel=0.03)


JOBS = [
    "--dropout 0.2 --layers 2 --shuffle --epochs 2 --decay 0.5",
    "--cell gru --tokens words --pack --split 200 --optimizer sgd --epochs 8 --seed 5",
    "--valid v.txt --valid-every 7 --patience 2 --lr 0.3 --epochs 0 --tokens chars",
]


@pytest.mark.parametrize("flags", JOBS)
def test_sigkill_at_any_moment_changes_no_bit(start, flags):
    job = ["a.txt", *flags.split()]
    whole = train(*job, folder="whole").stderr
    last, rng, kills = saved_step("whole"), random.Random(flags), 0
    for goal in [0, *sorted(rng.sample(range(last), 4))]:
        child = start("train", *job, *IN_M, "--save-every", 0, "--threads", rng.choice([1, 2, 5]))
        wait_until(lambda: saved_step() >= goal or child.poll() is not None)  # noqa: B023
        time.sleep(rng.random() * 0.003)
        child.kill()
        kills += child.wait(PATIENCE) == -signal.SIGKILL
    assert kills
    rest = train(*job, "--threads", 3).stderr
    assert model_bytes() == model_bytes("whole")
    if "--patience" in job:
        assert model_bytes("m/best") == model_bytes("whole/best") != model_bytes()
        assert re.search("stopped early.*: ", rest)[0] in whole


@pytest.mark.threads
def test_threads_and_avx512_change_no_bit_of_a_model_that_is_large_enough_to_share(monkeypatch):
    job = ["a.txt", "--hidden", 96, "--batch-size", 16, "--unroll", 16, "--steps", 2, "--pack"]
    for threads in (1, 2, 5):
        train(*job, "--threads", threads, folder=threads)
        if threads == 2 and "UNSPOOL_CPU" not in os.environ:
            monkeypatch.setenv("UNSPOOL_CPU", "avx2")
    assert model_bytes("1") == model_bytes("2") == model_bytes("5")


@pytest.mark.kernels
def test_going_on_after_steps_or_a_move_gives_the_same_model_and_a_seed_another():
    job = ["--valid", "v.txt", "--valid-every", 4, "--dropout", 0.1]
    whole = train("a.txt", *job, "--steps", 9, folder="whole").stderr
    train("a.txt", *job, "--steps", 3, folder="old")
    Path("old").rename("m")
    rest = train(write("moved/a.txt", Path("a.txt").read_bytes()), *job, "--steps", 9).stderr
    assert model_bytes() == model_bytes("whole")
    assert re.findall("step .*perplexity", rest) == re.findall("step .*perplexity", whole)
    assert re.findall(r"step (\d+): validation", rest) == ["4", "8", "9"]
    assert "resumed at step 3" in rest
    again = train("a.txt", *job, "--steps", 9).stderr
    assert "perplexity" not in again
    assert model_bytes() == model_bytes("whole")
    train("a.txt", *job, "--steps", 9, "--seed", 1, folder="other")
    assert load("other/model.safetensors")[1] != load()[1]


def test_the_rate_falls_when_any_row_reaches_the_next_epoch():
    job = ["a.txt", "--epochs", 3, "--batch-size", 5, "--unroll", 64]
    first = next(batch["step"] for batch in batches(*job) if 2 in batch["epoch"])
    for steps, same in ((first, True), (first + 1, False)):
        train(*job, "--steps", steps, "--decay", 0.5, "--decay-after", 2)
        train(*job, "--steps", steps, folder="flat")
        assert (model_bytes() == model_bytes("flat")) == same


@pytest.mark.threads
def test_a_signal_saves_and_a_second_trainer_is_refused(start):
    child = start("train", "a.txt", *IN_M, "--epochs", 0, "--save-every", 0.01)
    wait_until(lambda: saved_step() > 0)
    fails("train", "a.txt", *IN_M, "--epochs", 0, says=["m: locked", "another trainer"])
    assert evaluate("v.txt")["tokens"]
    child.terminate()
    assert child.wait(PATIENCE) == 143
    assert re.match(rf"unspool: {saved_step()} steps, .*SIGTERM", child.stderr.read().decode())


@pytest.mark.threads
@pytest.mark.parametrize("flags", ["--valid-every 2", "--steps 2"])
def test_a_signal_during_a_validation_is_a_stop_like_any_other(start, flags):
    job = ["a.txt", "--valid", write("long.txt", prose(100) * 300), *flags.split()]
    child = start("train", *job, *IN_M)
    wait_until(lambda: saved_step() == 2)
    child.terminate()
    assert child.wait(PATIENCE) == 143
    assert re.fullmatch(r"unspool: 2 steps, .*stopped by SIGTERM\n", child.stderr.read().decode())


@pytest.mark.parametrize(
    ("flags", "text", "cause"),
    [
        ("", b"\n \n", "v.txt: there is no text"),
        ("--tokens words", b"1\n\xff\n", "v.txt:2"),
        ("--tokens chars --vocab digits", b"1\nx\n", "v.txt:2"),
        ("--tokens ints --end-token 0", b"1\n9\n", "id 9 is not from 0 to 3; raise --vocab-size"),
    ],
)
def test_a_fault_in_the_validation_text_is_met_while_it_can_be_mended(flags, text, cause):
    write("digits", "<eos>\n1\n2\n3\n")
    job = [write("a.txt", "1\n2\n3\n"), "--valid", write("v.txt", text), *flags.split()]
    fails("train", *job, *IN_M, says=[cause])
    assert saved_step() == -1
    write("v.txt", "3\n2\n1\n")
    assert "step 1: validation loss" in train(*job).stderr


def test_after_saved_steps_the_advice_on_a_loss_that_is_not_finite_can_be_followed():
    job = ["a.txt", "--optimizer", "sgd", "--clip", 0, "--save-every", 0]
    fails("train", *job, *IN_M, "--lr", 1e37, says=["not finite", "in another --model-dir"])
    assert saved_step() > 0


@pytest.mark.parametrize("flags", ["--lr 1e38", "--lr 1e300 --optimizer sgd --save-every 0"])
def test_what_is_not_finite_stops_it_and_the_last_checkpoint_stays(flags):
    train("a.txt", "--steps", 0, folder="start")
    fails("train", "a.txt", *IN_M, *flags.split(), says=["is not finite", "keeps step 0", "--lr"])
    assert model_bytes() == model_bytes("start")
    train("a.txt", "--steps", 1)  # with no step taken, other settings lose nothing


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--hidden 9", "made with --hidden 8, but this run has --hidden 9"),
        ("--lr 0.25", "--lr 0.005, but this run has --lr 0.25"),
        ("--cell gru", "--cell lstm, but"),
        ("--tokens bytes", "--tokens words, but"),
        ("--unroll 9", "m/checkpoint: saved with --unroll 8, but"),
        ("--valid v.txt", "--valid unset, but"),
        ("--vocab other", "other: not the vocabulary that m was made with"),
        ("v.txt", "v.txt"),
    ],
)
def test_other_settings_are_refused_and_change_nothing(flags, cause):
    write("other", "<unk>\n<eos>\n")
    train("a.txt", "--tokens", "words", "--steps", 2)
    before = snapshot()
    fails("train", "a.txt", *IN_M, "--tokens", "words", *flags.split(), says=[cause])
    assert snapshot() == before


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


DAMAGE = {
    "too short": lambda data: b"",
    "cut short": lambda data: data[:-1],
    "too long": lambda data: data + b"\0",
    "no safetensors file": lambda data: b"PK\3\4" + data,
    "not JSON": lambda data: flip(data, 8),
    "checksum is wrong": lambda data: flip(data, len(data) - 9),
    "its checksum": lambda data: data.replace(b'"unroll":"8"', b'"unroll":"9"'),
    "entry for": lambda data: data.replace(b"[256,4]", b"[256,5]"),
    "version 2": lambda data: data.replace(b'"unspool":"1"', b'"unspool":"2"'),
    "no version": lambda data: data.replace(b'"unspool"', b'"someone"'),
}


def test_damaged_files_are_refused_with_the_cause():
    train("a.txt", "--steps", 2)
    for path, commands in [
        (Path("m/model.safetensors"), [["eval", "v.txt"], ["train", "a.txt", *SMALL]]),
        (Path("m/checkpoint"), [["train", "a.txt", *SMALL]]),
    ]:
        good = path.read_bytes()
        for cause, damage in DAMAGE.items():
            path.write_bytes(damage(good))
            for command in commands:
                fails(*command, "--model-dir", "m", says=[f"{path}: ", cause])
            assert path.read_bytes() == damage(good)
        path.write_bytes(good)


def test_a_model_file_may_be_written_another_way_and_comes_back_from_the_checkpoint():
    train("a.txt", "--steps", 2)
    good, score = model_bytes(), evaluate("v.txt")
    edit_header("m/model.safetensors", lambda h: h.update({"decoder.bias": h.pop("decoder.bias")}))
    assert evaluate("v.txt") == score
    edit_header("m/model.safetensors", lambda h: h["decoder.weight"]["shape"].reverse())
    fails("sample", "--model-dir", "m", says=["'decoder.weight' is float32[8,256]"])
    Path("m/model.safetensors").unlink()
    train("a.txt", "--steps", 2)
    assert model_bytes() == good
    Path("m/checkpoint").unlink()
    fails("train", "a.txt", *IN_M, says=["no checkpoint to resume from"])
    train("a.txt", "--steps", 0, folder="new")
    Path("new/checkpoint").rename("m/checkpoint")
    fails("train", "a.txt", *IN_M, says=["no checkpoint to resume from"])
    assert model_bytes() == good


def test_state_does_not_leave_a_trainers_checkpoint_looking_damaged():
    train("a.txt", "--steps", 1)
    fails("state", "m/checkpoint", says=["m/checkpoint: not an", "if it is train's"])


def test_the_vocabulary_is_built_or_copied_and_checked():
    train("a.txt", "--tokens", "words", "--vocab-size", 30, "--steps", 1)
    built = run("vocab", "a.txt", "--size", 30, "-o", "-").stdout
    assert Path("m/vocab.txt").read_bytes() == built
    train("a.txt", "--tokens", "words", "--vocab", write("w", built), "--steps", 1, folder="given")
    Path("w").unlink()
    assert evaluate("v.txt", folder="given") == evaluate("v.txt")
    Path("m/vocab.txt").unlink()
    train("a.txt", "--tokens", "words", "--vocab-size", 30, "--steps", 1)
    assert Path("m/vocab.txt").read_bytes() == built
    Path("given/vocab.txt").unlink()
    again = ["train", "a.txt", "--tokens", "words", "--model-dir", "given", *SMALL]
    fails(*again, says=["given/vocab.txt: it is missing"])
    write("m/vocab.txt", built + b"more\n")
    fails("eval", "v.txt", "--model-dir", "m", says=["m/vocab.txt: not the vocabulary"])
    write("mine/vocab.txt", "mine\n")
    fails("train", "a.txt", "--tokens", "words", "--model-dir", "mine", says=["mine/vocab.txt"])
    train("a.txt", "--steps", 0, folder="mine")
    fails("train", "a.txt", "--tokens", "words", "--model-dir", "mine", says=["mine/vocab.txt"])
    assert Path("mine/vocab.txt").read_text() == "mine\n"


def test_the_vocabulary_of_a_run_that_took_no_step_gives_way():
    words = ["a.txt", "--tokens", "words"]
    fails("train", *words, *IN_M, "--hidden", 16384, status=2, says=["--vocab-size"])
    for size in (30, 20):
        train(*words, "--vocab-size", size, "--steps", 0)
        assert len(Path("m/vocab.txt").read_text().split()) == size


def test_ints_are_counted_and_a_wrong_one_is_named():
    ints = ["--tokens", "ints", "--end-token", 0]
    train(write("n.txt", "1 2 3\n4 6\n"), *ints)
    assert len(load()[1]["embedding.weight"]) == 7
    assert set(sample("--prompt", "1 2", "--length", 30).split()) <= set("123456")
    fails("eval", write("o.txt", "1\n1 7\n"), "--model-dir", "m", says=["o.txt:2: the id 7"])
    fails("train", write("o.txt", "1\n-100\n"), *ints, "--model-dir", "n", says=["o.txt:2"])


def test_a_token_file_trains_as_its_ints_do():
    train(write("n.txt", "1 2 3\n4 6\n"), "--tokens", "ints", "--end-token", 0, folder="n")
    train(write("n.bin", b"\1\0\2\0\3\0\0\0\4\0\6\0"), "--tokens", "uint16", "--end-token", 0)
    assert load()[1] == load("n/model.safetensors")[1]
    assert evaluate("n.bin") == evaluate("n.txt", folder="n")
    assert sample("--prompt", "1 2") == sample("--prompt", "1 2", folder="n")


def test_a_model_remembers_its_field():
    train(write("a.jsonl", '{"é.b": "one"}\n{"é.b": "two"}\n'), "--field", r"é\.b")
    assert evaluate("a.jsonl") == evaluate(write("a.txt", "one\ntwo\n"), "--field", "")


@pytest.mark.threads
def test_a_bad_record_keeps_the_steps_before_it():
    write("a.txt", prose(20) + b"\xff\n" + prose(5))
    fails("train", "a.txt", *IN_M, says=["a.txt:21", "--on-error"])
    assert saved_step() > 0
    assert "1 skipped" in train("a.txt", "--on-error", "skip").stderr
    train("a.txt", "--on-error", "skip", folder="whole")
    assert model_bytes() == model_bytes("whole")


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("a.txt", 2, "--model-dir"),
        ("a.txt --model-dir m --cell rnn", 2, "lstm|gru"),
        ("a.txt --model-dir m --hidden 1.5", 2, "whole number from 1 to 16384"),
        ("a.txt --model-dir m --lr nan", 2, "--lr takes a number"),
        ("a.txt --model-dir m --hid 4", 2, "did you mean --hidden"),
        ("a.txt --model-dir m --patience 2", 2, "needs --valid"),
        ("a.txt --model-dir m --tokens floats", 2, "floats"),
        ("a.txt --model-dir m --vocab-size 9", 2, "--vocab-size is for"),
        ("- --model-dir m", 2, "no pipe"),
        (". --model-dir m/deeper", 2, "among the inputs"),
        ("*t --model-dir m.txt", 2, "among the inputs"),
        ("a.txt --model-dir m --valid gone", 1, "gone"),
        ("a.txt --model-dir a.txt/m", 1, "a.txt"),
    ],
)
def test_a_wrong_command_makes_nothing(words, status, cause):
    fails("train", *words.split(), status=status, says=[cause])
    assert sorted(map(str, Path().iterdir())) == ["a.txt", "v.txt"]


def test_no_text_and_too_large_a_model_are_errors():
    fails("train", write("blank.txt", "\n \n"), *IN_M, says=["blank.txt", "no text"])
    fails("train", "a.txt", *IN_M, "--hidden", 16384, status=2, says=["2^30"])
