"""export_batches() and encode()."""

import os
import signal
import threading

import numpy as np
import pytest

import unspool

TEXT = "".join(f"line {i} {'x' * (i % 40)}\n" for i in range(30000))


@pytest.fixture(autouse=True)
def corpus(tmp_path):
    (tmp_path / "a.txt").write_text(TEXT)


def test_arrays_are_the_pipelines_batches():
    options = {"batch_size": 3, "unroll": 50, "targets": True, "pack": True, "shuffle": True}
    assert unspool.export_batches("a.txt", "out", state_file="s", steps=4, **options).steps == 4
    assert unspool.export_batches("a.txt", "out", state_file="s", steps=9, **options).steps == 9
    batches = list(unspool.Pipeline("a.txt", steps=9, **options))
    for name in "tokens", "targets", "position", "length", "insertion_index", "epoch":
        array = np.load(f"out/{name}.npy", mmap_mode="r")
        assert np.array_equal(array, [getattr(batch, name) for batch in batches])


def test_encode_tells_what_it_wrote():
    assert unspool.encode("a.txt", "t.npy") == (np.uint16, len(TEXT), 30000, 0, 0)
    assert np.load("t.npy", mmap_mode="r").tolist() == list(TEXT.encode())
    assert unspool.encode(["a.txt"], "t.bin", dtype=np.uint32).dtype == np.uint32
    assert np.fromfile("t.bin", "<u4").tolist() == list(TEXT.encode())


def test_a_tokenizer_that_is_interrupted_loses_nothing():
    def tokenize(texts):
        if any(text.startswith("line 20000 ") for text in texts) and fuse:
            raise fuse.pop()
        return [[int(text.split()[1]), 70000] for text in texts]

    fuse = [KeyboardInterrupt]
    job = {"state_file": "s", "tokenizer": tokenize, "end_token": 7, "save_every": 1000}
    with pytest.raises(KeyboardInterrupt):
        unspool.encode("a.txt", "t.npy", **job)
    assert 16384 < len(np.load("t.npy")) < 60000
    assert unspool.encode("a.txt", "t.npy", **job).dtype == np.uint32
    assert np.load("t.npy").tolist() == [id_ for i in range(30000) for id_ in (i, 70000, 7)]

    with pytest.raises(unspool.DataError, match="70000 does not fit") as caught:
        unspool.encode("a.txt", "u.npy", tokenizer=tokenize, end_token=7, dtype="uint16")
    assert (caught.value.file, caught.value.line) == ("a.txt", 1)


def test_ctrl_c_stops_a_job_that_waits_for_input():
    def feed():
        with open("fifo", "w"):  # which waits until the job, without the GIL, opens it
            os.kill(os.getpid(), signal.SIGINT)
            stopped.wait()

    os.mkfifo("fifo")
    stopped, thread = threading.Event(), threading.Thread(target=feed)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    thread.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            unspool.encode("fifo", "t.npy")
    finally:
        stopped.set()
        thread.join()
        signal.signal(signal.SIGINT, earlier)
    assert np.load("t.npy").shape == (0,)


def test_progress_can_stop_a_job_and_the_output_is_locked_meanwhile():
    def watch(totals):
        with pytest.raises(unspool.StateError, match="another run"):
            unspool.export_batches("a.txt", "out")
        if totals.steps:
            raise InterruptedError(totals.steps)

    with pytest.raises(InterruptedError) as caught:
        unspool.export_batches("a.txt", "out", state_file="s", epochs=0, unroll=1, progress=watch)
    assert np.load("out/tokens.npy", mmap_mode="r").shape == (caught.value.args[0], 32, 1)


def test_mistakes_are_named():
    with pytest.raises(TypeError, match=r"encode\(\) got an unexpected keyword argument 'shufle'"):
        unspool.encode("a.txt", "t", shufle=True)
    with pytest.raises(TypeError, match="unroll"):
        unspool.encode("a.txt", "t", unroll=5)
    with pytest.raises(unspool.ArgumentError, match="uint16 or uint32"):
        unspool.encode("a.txt", "t", dtype=np.int32)
    with pytest.raises(unspool.ArgumentError, match="one of the inputs"):
        unspool.encode("a.txt", "a.txt")
    with open("cr.txt", "wb") as file:
        file.write(b"a\rb\n")
    with pytest.warns(unspool.InputWarning, match="cr.txt"):
        unspool.encode("cr.txt", "t", state_file="s")
    os.remove("t")
    with pytest.raises(unspool.MismatchError, match="missing") as caught:
        unspool.encode("cr.txt", "t", state_file="s")
    assert caught.value.file == "t"
