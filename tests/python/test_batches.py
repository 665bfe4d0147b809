import gc
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from streams import SMALL, from_command, plain, stream

import unspool

KINDS = [
    SMALL,
    SMALL | {"targets": True, "pack": True},
    SMALL | {"targets": True, "dtype": "int64"},
]


def test_arrays_are_writable_views_that_outlive_everything(text):
    data = unspool.Pipeline(text, **SMALL)
    batch = next(data)
    assert np.shares_memory(batch.tokens, batch.tokens)
    assert not batch.tokens.flags.owndata
    batch.tokens[0, 0] = -5
    assert np.from_dlpack(batch.tokens)[0, 0] == -5
    kept = [batch.tokens for batch in data]
    del data, batch
    gc.collect()
    assert [x.tolist() for x in kept] == [x["tokens"] for x in from_command(text, **SMALL)[1:]]


def test_writing_to_a_batch_changes_no_later_one(text):
    for options in KINDS[:2]:
        seen = []
        for batch in unspool.Pipeline(text, **options):
            seen.append(plain(batch))
            for value in batch.as_dict().values():
                if isinstance(value, np.ndarray):
                    value[...] = 77
        assert seen == from_command(text, **options)


def test_no_field_leaks_a_reference_to_its_batch(text):
    batch = next(unspool.Pipeline(text, **KINDS[2]))
    before = sys.getrefcount(batch)
    batch.as_dict(), batch.mask, batch.reset, batch.sequences
    assert sys.getrefcount(batch) == before


@pytest.mark.parametrize("dtype", ["int64", np.int64, np.dtype("int64")], ids=repr)
def test_int64(text, dtype):
    batches = list(unspool.Pipeline(text, targets=True, dtype=dtype))
    assert batches[0].tokens.dtype == batches[0].targets.dtype == np.int64
    assert np.shares_memory(batches[0].tokens, batches[0].sequences["tokens"])
    assert stream(batches) == from_command(text, targets=True)


def test_floats():
    Path("in").write_text("0.5 1.5 -2\n")
    batch = next(unspool.Pipeline("in", tokens="floats", targets=True, batch_size=1, unroll=3))
    assert batch.tokens.dtype == np.float32
    assert (batch.tokens.tolist(), batch.targets.tolist()) == ([[0.5, 1.5, 0]], [[1.5, -2, 0]])


def test_reset_and_mask():
    Path("in").write_text("abcde\nf\ng\n")
    batches = list(unspool.Pipeline("in", batch_size=2, unroll=2))
    assert [b.reset.tolist() for b in batches] == [[True, True], [False, True], [False, True]]
    assert [b.mask.tolist() for b in batches] == [
        [[1, 1], [1, 0]],
        [[1, 1], [1, 0]],
        [[1, 0], [0, 0]],
    ]
    assert batches[0].reset.dtype == batches[0].mask.dtype == np.bool_


def test_packed_pieces():
    Path("in").write_text("ab\ncdef\ng\nh\nij\nk\n")
    first, second = unspool.Pipeline("in", batch_size=2, unroll=4, pack=True)
    assert first.seq_idx.tolist() == [[0, 0, 1, 1], [0, 1, 2, 2]]
    assert first.cu_seqlens.tolist() == [0, 2, 4, 5, 6, 8]
    assert second.position.tolist() == [[2, 3, 0, -1], [-1] * 4]
    assert second.seq_idx.tolist() == [[0, 0, 1, 2], [0] * 4]
    assert second.cu_seqlens.tolist() == [0, 2, 3, 4, 8]
    assert second.reset.tolist() == [False, True]
    assert second.mask.tolist() == [[1, 1, 1, 0], [0] * 4]
    assert first.seq_idx.dtype == first.cu_seqlens.dtype == np.int32
    assert first.seq_idx.flags.c_contiguous


def test_a_field_of_another_kind_is_absent(text):
    padded, packed = next(unspool.Pipeline(text)), next(unspool.Pipeline(text, pack=True))
    assert not any(hasattr(padded, x) for x in ("targets", "position", "seq_idx", "cu_seqlens"))
    assert not any(hasattr(packed, x) for x in ("next_key", "sequence", "total_length"))


@pytest.mark.parametrize("options", KINDS, ids=str)
def test_pickles(text, options):
    batch = next(unspool.Pipeline(text, **options))
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(batch))))
    assert isinstance(copy, unspool.Batch)
    assert plain(copy) == plain(batch)
    assert copy.tokens is copy.sequences["tokens"]
    assert copy.tokens.dtype == batch.tokens.dtype
    assert copy.tokens.flags.writeable
    assert np.array_equal(copy.mask, batch.mask)
    assert np.array_equal(copy.reset, batch.reset)


@pytest.mark.parametrize(
    "options", [*KINDS, SMALL | {"tokens": "floats", "targets": True}], ids=str
)
def test_an_idle_batch_is_like_the_librarys_idle_rows(options):
    Path("in").write_text("1 2\n")
    data = unspool.Pipeline("in", **options)
    real = next(data).as_dict()
    state = data.state_dict()
    idle = data.idle_batch()
    assert data.state_dict() == state
    assert idle.as_dict().keys() == real.keys()
    assert idle.step == 1
    for name in real.keys() - {"step"}:
        value, expected = np.asarray(getattr(idle, name)), np.asarray(real[name])
        assert value.shape == expected.shape
        assert (value == expected[-1]).all()
        assert value.dtype == expected.dtype or "key" in name
    assert idle.reset.all()
    assert not idle.mask.any()


def test_states_follow_their_rows_through_a_checkpoint():
    Path("in").write_text("abcde\nf\ng\n")
    options = {"batch_size": 2, "unroll": 2, "states": {"h": np.full(1, 7, np.float16)}}
    data = unspool.Pipeline("in", **options)
    batch = next(data)
    with pytest.raises(unspool.StateError, match="'h' was not saved"):
        next(data)
    with pytest.raises(unspool.StateError, match="copy"):
        pickle.loads(pickle.dumps(batch)).save_state("h", [[1], [2]])
    batch.save_state("h", batch.state("h") + 0.5)
    resumed = unspool.Pipeline("in", **options)
    resumed.load_state_dict(data.state_dict())
    assert next(resumed).state("h").tolist() == [[7.5], [7]]
    assert data.idle_batch().state("h").tolist() == [[7], [7]]
