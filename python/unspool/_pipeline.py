"""The Pipeline. Taking a batch is all in C; this file has what happens around that."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from unspool import _errors, _native, _options
from unspool._batch import Batch, assemble
from unspool._claim import Claim, loader_workers, spawning
from unspool._errors import StateError
from unspool._fields import Array, Layout, stored
from unspool._options import Path
from unspool._states import checkpoint_in
from unspool._tokenizer import Tokenizer

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_Self = TypeVar("_Self", bound="Pipeline")
_NO_LAUNCHER = (
    b'rank="auto" found no launcher\'s variables, so every rank of this process group gets the '
    b"same batches; give rank=dist.get_rank() and world=dist.get_world_size()"
)


class Progress(NamedTuple):
    """Totals for the job, counting what came before a resume."""

    steps: int
    sequences: int
    tokens: int
    skipped: int
    replaced: int
    epoch: int
    bytes_read: int
    bytes_total: int


class _Recipe(NamedTuple):
    """All that another process needs to open the same pipeline."""

    paths: tuple[bytes, ...]
    options: dict[str, Any]
    states: dict[str, Array]
    dtype: np.dtype[Any]
    tokenizer: object
    steps: int | None


def _token_dtype(dtype: object, floats: bool) -> np.dtype[Any]:
    allowed = ("float32",) if floats else ("int32", "int64")
    return _options.dtype_among(allowed[0] if dtype is None else dtype, allowed)


def _process_group_size() -> int:
    dist = sys.modules.get("torch.distributed")
    return (
        int(dist.get_world_size()) if dist and dist.is_available() and dist.is_initialized() else 1
    )


class Pipeline(_native.Pipeline):
    """An iterator over the batches of some files: a path, directory or glob, or a list of them.

    Like a file, it is read once: a second loop goes on where the first one stopped. `epochs` asks
    for more passes.

    steps: stop after this many batches in all, counting those before a resume
    dtype: int32 or int64, for tokens and targets [int32]
    tokenizer: a callable from a list of texts to a list of ids for each
    states: one row's initial value by name, for Batch.state() and Batch.save_state()
    """

    batch_size: int
    """The rows of all ranks together."""
    rows: int
    """The rows in this rank's batches."""
    unroll: int
    shards: int
    rank: int
    world: int

    def __init__(
        self,
        files: Path | Iterable[Path],
        *,
        steps: int | None = None,
        dtype: object = None,
        tokenizer: Any = None,
        states: Mapping[str, ArrayLike] | None = None,
        **options: Any,
    ) -> None:
        initial = {name: np.array(value) for name, value in (states or {}).items()}
        tokens = _token_dtype(dtype, options.get("tokens") == "floats")
        paths, limit = _options.path_list(files), _options.step_limit(steps)
        self._adopt(_Recipe(paths, options, initial, tokens, tokenizer, limit), None, Claim())
        self._open_here()
        if options.get("rank") == "auto" and self.world == 1 and _process_group_size() > 1:
            _errors.warn([_NO_LAUNCHER])

    def _adopt(self, recipe: _Recipe, origin: bytes | None, claim: Claim | None) -> None:
        self._recipe = recipe
        self._tokenizer = None if recipe.tokenizer is None else Tokenizer(recipe.tokenizer)
        self._origin = origin  # the checkpoint that the claim is to; None for the start
        self._claim = claim  # None once batches have been taken
        self._is_open = self._looped_again = False
        self._lock = threading.RLock()
        _pipelines.add(self)
        data = sys.modules.get("torch.utils.data")
        if data is not None:
            data.IterableDataset.register(Pipeline)

    def _layout(self) -> Layout:
        _, options, states, dtype, *_ = self._recipe
        names = ("tokens", "targets") if options.get("targets") else ("tokens",)
        return {
            "sequences": dict.fromkeys(names, dtype),
            "context": {},
            "states": {name: value.dtype for name, value in states.items()},
        }

    def _open_here(self) -> None:
        """Opens the files in this process. A copy does so when it is first used."""
        with self._lock:
            if self._is_open or self.closed:
                return
            paths, options, states, dtype, *_ = self._recipe
            initial = tuple((name, stored(name, value)) for name, value in states.items())
            settings = _options.settings(options)
            wide, custom = dtype == np.int64, self._tokenizer is not None
            self._open(paths, settings, initial, Batch, self._layout(), wide, custom)
            if self._origin is not None:
                self._restore(self._origin)
            self.batch_size, self.rows, self.unroll, *ranks = self._shape()
            self.shards, self.rank, self.world = ranks
            self._count_from(self._progress()[0])
            self._is_open = True

    def _count_from(self, step: int) -> None:
        limit = self._recipe.steps
        self._steps_left = -1 if limit is None else max(limit - step, 0)

    def _check_position(self, take: bool = False) -> None:
        """Raises unless this process knows where the stream stands."""
        with self._lock:
            if self._begun or self._looped_again or self.closed:
                return
            self._open_here()
            if self._claim is None or not (self._claim.take() if take else self._claim.is_free()):
                raise StateError(
                    "another process has taken batches from this pipeline, so going on here would "
                    "repeat them. Ask for all passes with epochs= and loop once, or say where to "
                    "go on with load_state_dict(). Under a DataLoader with a worker, save the "
                    "state of a StatefulDataLoader"
                )
            if take:
                self._claim = self._origin = None
                self._begun = True

    def _begin(self) -> None:
        if loader_workers() > 1:
            raise StateError(
                "several DataLoader workers would repeat or interleave the rows; use "
                "num_workers=0, since the pipeline has its own reader threads"
            )
        with self._lock:
            if not self._looped_again:
                self._check_position(take=True)
            elif loader_workers():
                raise StateError(
                    "a DataLoader's worker can loop over a pipeline only once, since the batches "
                    "that it fetched ahead are dropped; ask for all passes with epochs="
                )
            else:
                self._looped_again, self._begun = False, True
                more = b"epochs=" if self._steps_left else b"steps="
                _errors.warn(
                    [b"the pipeline has ended, so this loop is empty; %b gives more" % more]
                )

    def __iter__(self: _Self) -> _Self:
        # _begin() objects, not this: a loader may load a state in between, and its worker would
        # die of an exception here.
        with self._lock:
            if self._begun and (self._ended or loader_workers()):
                self._looped_again, self._begun = True, False
        return self

    @property
    def progress(self) -> Progress:
        self._check_position()
        return Progress(*self._progress())

    @property
    def step(self) -> int:
        """The batches handed out, counting those before a resume."""
        return self.progress.steps

    @property
    def vocabulary(self) -> list[str] | list[bytes] | None:
        """The text of each id, for chars and words; its bytes, for bpe."""
        self._open_here()
        return self._vocabulary()

    def idle_batch(self) -> Batch:
        """A batch of this rank's shape with every row idle. The pipeline does not change."""
        step = self.step
        _, options, states, dtype, *_ = self._recipe
        rows, shape = self.rows, (self.rows, self.unroll)
        sequences = {"tokens": np.zeros(shape, dtype)}
        if options.get("targets"):
            sequences["targets"] = np.full(shape, -100 if dtype.kind == "i" else 0, dtype)
        fields: dict[str, Any] = {
            "step": step,
            "key": [""] * rows,
            "length": np.zeros(rows, np.int32),
            "insertion_index": np.full(rows, -1, np.int64),
            "epoch": np.full(rows, -1, np.int32),
            **sequences,
        }
        if options.get("pack"):
            fields["position"] = np.full(shape, -1, np.int32)
        else:
            fields["next_key"] = [""] * rows
            for name in ("sequence", "sequence_count", "total_length"):
                fields[name] = np.zeros(rows, np.int32)
        initial = {name: np.repeat(value[None], rows, axis=0) for name, value in states.items()}
        return assemble(fields, {"sequences": sequences, "context": {}, "states": initial})

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch handed out: an int `step` and bytes `checkpoint`."""
        self._check_position()
        step, checkpoint = self._checkpoint()
        return {"step": step, "checkpoint": checkpoint}

    def save(self, path: Path) -> None:
        """Writes the checkpoint as the command's --state does, replacing the file atomically."""
        self._check_position()
        self._save(os.fsencode(path))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on from a state_dict(), at any time. After a failure the pipeline is as it was."""
        try:
            self._move(self._restore, checkpoint_in(state))
        except _errors.Error as error:
            if error.file == "data":  # the library's name for a checkpoint in memory
                error.file = None
            raise

    def load(self, path: Path) -> None:
        """Goes on from a file that save() or the command wrote."""
        self._move(self._load, os.fsencode(path))

    def _move(self, restore: Callable[[bytes], None], source: bytes) -> None:
        with self._lock:
            self._open_here()
            claim = Claim()
            # Holds other threads back, in _begin(), until the new position has its claim.
            begun, self._begun = self._begun, False
            try:
                restore(source)
                step, origin = self._checkpoint()
            except BaseException:
                self._begun = begun
                raise
            if self._claim is not None:
                self._claim.take()
            self._origin, self._claim = origin, claim
            self._count_from(step)
            self._ended = self._looped_again = False

    def close(self) -> None:
        """Stops the reader threads, and any thread that waits for a batch. Batches stay valid."""
        self._close()
        self._claim = None

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """A new process shares the claim, as after a fork. Any other copy stands alone."""
        with self._lock:
            shared = spawning()
            origin = self._origin if shared else self.state_dict()["checkpoint"]
            claim = self._claim if shared else None
            public = {name: x for name, x in vars(self).items() if not name.startswith("_")}
            return _copy, (type(self), self._recipe, origin, shared, claim), public

    def __repr__(self) -> str:
        paths, options, *_ = self._recipe
        more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
        given = "".join(f", {keyword}={value!r}" for keyword, value in options.items())
        return f"<unspool.Pipeline of {os.fsdecode(paths[0])!r}{more}{given}>"


_pipelines: weakref.WeakSet[Pipeline] = weakref.WeakSet()


def _copy(
    kind: type[Pipeline], recipe: _Recipe, origin: bytes | None, shared: bool, claim: Claim | None
) -> Pipeline:
    pipeline = kind.__new__(kind)
    pipeline._adopt(recipe, origin, claim if shared else Claim())
    return pipeline


def _after_fork() -> None:
    for pipeline in _pipelines:
        pipeline._lock = threading.RLock()
        pipeline._is_open = pipeline._begun = pipeline._ended = pipeline._looped_again = False


os.register_at_fork(after_in_child=_after_fork)
Pipeline.__doc__ = f"{(Pipeline.__doc__ or '').rstrip()}\n{_options.describe()}"
