"""Grain has no reader of lines, so its source is blocks of them, which NumPy cuts."""

from typing import Any

import grain

from bench.loops.harness import Batches, main
from bench.loops.with_numpy import Blocks, cut_in_order


class Unstack(grain.experimental.FlatMapTransform):  # type: ignore[misc]
    def flat_map(self, stack: Any) -> list[Any]:
        return list(zip(*stack, strict=True))


def in_order(path: str) -> Batches:
    stacks = grain.MapDataset.source(Blocks(path, 2 << 20)).map(cut_in_order)
    reading = grain.ReadOptions(num_threads=1, prefetch_buffer_size=2)
    return iter(grain.experimental.FlatMapIterDataset(stacks.to_iter_dataset(reading), Unstack()))


if __name__ == "__main__":
    main(in_order)
