"""Carry in one process: its rows, shapes, gradients, order of calls and checkpoints."""

import collections
import dataclasses
import io
import itertools

import numpy as np
import pytest
import torch
from torch import nn
from torchdata.stateful_dataloader import StatefulDataLoader
from training import BATCH_SIZE, BUSY, HALF_IDLE, KINDS, pipeline

import unspool
from unspool.torch import Carry, lockstep, merge_checkpoints

ROWS = 4
LINES = [f"{n} {'xyz'[n % 3] * (n * 7 % 23)}" for n in range(20)]


@pytest.fixture
def make(tmp_path):
    path = tmp_path / "text.txt"
    path.write_text("\n".join(LINES))
    return lambda **more: unspool.Pipeline(path, **{"batch_size": ROWS, "unroll": 4, **more})


def through_a_file(value):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def advance(carry, batches):
    """A model of state [2, rows, 3] that adds up its tokens. Returns the states that it got."""
    got = []
    for batch in batches:
        got.append(carry.get(batch))
        carry.put(batch, got[-1] + torch.from_dlpack(batch.tokens).sum(1)[:, None])
    return got


def summing():
    return Carry(torch.arange(6).view(2, 1, 3), batch_dim=1)


def test_a_carry_of_version_1_goes_on_and_a_later_one_is_refused(make):
    """Never edit this dict: see docs/compatibility.md."""
    stored = {
        "format": "unspool.Carry 1",
        "step": 1,
        "tensors": {"state['h']": torch.tensor([[1.0], [2.0], [3.0], [4.0]])},
        "insertion_index": [0, 1, 2, 3],
        "reached": [0, 0, 0, 0],
    }
    data, carry = make(), Carry({"h": torch.zeros(ROWS, 1)})
    next(data)
    with pytest.raises(unspool.DataError, match="version 2"):
        carry.load_state_dict(stored | {"format": "unspool.Carry 2"})
    carry.load_state_dict(stored, data)
    assert carry.get(next(data))["h"].tolist() == [[0], [2], [3], [4]]


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("rows", [1, ROWS])
def test_an_lstm_sees_each_line_as_if_it_were_whole(make, layers, rows):
    torch.manual_seed(0)
    embed, lstm = nn.Embedding(256, 3), nn.LSTM(3, 5, layers, batch_first=True)
    first = torch.randn(layers, 1, 5), torch.randn(layers, 1, 5)
    carry = unspool.torch.Carry(tuple(each.repeat(1, rows, 1) for each in first))
    outputs = collections.defaultdict(list)
    for batch in make(batch_size=rows):
        output, state = lstm(embed(torch.from_dlpack(batch.tokens)), carry.get(batch))
        carry.put(batch, state)
        output.sum().backward()  # which fails if the graph reaches into the batch before
        for row, index in enumerate(batch.insertion_index):
            outputs[index].append(output[row, : batch.length[row]])
    for index, line in enumerate(LINES):
        whole, _ = lstm(embed(torch.tensor([list(line.encode())])), first)
        torch.testing.assert_close(torch.cat(outputs[index]), whole[0])


def test_a_packed_row_is_reset_when_its_first_step_starts_a_sequence(make):
    carry, kinds = Carry(torch.tensor(0)), set()
    for batch in make(pack=True):
        position = torch.from_dlpack(batch.position).long()
        assert carry.get(batch).tolist() == position[:, 0].clamp(min=0).tolist()
        carry.put(batch, position[:, -1] + 1 + 99 * (position[:, -1] < 0))
        kinds |= set(position[:, 0].sign().tolist())
    assert kinds == {-1, 0, 1}


