"""Hugging Face streaming reads the lines. They stay in Arrow's buffers, and NumPy cuts those."""

import datasets
import numpy as np

from bench.loops.harness import Batches, main
from bench.loops.with_numpy import RowKeeper, without_blanks


def in_rows(path: str) -> Batches:
    stream = datasets.load_dataset("text", data_files=path, split="train", streaming=True)
    keeper = RowKeeper()
    for table in stream.with_format("arrow").iter(8192):
        column = table["text"].combine_chunks()
        _, offsets, data = column.buffers()
        edges = np.frombuffer(offsets, np.int32)[column.offset :][: len(column) + 1]
        text, edges = data[edges[0] : edges[-1]].to_pybytes(), edges.astype(np.intp) - edges[0]
        keeper, batches = keeper.add(without_blanks(text, edges[:-1], edges[1:]))
        yield from batches
    yield from keeper.rest()


if __name__ == "__main__":
    main(in_rows)
