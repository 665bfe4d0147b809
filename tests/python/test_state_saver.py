import pickle
import threading

import numpy as np
import pytest

import unspool
from unspool import Field


def make(**options):
    defaults = {"batch_size": 2, "unroll": 3, "sequences": {"x": Field(np.int32)}}
    return unspool.StateSaver(**defaults | options)


def test_a_running_sum_over_sequences_from_another_thread():
    rng = np.random.default_rng(1)
    clips = [rng.integers(0, 9, (rng.integers(1, 20), 2)).astype(np.float32) for _ in range(40)]
    sums = {}
    with make(
        sequences={"audio": Field(np.float32, (2,))},
        context={"speaker": Field(np.int64)},
        states={"sum": np.ones(2)},
        capacity=2,
    ) as saver:

        def produce():
            for index, clip in enumerate(clips):
                saver.insert(f"clip{index}", {"audio": clip}, {"speaker": index})
            saver.close()

        threading.Thread(target=produce).start()
        for batch in saver:
            total = batch.state("sum") + batch.sequences["audio"].sum(axis=1)
            batch.save_state("sum", total)
            for row, speaker in enumerate(batch.context["speaker"]):
                if batch.next_key[row] == f"STOP:clip{speaker}":
                    sums[speaker] = total[row].tolist()
    assert sums == {index: (clip.sum(axis=0) + 1).tolist() for index, clip in enumerate(clips)}


@pytest.mark.parametrize("dtype", ["float16", "uint16", "uint64", ">i4", "complex64", "int8"])
def test_any_dtype_is_padded_and_comes_back(dtype):
    saver = make(sequences={"x": Field(dtype, pad=9)})
    saver.insert("é", {"x": np.arange(4, dtype=dtype)[::2]}, epoch=3)
    saver.close()
    batch = next(saver)
    batch.insertion_index[:] = 5
    for seen in (batch, pickle.loads(pickle.dumps(batch))):
        assert seen.sequences["x"].dtype.name == np.dtype(dtype).name
        assert seen.sequences["x"].tolist() == [[0, 2, 9], [9, 9, 9]]
        assert seen.mask.tolist() == [[1, 1, 0], [0, 0, 0]]
        assert (seen.key, seen.epoch.tolist()) == (["00000_of_00001:é", ""], [3, -1])
    assert saver.next_batch() is None


def test_a_sequence_named_tokens_keeps_its_dtype():
    saver = make(sequences={"tokens": Field(np.uint16)}, batch_size=1)
    saver.insert("a", {"tokens": [60000]})
    assert next(saver).tokens.tolist() == [[60000, 0, 0]]


def test_packs():
    saver = make(pack=True, batch_size=1)
    for values in ([1, 2], [], [3, 4]):
        saver.insert("key", {"x": values})
    saver.close()
    assert [(b.sequences["x"].tolist(), b.seq_idx.tolist()) for b in saver] == [
        ([[1, 2, 3]], [[0, 0, 1]]),
        ([[4, 0, 0]], [[0, 1, 1]]),
    ]


@pytest.mark.parametrize(
    ("sequences", "says"),
    [
        ({"y": [1]}, "names"),
        ({"x": [1.5]}, "cannot take float64"),
        ({"x": [2**40]}, "cannot hold"),
        ({"x": [[1, 2]]}, "x"),
        ({"x": 1}, "x"),
        ({"x": ["text"]}, "cannot take"),
    ],
    ids=str,
)
def test_refuses_wrong_arrays(sequences, says):
    with pytest.raises(unspool.ArgumentError, match=says):
        make().insert("key", sequences)


def test_refuses_wrong_declarations():
    for options in ({"unroll": 0}, {"sequences": {}}, {"sequences": {"x": Field(object)}}):
        with pytest.raises(unspool.ArgumentError):
            make(**options)
    with pytest.raises(TypeError, match="Field"):
        make(sequences={"x": np.int32})


def test_timeouts_lose_nothing_and_a_cancel_is_not_the_end():
    saver = make(capacity=1, batch_size=1)
    saver.insert("a", {"x": [1]})
    with pytest.raises(TimeoutError):
        saver.insert("b", {"x": [2]}, timeout=0.06)
    assert saver.next_batch(timeout=0).key == ["00000_of_00001:a"]
    with pytest.raises(unspool.Timeout):
        saver.next_batch(timeout=0)
    saver.cancel()
    with pytest.raises(unspool.ClosedError):
        next(saver)