@pytest.mark.parametrize("pack", [False, True])
def test_it_agrees_with_a_state_savers_own_state(pack):
    saver = unspool.StateSaver(
        batch_size=3,
        unroll=4,
        pack=pack,
        sequences={"x": unspool.Field("float64", (2,))},
        states={"sum": np.ones(2)},
    )
    rng = np.random.default_rng(0)
    for n in range(12):
        saver.insert(str(n), {"x": rng.normal(size=(rng.integers(1, 15), 2))})
    saver.close()
    carry = Carry(torch.ones(2).double())
    for batch in saver:
        state = carry.get(batch)
        assert state.tolist() == batch.state("sum").tolist()
        state += torch.from_dlpack(batch.sequences["x"]).sum(1)
        carry.put(batch, state)
        batch.save_state("sum", state.numpy())
    assert batch.step > 4


Pair = collections.namedtuple("Pair", "h c")


@dataclasses.dataclass(frozen=True)
class Cache:
    conv: torch.Tensor
    unused: None = None


def test_each_tensor_keeps_its_place_dtype_and_device(make):
    """The meta device has no values, so reading any back to the host would raise."""
    dtypes = [torch.bfloat16, torch.float64, torch.int8, torch.bool, torch.complex64]
    initial = {
        "lstm": Pair(torch.zeros(2, ROWS, 3, device="meta"), torch.zeros(2, 1, 3)),
        7: [Cache(torch.zeros(ROWS, 2, dtype=dtype)) for dtype in dtypes],
    }
    carry = Carry(initial)
    for batch in make():
        state = carry.get(batch)
        h, c = state["lstm"].h, state["lstm"].c
        assert (h.device.type, c.device.type) == ("meta", "cpu")
        assert h.shape == c.shape == (2, ROWS, 3) and h.is_contiguous() and c.is_contiguous()
        assert [cache.conv.dtype for cache in state[7]] == dtypes
        for cache in state[7]:
            assert (cache.conv[:, 0] == 0).tolist() == batch.reset.tolist()
            cache.conv.fill_(1)  # in place, as inference caches are
        carry.put(batch, state)
        state[7][0].conv.zero_()


def test_a_reset_clears_nan_and_a_wider_dtype_is_not_rounded(make):
    carry = Carry(torch.zeros(1, 2, dtype=torch.bfloat16))
    value = torch.tensor([float("nan"), 1.0001])
    for batch in make():
        expected = torch.where(torch.from_dlpack(batch.reset)[:, None], 0, value)
        torch.testing.assert_close(
            carry.get(batch).float(), expected, rtol=0, atol=0, equal_nan=True
        )
        carry.put(batch, value.repeat(ROWS, 1))


@pytest.mark.parametrize(
    "give",
    [
        lambda p: p,
        lambda p: p.expand(ROWS, 3),
        lambda p: nn.ParameterList([p]),
        lambda p: lambda: p.repeat(ROWS, 1),
    ],
    ids=["parameter", "view", "list", "function"],
)
def test_a_learned_initial_state_gets_the_gradient_of_the_rows_that_reset(make, give):
    parameter = nn.Parameter(torch.zeros(3))
    carry, counts = Carry(give(parameter)), set()
    for batch in make():
        nest = carry.get(batch)
        state = nest[0] if isinstance(nest, list) else nest
        assert (state[batch.reset] == batch.step).all()
        carry.put(batch, nest)
        parameter.grad = None
        state.sum().backward()
        assert parameter.grad.tolist() == [batch.reset.sum()] * 3
        counts.add(batch.reset.sum())
        with torch.no_grad():
            parameter += 1
    assert {0, 1, ROWS} <= counts


@pytest.mark.parametrize(
    ("given", "batch_dim", "shape", "axis"),
    [
        ([], None, [ROWS], 0),
        ([5], None, [ROWS, 5], 0),
        ([1, 5], None, [ROWS, 5], 0),
        ([ROWS, 1], None, [ROWS, 1], 0),
        ([ROWS, 6, 5], None, [ROWS, 6, 5], 0),
        ([1, ROWS, 5], None, [1, ROWS, 5], 1),
        ([2, 1, 5], None, [2, ROWS, 5], 1),
        ([ROWS], 0, [ROWS], 0),
        ([1, 1, 5], 1, [1, ROWS, 5], 1),
        ([ROWS, ROWS, ROWS], 1, [ROWS, ROWS, ROWS], 1),
        ([ROWS, 1], -1, [ROWS, ROWS], -1),
    ],
    ids=str,
)
def test_the_batch_axis(make, given, batch_dim, shape, axis):
    carry = Carry(torch.zeros(given), batch_dim)
    for batch in make():
        state = carry.get(batch)
        assert list(state.shape) == shape
        for row, reset in enumerate(batch.reset):
            assert (state.select(axis, row) == int(not reset)).all()
        carry.put(batch, torch.ones(shape))


