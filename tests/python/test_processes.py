"""Threads, signals, forks and exits."""

import itertools
import multiprocessing
import os
import signal
import sys
import threading
from concurrent import futures
from concurrent.futures import ThreadPoolExecutor

import pytest
from streams import PATIENCE, SMALL, from_command, plain, script, stream, write_prose

import unspool

WAITERS = [
    "unspool.Pipeline('pipe')",
    "unspool.TextLineReader('pipe')",
    "unspool.StateSaver(batch_size=1, unroll=1, sequences={'x': unspool.Field('int32')})",
]


def test_threads_share_the_batches_and_see_sound_checkpoints():
    text = write_prose("text.txt", 2000)
    data = unspool.Pipeline(text, **SMALL)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            parts = [pool.submit(stream, iter(data.__next__, None)) for _ in range(3)]
            states = pool.submit(lambda: [data.state_dict() for _ in range(20)]).result()
    finally:
        sys.setswitchinterval(interval)
    expected = from_command(text, **SMALL)
    seen = itertools.chain.from_iterable(part.result() for part in parts)
    assert sorted(seen, key=lambda batch: batch["step"]) == expected
    for state in states:
        data.load_state_dict(state)
        assert stream(itertools.islice(data, 1)) == expected[state["step"] :][:1]


@pytest.mark.parametrize("waiter", WAITERS)
def test_another_thread_runs_during_a_wait_and_can_end_it(silent_pipe, waiter):
    with ThreadPoolExecutor(2) as pool, eval(waiter) as data:
        waits = [pool.submit(next, data) for _ in range(2)]
        assert not futures.wait(waits, 0.1).done
    assert all(isinstance(wait.exception(), unspool.ClosedError) for wait in waits)


def test_a_waiting_thread_lets_others_in(silent_pipe):
    with ThreadPoolExecutor(1) as pool, unspool.Pipeline("pipe", batch_size=1) as data:
        wait = pool.submit(next, data)
        assert [data.step for _ in range(3)] == [0, 0, 0]
        os.write(silent_pipe, b"one\ntwo\n")
        assert wait.result(PATIENCE).length[0] == 3


def interrupt_soon():
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()


@pytest.fixture
def ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("waiter", WAITERS)
def test_ctrl_c_ends_a_wait_and_loses_nothing(silent_pipe, ctrl_c, waiter):
    with eval(waiter.replace("Pipeline('pipe'", "Pipeline('pipe', batch_size=1")) as data:
        with pytest.raises(KeyboardInterrupt):
            interrupt_soon()
            next(data)
        os.write(silent_pipe, b"one\ntwo\n")
        if isinstance(data, unspool.StateSaver):
            data.insert("pipe:1", {"x": [1]})
        item = next(data)
        assert (item.key if isinstance(item, unspool.Batch) else item)[0].endswith("pipe:1")


def test_a_signal_handler_can_checkpoint_a_loop_that_is_all_in_c(text):
    printed = script(f"""
        import collections, signal
        data = unspool.Pipeline({text!r}, epochs=0)
        def stop(*_):
            print(data.state_dict()["step"] == data.step)
            raise SystemExit
        signal.signal(signal.SIGALRM, stop)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        collections.deque(data, 0)
    """)
    assert printed == "True\n"


def test_exit_waits_for_nothing(silent_pipe, text):
    script(f"""
        import collections, threading, time
        busy = unspool.Pipeline({text!r}, epochs=0, shuffle=True)
        batch = next(busy)
        for data in [{", ".join(WAITERS)}, unspool.Pipeline({text!r}, epochs=0)]:
            threading.Thread(target=collections.deque, args=(data, 0), daemon=True).start()
        time.sleep(0.1)
    """)


def report(connection, job, arguments):
    try:
        connection.send(job(*arguments))
    except unspool.Error as error:
        connection.send(error)


def in_child(method, job, *arguments):
    context = multiprocessing.get_context(method)
    ours, theirs = context.Pipe()
    child = context.Process(target=report, args=(theirs, job, arguments), daemon=True)
    child.start()
    theirs.close()
    result = ours.recv()
    child.join(PATIENCE)
    assert child.exitcode == 0
    return result


def resume(data, state):
    data.load_state_dict(state)
    return stream(data)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_only_one_process_reads_on_from_a_position(text, method):
    expected = from_command(text, **SMALL)
    data = unspool.Pipeline(text, **SMALL)
    assert in_child(method, stream, data) == expected
    assert isinstance(in_child(method, stream, data), unspool.StateError)
    for call in (data.__next__, data.state_dict):
        with pytest.raises(unspool.StateError, match="another process"):
            call()

    other = unspool.Pipeline(text, **SMALL)
    next(other)
    data.load_state_dict(other.state_dict())
    assert in_child(method, stream, data) == expected[1:]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_leaves_a_running_pipeline_alone(text, method):
    expected = from_command(text, **SMALL, shuffle=True)
    data = unspool.Pipeline(text, **SMALL, shuffle=True)
    batch = next(data)
    assert isinstance(in_child(method, stream, data), unspool.StateError)
    assert in_child(method, resume, data, data.state_dict()) == expected[1:]
    assert [plain(batch), *stream(data)] == expected


def test_a_forked_child_can_use_a_batch_and_close_what_it_inherited(silent_pipe):
    os.write(silent_pipe, b"one\ntwo\n")
    with unspool.Pipeline("pipe", batch_size=1) as data:
        batch = next(data)
        assert in_child("fork", lambda: (data.close(), plain(batch))[1]) == plain(batch)
        os.write(silent_pipe, b"three\nfour\n")
        assert [next(data).length[0], next(data).length[0]] == [3, 5]


@pytest.mark.parametrize("waiter", WAITERS[1:])
def test_readers_and_savers_refuse_a_fork(silent_pipe, waiter):
    with eval(waiter) as data:
        assert "after a fork" in str(in_child("fork", next, data))
