import contextlib
import os
import pty
import re
import termios
import time

import pytest
from harness import PATIENCE, prose, run, wait_until, write

pytestmark = pytest.mark.threads

SIZE = r"[\d.]+ [kMGT]?B"


class Terminal:
    def __init__(self):
        self.screen, self.device = pty.openpty()
        os.set_blocking(self.screen, False)
        self.text = ""

    def read(self):
        with contextlib.suppress(BlockingIOError):
            self.text += os.read(self.screen, 65536).decode()
        return self.text

    def wait_for(self, pattern):
        wait_until(lambda: re.search(pattern, self.read()))
        return re.search(pattern, self.text)

    def lines(self):
        """What is left to see, once carriage returns have done their work."""
        shown = []
        for line in self.text.split("\n"):
            visible = ""
            for part in line.split("\r"):
                visible = part + visible[len(part) :]
            shown.append(visible.rstrip())
        return [line for line in shown if line]


@pytest.fixture
def terminal():
    terminal = Terminal()
    yield terminal
    os.close(terminal.screen)
    os.close(terminal.device)


@pytest.mark.parametrize("limit", ["--epochs 1000000", "--epochs 0 --steps 1000000000"])
def test_progress_has_share_rate_and_time_left_and_is_wiped(start, terminal, limit):
    job = ["batch", write("a.txt", prose(5000)), "--format", "null", *limit.split()]
    child = start(*job, stderr=terminal.device)
    terminal.wait_for(rf"\r\d+%, epoch \d+, step \d+, {SIZE}, {SIZE}/s, ([\d:]+|\d+ days) left")
    child.terminate()
    assert child.wait(PATIENCE) == 143
    terminal.wait_for("SIGTERM\r\n")
    (line,) = terminal.lines()
    assert re.fullmatch(r"unspool: \d+ batches, .* stopped by SIGTERM", line)


def test_vocab_shows_progress_on_a_pipe_with_no_time_left(start, terminal):
    child = start("vocab", "-", "-o", "v", stderr=terminal.device)
    child.stdin.write(b"a b\n" * 1000)
    terminal.wait_for(rf"\r{SIZE}, {SIZE}/s")
    child.stdin.close()
    assert child.wait(PATIENCE) == 0
    terminal.wait_for("replaced\r\n")
    assert "left" not in terminal.text
    assert [line[:19] for line in terminal.lines()] == ["unspool: 4 entries,"]


def test_progress_fits_a_narrow_terminal(start, terminal):
    termios.tcsetwinsize(terminal.device, (24, 20))
    job = ["batch", write("a.txt", prose(5000)), "--format", "null", "--epochs", 0]
    start(*job, stderr=terminal.device)
    assert len(terminal.wait_for(r"\r([^\r]+)\r")[1]) == 19


def test_no_progress_in_a_log_or_among_the_batches(start, terminal):
    logged = start("batch", "-")
    shown = start("batch", "-", stdout=terminal.device, stderr=terminal.device)
    time.sleep(1)
    count = "unspool: 0 batches, 0 sequences, 0 tokens, 0 records skipped, 0 replaced"
    assert logged.communicate(timeout=PATIENCE)[1].decode() == count + "\n"
    shown.communicate(timeout=PATIENCE)
    terminal.wait_for("\n")
    assert terminal.text == count + "\r\n"


def test_a_vocabulary_on_the_screen_is_escaped(start, terminal):
    start("vocab", write("a.txt", "\x1b[2J\n"), "-o", "-", stdout=terminal.device)
    terminal.wait_for("2J\r\n")
    assert terminal.lines() == ["<unk>", "<eos>", r"\x1b[2J"]


def test_training_shows_loss_speed_and_time_left(start, terminal):
    job = [write("a.txt", prose(50)), "--model-dir", "m", "--hidden", 8, "--epochs", 100000]
    start("train", *job, stderr=terminal.device)
    terminal.wait_for(r"\r\d+%, epoch \d+, step \d+, loss \d\.\d+, [\d,]+ tokens/s, .* left")


@pytest.mark.parametrize("flags", ["", "--shuffle", "--split file"])
def test_the_share_of_a_text_that_is_read_in_one_block_follows_the_steps(start, terminal, flags):
    job = [write("a.txt", "abcdefg\n" * 25000), "--model-dir", "m", *flags.split()]
    start("train", *job, "--batch-size", 1, "--unroll", 1, stderr=terminal.device)
    share, step = terminal.wait_for(r"\r(\d+)%, step (\d+), ").groups()
    assert int(share) == pytest.approx(int(step) / 2000, abs=1)


def test_a_validation_shows_its_own_progress_and_no_step(start, terminal):
    job = [write("a.txt", "a\n"), "--valid", write("v.txt", prose(100) * 300), "--model-dir", "m"]
    start("train", *job, stderr=terminal.device)
    terminal.wait_for(rf"\rvalidating: \d+%, {SIZE}, {SIZE}/s, [\d:]+ left")


def test_a_sample_on_the_screen_is_escaped(start, terminal):
    run("train", write("a.txt", "a\n"), "--model-dir", "m", "--hidden", 8)
    flags = ["--model-dir", "m", "--prompt", "a\x1b[2J\nb", "--length", 0]
    start("sample", *flags, stdout=terminal.device)
    terminal.wait_for("b\r\n")
    assert terminal.lines() == [r"a\x1b[2J", "b"]
