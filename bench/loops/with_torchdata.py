"""StatefulDataLoader over a dataset that makes whole batches, which is how rows stay in place."""

from itertools import islice
from typing import Any

import torch
from torchdata.stateful_dataloader import StatefulDataLoader

from bench.loops.harness import Batches, main
from bench.loops.with_numpy import BLOCK, Blocks, RowKeeper, find_lines

RESUME_EVERY = 333  # batches, so that it falls inside blocks


class Rows(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """Its place is a block, the keeper before that block, and the batches taken since."""

    def __init__(self, blocks: Blocks) -> None:
        self.blocks, self.index, self.keeper, self.taken = blocks, 0, RowKeeper(), 0

    def __iter__(self) -> Batches:
        while self.index <= len(self.blocks):
            if self.index < len(self.blocks):
                following, batches = self.keeper.add(find_lines(self.blocks[self.index]))
            else:
                following, batches = RowKeeper(), self.keeper.rest()
            for batch in islice(batches, self.taken, None):
                self.taken += 1
                yield batch
            self.index, self.keeper, self.taken = self.index + 1, following, 0

    def state_dict(self) -> dict[str, Any]:
        return {"place": (self.index, self.keeper, self.taken)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.index, self.keeper, self.taken = state["place"]


def unchanged(batch: Any) -> Any:
    """The default would make tensors, which unspool's loop does not pay for either."""
    return batch


def loader(path: str) -> Any:
    """A worker would be far slower, since it sends each batch through a pipe."""
    return StatefulDataLoader(Rows(Blocks(path, BLOCK)), batch_size=None, collate_fn=unchanged)


def in_rows(path: str) -> Batches:
    return iter(loader(path))


def resumed(path: str) -> Batches:
    """For the check: goes on in a new loader every so often."""
    current = loader(path)
    while batches := list(islice(current, RESUME_EVERY)):
        yield from batches
        if len(batches) < RESUME_EVERY:
            return
        state, current = current.state_dict(), loader(path)
        current.load_state_dict(state)


if __name__ == "__main__":
    main(in_rows, resumed)