def test_each_part_may_have_its_own_batch_axis(make):
    one = torch.zeros(1, 1, 5)
    state = Carry({"a": (one, one), "b": one}, {"a": 1, "b": 0}).get(next(make()))
    assert [t.shape[:2] for t in (*state["a"], state["b"])] == [(1, ROWS), (1, ROWS), (ROWS, 1)]


@pytest.mark.parametrize(
    ("shape", "batch_dim", "message"),
    [
        ([ROWS], None, "give batch_dim"),
        ([ROWS, ROWS], None, "give batch_dim"),
        ([ROWS, ROWS, 5], None, "give batch_dim"),
        ([ROWS, 1, 5], None, "give batch_dim"),
        ([1, 1, 5], None, "give batch_dim"),
        ([1, 1, ROWS], None, "give batch_dim"),
        ([2, 5], None, "no batch axis"),
        ([2, 2 * ROWS, 5], 1, f"size 1 or {ROWS}"),
        ([ROWS, 5], 2, "batch_dim 2"),
    ],
    ids=str,
)
def test_a_doubtful_shape_is_refused(make, shape, batch_dim, message):
    with pytest.raises(unspool.ArgumentError, match=rf"state\['h'\] has shape .*{message}"):
        Carry({"h": torch.zeros(shape)}, batch_dim).get(next(make()))


def test_what_cannot_be_an_initial_state_is_refused():
    with pytest.raises(unspool.ArgumentError, match="give zeros"):
        Carry(None)
    with pytest.raises(TypeError, match=r"state\[1\] is of type ndarray"):
        Carry((torch.zeros(1), np.zeros(1)))
    with pytest.raises(TypeError, match="batch_dim"):
        Carry(torch.zeros(1), "0")
    with pytest.raises(unspool.ArgumentError, match="would not follow"):
        Carry(nn.Parameter(torch.zeros(3)).repeat(ROWS, 1))


@pytest.mark.parametrize(
    "wrong", [torch.zeros(3, ROWS), (torch.zeros(ROWS, 3),), torch.zeros(ROWS, 3, device="meta")]
)
def test_put_refuses_another_form_and_can_be_tried_again(make, wrong):
    carry, batch = Carry(torch.zeros(3)), next(make())
    state = carry.get(batch)
    with pytest.raises(unspool.ArgumentError, match=r"but get\(\) gave"):
        carry.put(batch, wrong)
    carry.put(batch, state)


def test_calls_out_of_order_are_errors(make):
    carry, (first, second, third, *_) = summing(), make()
    with pytest.raises(unspool.StateError, match=r"needs a get\(\)"):
        carry.put(first, torch.zeros(2, ROWS, 3))
    state = carry.get(first)
    assert torch.equal(carry.get(first), state)
    for call in (carry.state_dict, lambda: carry.get(second)):
        with pytest.raises(unspool.StateError, match=r"put\(\) was not called .* step 0"):
            call()
    with pytest.raises(unspool.StateError, match=r"needs a get\(\)"):
        carry.put(second, state)
    carry.put(first, state)
    with pytest.raises(unspool.StateError, match="only once"):
        carry.put(first, state)
    with pytest.raises(unspool.StateError, match="at step 1, but the batch is of step 2"):
        carry.get(third)


def test_a_new_stream_starts_afresh_but_a_resumed_one_needs_a_state_or_a_reset(make):
    carry = summing()
    torch.testing.assert_close(advance(carry, make()), advance(carry, make()))
    carry, later = summing(), list(make())[3]
    with pytest.raises(unspool.StateError, match="after a resume"):
        carry.get(later)
    carry.reset()
    assert torch.equal(carry.get(later), summing().get(next(make())))


