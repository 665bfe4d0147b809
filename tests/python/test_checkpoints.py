import copy
import gzip
import itertools
import pickle
import warnings
from pathlib import Path

import pytest
from streams import SMALL, from_command, plain, stream, write_prose

import unspool


@pytest.mark.parametrize("more", [{}, {"pack": True, "targets": True}, {"shuffle": True}], ids=str)
def test_resumes_after_every_step(more):
    Path("b.gz").write_bytes(gzip.compress(Path(write_prose("a", 12)).read_bytes()))
    options = SMALL | more | {"epochs": 2}
    expected = from_command("a", "b.gz", **options)
    data = unspool.Pipeline(["a", "b.gz"], **options)
    for step in range(len(expected) + 1):
        state = data.state_dict()
        assert (state["step"], type(state["checkpoint"])) == (step, bytes)
        resumed = unspool.Pipeline(["a", "b.gz"], **options)
        resumed.load_state_dict(state)
        assert resumed.step == step
        assert stream(resumed) == expected[step:]
        next(data, None)


def test_goes_back_even_after_the_end(text):
    data = unspool.Pipeline(text, **SMALL)
    start = data.state_dict()
    first = stream(data)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        loop = iter(data)  # a StatefulDataLoader does this first
        data.load_state_dict(start)
        assert stream(loop) == first


def test_the_command_and_python_read_each_others_files(text):
    expected = from_command(text, **SMALL)
    seen = from_command(text, **SMALL, state="job.state", steps=5)
    data = unspool.Pipeline(text, **SMALL)
    data.load(Path("job.state"))
    seen += stream(itertools.islice(data, 5))
    data.save("job.state")
    assert Path("job.state").read_bytes() == data.state_dict()["checkpoint"]
    assert seen + from_command(text, **SMALL, state="job.state") == expected


def test_a_failed_load_changes_nothing(text):
    data = unspool.Pipeline(text, **SMALL)
    next(data)
    with pytest.raises(unspool.MismatchError, match="batch_size 32, but this run has batch_size 4"):
        data.load_state_dict(unspool.Pipeline(text).state_dict())
    with pytest.raises(unspool.DataError) as damaged:
        data.load_state_dict({"checkpoint": data.state_dict()["checkpoint"][:-1]})
    assert damaged.value.file is None
    with pytest.raises(unspool.DataError, match="state_dict"):
        data.load_state_dict({"model": 1})
    with pytest.raises(FileNotFoundError):
        data.load("none")
    with pytest.raises(OSError, match="none/state"):
        data.save("none/state")
    assert stream(data) == from_command(text, **SMALL)[1:]


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_stands_alone_at_the_same_place(text, clone):
    expected = from_command(text, **SMALL)
    data = unspool.Pipeline(text, **SMALL)
    assert plain(next(data)) == expected[0]
    other = clone(data)
    assert other.rows == 4
    assert stream(other) == stream(data) == expected[1:]


def test_a_warning_that_is_an_error_does_not_hide_a_load(text):
    data = unspool.Pipeline(text, **SMALL)
    next(data)
    with open(text, "a") as file:
        file.write("more\n")
    resumed = unspool.Pipeline(text, **SMALL)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        resumed.load_state_dict(data.state_dict())
        with pytest.raises(unspool.InputWarning, match="grown"):
            next(resumed)
    assert stream(resumed) == stream(data)
