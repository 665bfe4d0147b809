import gc
import itertools
import signal
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from streams import SMALL, from_command, plain, stream

import unspool


def encode(texts):
    return [list(text.encode()) for text in texts]


def padded(texts):
    rows = encode(texts)
    width = max(map(len, rows))
    masks = [[0] * (width - len(row)) + [1] * len(row) for row in rows]
    return {"input_ids": [[5] * (width - len(x)) + x for x in rows], "attention_mask": masks}


def encodings(texts):
    return [
        SimpleNamespace(ids=ids, attention_mask=mask)
        for ids, mask in zip(*padded(texts).values(), strict=True)
    ]


@pytest.mark.parametrize(
    "tokenizer",
    [
        encode,
        padded,
        SimpleNamespace(encode_batch=encodings),
        SimpleNamespace(compile=lambda: SimpleNamespace(encode_batch=encodings)),
        lambda texts: {"input_ids": encode(texts)},
        lambda texts: (np.array(row) for row in encode(texts)),
        lambda texts: [text.encode() for text in texts],
    ],
)
def test_a_tokenizer_of_bytes_gives_the_stream_of_bytes(text, tokenizer):
    options = SMALL | {"targets": True, "pack": True}
    data = unspool.Pipeline(text, tokenizer=tokenizer, end_token=10, **options)
    assert stream(data) == from_command(text, **options)


def test_resumes_only_with_the_same_tokenizer(text):
    options = SMALL | {"shuffle": True, "epochs": 2}
    data = unspool.Pipeline(text, tokenizer=encode, **options)
    seen = stream(itertools.islice(data, 20))
    resumed = unspool.Pipeline(text, tokenizer=encode, **options)
    resumed.load_state_dict(data.state_dict())
    assert seen + stream(resumed) == from_command(text, **options)
    other = unspool.Pipeline(text, tokenizer=lambda texts: [[1]] * len(texts), **options)
    with pytest.raises(unspool.MismatchError, match="another tokenizer"):
        other.load_state_dict(data.state_dict())


def test_an_exception_is_a_bad_record_with_its_cause():
    Path("in").write_text("1\n2\nthree\n4\n")
    options = {"batch_size": 1, "tokenizer": lambda texts: [[int(text)] for text in texts]}
    data = unspool.Pipeline("in", **options)
    assert [next(data).tokens[0, 0], next(data).tokens[0, 0]] == [1, 2]
    with pytest.raises(unspool.RecordError, match="^in:3: .*ValueError.*three") as caught:
        next(data)
    assert type(caught.value.__cause__) is ValueError
    assert [b.tokens[0, 0] for b in unspool.Pipeline("in", on_error="skip", **options)] == [1, 2, 4]


@pytest.mark.parametrize("failure", [KeyboardInterrupt, MemoryError, ConnectionError, ValueError])
@pytest.mark.parametrize("call", [0, 1])
def test_any_other_failure_comes_through_and_loses_nothing(text, failure, call):
    calls = itertools.count()

    def fails_once(texts):
        if next(calls) == call:
            raise failure
        return encode(texts)

    data = unspool.Pipeline(text, tokenizer=fails_once, on_error="skip", **SMALL)
    with pytest.raises(failure):
        next(data)
    assert stream(data) == from_command(text, **SMALL)


@pytest.mark.parametrize("broken", [False, True])
def test_a_signal_handlers_exception_is_not_taken_for_the_texts(text, broken):
    class Preempted(Exception):
        pass

    def stop(*_):
        raise Preempted

    calls = itertools.count()

    def interrupted(texts):
        if next(calls) == broken:
            signal.raise_signal(signal.SIGUSR1)
        return 1 / 0 if broken else encode(texts)

    before = signal.signal(signal.SIGUSR1, stop)
    try:
        with pytest.raises(Preempted):
            next(unspool.Pipeline(text, tokenizer=interrupted, on_error="skip"))
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_a_stray_stop_iteration_does_not_end_the_loop(text):
    results = [iter([])]
    data = unspool.Pipeline(text, tokenizer=lambda x: next(results.pop()) if results else encode(x))
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(data)


def test_a_tokenizer_that_refuses_every_text_is_reported_even_with_skip(text):
    data = unspool.Pipeline(text, tokenizer=lambda texts: texts.split(), on_error="skip", epochs=0)
    with pytest.warns(unspool.InputWarning, match="^text.txt: .* 300 skipped .*AttributeError"):
        assert list(data) == []


@pytest.mark.parametrize("row", [[1.5], [2**31], "ab", 7, None, [[1]]], ids=repr)
def test_a_wrong_result_is_never_skipped(text, row):
    for result in (lambda texts: [row] * len(texts), lambda texts: [], lambda texts: None):
        with pytest.raises(unspool.ArgumentError, match="must return"):
            next(unspool.Pipeline(text, tokenizer=result, on_error="skip"))


def test_wrong_options(text):
    with pytest.raises(TypeError, match="callable"):
        unspool.Pipeline(text, tokenizer="gpt2")
    with pytest.raises(unspool.ArgumentError, match="end_token"):
        unspool.Pipeline(text, tokenizer=encode, targets=True)
    with pytest.raises(unspool.ArgumentError, match="tokens"):
        unspool.Pipeline(text, tokenizer=encode, tokens="ints")


def test_a_tokenizer_may_refer_to_its_pipeline_but_not_call_it(text):
    class Owner:
        def tokenize(self, texts):
            self.data.state_dict()

    owner = Owner()
    owner.data = unspool.Pipeline(text, tokenizer=owner.tokenize)
    with pytest.raises(unspool.StateError, match="inside another call"):
        plain(next(owner.data))
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None