@pytest.mark.parametrize("pack", [False, True])
def test_a_resume_after_any_step_is_exact(make, pack):
    whole = advance(summing(), make(pack=pack))
    data, carry = make(pack=pack), summing()
    for step in range(len(whole) + 1):
        saved = through_a_file({"data": data.state_dict(), "carry": carry.state_dict()})
        resumed, again = make(pack=pack), summing()
        again.load_state_dict(saved["carry"])
        resumed.load_state_dict(saved["data"])
        torch.testing.assert_close(advance(again, resumed), whole[step:])
        advance(carry, itertools.islice(data, 1))


def test_it_resumes_beside_a_stateful_loader_with_a_worker(make):
    options = {"batch_size": None, "num_workers": 1, "multiprocessing_context": "fork"}
    loader, carry = StatefulDataLoader(make(), **options), summing()
    got = advance(carry, itertools.islice(loader, 5))
    saved = through_a_file([loader.state_dict(), carry.state_dict()])
    loader, carry = StatefulDataLoader(make(), **options), summing()
    loader.load_state_dict(saved[0])
    carry.load_state_dict(saved[1])
    torch.testing.assert_close(got + advance(carry, loader), advance(summing(), make()))


@pytest.mark.parametrize(("carry_step", "data_step"), [(3, 2), (3, 4), (3, 0), (0, 3)])
def test_a_checkpoint_from_another_step_is_refused(make, carry_step, data_step):
    carry, data = summing(), make()
    advance(carry, itertools.islice(make(), carry_step))
    list(itertools.islice(data, data_step))
    saved, message = (
        carry.state_dict(),
        f"at step {carry_step}, but the data is at step {data_step}",
    )
    with pytest.raises(unspool.MismatchError, match=message):
        carry.load_state_dict(saved, data)
    carry.load_state_dict(saved)
    with pytest.raises(unspool.MismatchError, match=message):
        carry.get(next(data))


def test_a_checkpoint_of_another_model_or_stream_is_refused(make):
    carry = summing()
    advance(carry, itertools.islice(make(), 3))
    for initial, data, message in [
        (torch.zeros(3, ROWS, 2), make(), "rows of shape"),
        ([torch.zeros(2, ROWS, 3)], make(), "the carry holds"),
        (torch.zeros(2, ROWS, 3), make(shuffle=True), "another stream"),
    ]:
        other = Carry(initial)
        other.load_state_dict(carry.state_dict())
        with pytest.raises(unspool.MismatchError, match=message):
            other.get(list(data)[3])
    with pytest.raises(unspool.DataError, match="did not come from Carry"):
        carry.load_state_dict(make().state_dict())


def ranks_after(corpus, kind, world, steps, checkpoint=None):
    """Runs the ranks one after another. Returns their checkpoints, and the states that they got."""
    checkpoints, got = [], []
    for rank in range(world):
        data, carry = pipeline(corpus, kind, rank=rank, world=world), summing()
        if checkpoint:
            data.load_state_dict(checkpoint["input"]["data"])
            carry.load_state_dict(checkpoint["carry"], data)
        batches = (next(data, None) or data.idle_batch() for _ in range(steps))
        got.append(advance(carry, batches))
        saved = {"rank": rank, "input": {"data": data.state_dict()}, "carry": carry.state_dict()}
        checkpoints.append(through_a_file(saved))
    return checkpoints, [torch.cat(parts, dim=1) for parts in zip(*got, strict=True)]


