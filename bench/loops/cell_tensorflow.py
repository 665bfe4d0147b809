"""examples/custom_cell.c's model and loop in TensorFlow 1.14, and so for Python 3.7:
HIDDEN BATCH UNROLL STEPS."""

import sys
import time
from typing import Any

import tensorflow as tf

CLASSES, EMBED, WARM_UP = 256, 64, 3


def main() -> None:
    hidden, rows, unroll, steps = map(int, sys.argv[1:])
    tf.set_random_seed(0)
    gates = 4 * hidden
    shapes = [(EMBED, gates), (hidden, gates), (gates,), (hidden, CLASSES), (CLASSES,)]
    weight_ih, weight_hh, bias, decoder, decoder_bias = (
        tf.Variable(tf.random.uniform(shape, -1, 1) / hidden**0.5) for shape in shapes
    )
    embedding = tf.Variable(tf.random.uniform((CLASSES, EMBED), -1, 1))
    states = [tf.Variable(tf.zeros((rows, hidden)), trainable=False) for _ in "hc"]
    count = (tf.range(unroll + 1)[:, None] + tf.range(rows)) % 8
    length = tf.placeholder(tf.int32, [rows])
    inputs = tf.TensorArray(tf.float32, unroll).unstack(tf.gather(embedding, count[:-1]))

    def cell(t: Any, h: Any, c: Any, outputs: Any) -> Any:
        sums = tf.nn.xw_plus_b(inputs.read(t), weight_ih, bias) + tf.matmul(h, weight_hh)
        i, f, g, o = tf.split(sums, 4, 1)
        new_c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
        new_h = tf.sigmoid(o) * tf.tanh(new_c)
        live = t < length
        return t + 1, tf.where(live, new_h, h), tf.where(live, new_c, c), outputs.write(t, new_h)

    first = [0, *map(tf.identity, states), tf.TensorArray(tf.float32, unroll)]
    _, h, c, outputs = tf.while_loop(lambda t, *_: t < unroll, cell, first)
    logits = tf.nn.xw_plus_b(tf.reshape(outputs.stack(), [-1, hidden]), decoder, decoder_bias)
    loss = tf.losses.sparse_softmax_cross_entropy(tf.reshape(count[1:], [-1]), logits)
    with tf.control_dependencies([tf.train.GradientDescentOptimizer(1).minimize(loss)]):
        train = [states[0].assign(h).op, states[1].assign(c).op]

    session, start = tf.Session(), 0.0
    session.run(tf.global_variables_initializer())
    for step in range(WARM_UP + steps):
        if step == WARM_UP:
            start = time.perf_counter()
        last, _ = session.run([loss, train], {length: [unroll] * rows})
    speed = steps * rows * unroll / (time.perf_counter() - start)
    print(f"loss {last:.3f}, at {speed:.0f} tokens/s")


if __name__ == "__main__":
    main()
