import fcntl
import os
import re
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import pytest
from harness import PATIENCE, batches, parse, prose, run, saved_steps, wait_until, write

pytestmark = pytest.mark.threads

ENDLESS = ["a.txt", "--epochs", 0, "--shuffle"]
STOPS = [signal.SIGINT, signal.SIGTERM]


@pytest.fixture(autouse=True)
def corpus(in_empty_folder):
    write("a.txt", prose(2000))


def unread(pipe):
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)


def wait_until_blocked(child):
    # A full pipe may hold less than its size, since it is filled by pages.
    def stuck():
        before = unread(child.stdout)
        time.sleep(0.1)
        return before == unread(child.stdout) > fcntl.fcntl(child.stdout, fcntl.F_GETPIPE_SZ) // 2

    wait_until(stuck)


@pytest.mark.parametrize("number", STOPS)
def test_a_signal_saves_and_the_resume_takes_the_very_next_step(start, number):
    child = start("batch", *ENDLESS, "--state", "s")
    output = child.stdout.read(1000)
    child.send_signal(number)
    rest, errors = child.communicate(timeout=PATIENCE)
    first = parse(output + rest)
    assert child.returncode == 128 + number
    assert re.fullmatch(rf"unspool: {len(first)} batches, .*{number.name}\n", errors.decode())
    steps = ["--steps", len(first) + 3]
    assert first + batches(*ENDLESS, "--state", "s", *steps) == batches(*ENDLESS, *steps)


def test_a_signal_ends_the_digest_at_the_saved_step(start):
    child = start("batch", *ENDLESS, "--format", "digest", "--state", "s")
    wait_until(Path("s").exists)
    child.terminate()
    digest, _ = child.communicate(timeout=PATIENCE)
    assert child.returncode == 143
    assert digest == run("batch", *ENDLESS, "--format=digest", "--steps", saved_steps("s")).stdout


def test_a_signal_that_arrives_twice_at_once_still_saves(start):
    child = start("batch", *ENDLESS, "--state", "s")
    wait_until_blocked(child)
    child.send_signal(signal.SIGINT)
    child.send_signal(signal.SIGTERM)
    time.sleep(0.2)
    output, _ = child.communicate(timeout=PATIENCE)
    assert child.returncode == 130
    assert saved_steps("s") == len(parse(output)) > 0


def test_sigint_works_in_the_background_job_of_a_script(start):
    def ignore():
        signal.signal(signal.SIGINT, signal.SIG_IGN)

    child = start("batch", *ENDLESS, "--format", "null", "--state", "s", preexec_fn=ignore)
    wait_until(Path("s").exists)
    child.send_signal(signal.SIGINT)
    assert child.wait(PATIENCE) == 130


@pytest.mark.parametrize("command", ["batch", "peek", "vocab -o v"])
def test_a_signal_ends_the_wait_on_a_silent_pipe(start, command):
    child = start(*command.split(), "-")
    child.stdin.write(b"half a li")
    wait_until(lambda: unread(child.stdin) == 0)
    child.terminate()
    assert child.wait(PATIENCE) == 143
    assert os.listdir() == ["a.txt"]


def test_blocked_output_ends_without_a_save(start):
    alone = start("batch", *ENDLESS, "--state", "s")
    shared = start("batch", *ENDLESS, "--state", "t", stderr=subprocess.STDOUT)
    for child in alone, shared:
        wait_until_blocked(child)
        child.terminate()
    assert (alone.wait(PATIENCE), shared.wait(PATIENCE)) == (143, 143)
    assert alone.stderr.read() == b"unspool: the output is blocked: stopped without saving\n"
    assert saved_steps("s") == saved_steps("t") == 0


def test_a_second_signal_ends_without_a_save(start):
    child = start("batch", *ENDLESS, "--state", "s")
    wait_until_blocked(child)
    while child.poll() is None:
        child.send_signal(signal.SIGINT)
        time.sleep(0.2)
    assert child.returncode == 130
    assert child.stderr.read() == b"unspool: a second signal: stopped without saving\n"
    assert saved_steps("s") == 0


def test_sigkill_never_skips_a_step(start):
    child = start("batch", *ENDLESS, "--state", "s")
    output = child.stdout.read(1)
    fresh = Path("s").read_bytes()

    def saved_again():
        nonlocal output
        output += child.stdout.read(8192)
        return Path("s").read_bytes() != fresh

    wait_until(saved_again)
    child.kill()
    output += child.stdout.readall()
    seen = parse(output[: output.rindex(b"\n") + 1])
    saved = saved_steps("s")
    assert 0 < saved <= len(seen)
    steps = ["--steps", len(seen) + 3]
    assert seen[:saved] + batches(*ENDLESS, "--state", "s", *steps) == batches(*ENDLESS, *steps)