@pytest.mark.parametrize("worlds", list(itertools.permutations([1, 2, 4])), ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_it_follows_its_rows_from_world_to_world(corpus, kind, worlds):
    whole = advance(summing(), pipeline(corpus, kind))
    stops = [0, 0, BUSY, HALF_IDLE, HALF_IDLE + 2, len(whole)]
    merged, got = None, []
    for world, (start, stop) in zip(itertools.cycle(worlds), itertools.pairwise(stops)):
        checkpoints, states = ranks_after(corpus, kind, world, stop - start, merged)
        merged = through_a_file(merge_checkpoints(checkpoints))
        assert (merged["rank"], merged["carry"]["step"]) == (0, stop)
        got += states
    torch.testing.assert_close(got, whole)


@pytest.mark.filterwarnings("ignore::unspool.InputWarning")
def test_a_rank_that_never_had_a_batch_is_merged(tmp_path):
    (tmp_path / "text").write_text("\n".join(LINES))
    checkpoints, before = ranks_after(tmp_path, "padded", 4, 3)
    assert sorted(each["carry"]["step"] for each in checkpoints) == [0, 0, 0, 3]
    _, after = ranks_after(tmp_path, "padded", 2, 4, merge_checkpoints(checkpoints))
    torch.testing.assert_close(before + after, advance(summing(), pipeline(tmp_path, "padded"))[:7])


def test_ranks_of_one_row_need_no_batch_dim_to_be_merged(tmp_path):
    (tmp_path / "text").write_text("".join(f"{n:0999}\n" for n in range(520)))
    options, checkpoints = {"batch_size": 2, "shards": 2, "unroll": 4}, []
    for rank in range(2):
        data = unspool.Pipeline(tmp_path, **options, rank=rank, world=2)
        carry, batch = Carry(torch.zeros(1, 1, 3)), next(data)
        carry.put(batch, carry.get(batch) + rank + 1)
        checkpoints.append({"data": data.state_dict(), "carry": carry.state_dict()})
    merged = merge_checkpoints(checkpoints)
    data, carry = unspool.Pipeline(tmp_path, **options), Carry(torch.zeros(1, 2, 3))
    data.load_state_dict(merged["data"])
    carry.load_state_dict(merged["carry"])
    assert carry.get(next(data)).tolist() == [[[1] * 3, [2] * 3]]


@pytest.mark.parametrize("kind", KINDS)
def test_rows_cannot_reach_the_wrong_rank(corpus, kind):
    ranks, _ = ranks_after(corpus, kind, 2, BUSY)
    merged = merge_checkpoints(ranks)
    for world, saved, message in [
        (2, ranks[1], "not that of rank 0"),
        (4, ranks[0], r"merge_checkpoints\(\) first"),
        (4, merge_checkpoints(ranks[::-1]), "not in order"),
    ]:
        with pytest.raises(unspool.MismatchError, match=message):
            ranks_after(corpus, kind, world, 1, merged | {"carry": saved["carry"]})

    data, carry = pipeline(corpus, kind, rank=1, world=2), summing()
    data.load_state_dict(merged["input"]["data"])
    carry.load_state_dict(merged["carry"])
    with pytest.raises(unspool.MismatchError, match=f"has {BATCH_SIZE} rows .* the data too"):
        carry.get(next(data))


def test_a_merge_refuses_what_is_not_one_moment_of_one_job(corpus):
    (first, second), _ = ranks_after(corpus, "padded", 2, 3)
    (_, later), _ = ranks_after(corpus, "padded", 2, 4)
    wider = second["carry"] | {"tensors": {"state": torch.zeros(4, 9)}}
    for checkpoints, message in [
        ([first], "rank 1 is missing"),
        ([first, later], "unequal steps"),
        ([first, second | {"carry": later["carry"]}], r"carries are at steps \[3, 4\]"),
        ([first, second | {"carry": None}], "the same things"),
        ([first, second | {"carry": wider}], "different states"),
    ]:
        with pytest.raises(unspool.MismatchError, match=message):
            merge_checkpoints(checkpoints)
    for checkpoints in ([], [first["carry"], second["carry"]]):
        with pytest.raises(unspool.ArgumentError, match="no Pipeline"):
            merge_checkpoints(checkpoints)


def test_without_a_process_group_lockstep_only_yields_the_batches(make):
    assert [batch.key for batch in lockstep(make())] == [batch.key for batch in make()]
    with pytest.raises(TypeError, match="takes a Pipeline"):
        lockstep([])
