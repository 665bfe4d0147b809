"""tf.data cuts thousands of lines in each call of its ops."""

from typing import Any

import tensorflow as tf

from bench.loops.harness import Batches, main

ROWS, UNROLL = 32, 64


def cut(lines: Any) -> Any:
    """A stack of batches, the last of them padded."""
    size = tf.strings.length(lines)
    begin = tf.cumsum(size, exclusive=True)
    end = begin + tf.where(tf.strings.length(tf.strings.strip(lines)) > 0, size, 0)
    starts = tf.ragged.range(begin, end, UNROLL)
    padding = [[0, -tf.size(starts.values) % ROWS]]
    length = tf.minimum(tf.gather(end, starts.value_rowids()) - starts.values, UNROLL)
    start, length = tf.pad(starts.values, padding), tf.pad(length, padding)
    segments = tf.strings.substr(tf.strings.reduce_join(lines), start, length)
    tokens = tf.cast(tf.io.decode_raw(segments, tf.uint8, fixed_length=UNROLL), tf.int32)
    return tf.reshape(tokens, [-1, ROWS, UNROLL]), tf.reshape(length, [-1, ROWS])


def stacks(path: str) -> Any:
    # Tuning, and the thread that would hand over each batch, cost more than they gain.
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.inject_prefetch = False
    lines = tf.data.TextLineDataset(path, buffer_size=1 << 20).batch(4096)
    return lines.map(cut, num_parallel_calls=2).prefetch(2).with_options(options)


def by_batch(path: str) -> Batches:
    return iter(stacks(path).unbatch())


def by_stack(path: str) -> Batches:
    """Spares the iterator's cost for each batch, so its checkpoints fall only between stacks."""
    for tokens, length in stacks(path).as_numpy_iterator():
        yield from zip(tokens, length, strict=True)


if __name__ == "__main__":
    main(by_batch, by_stack)
