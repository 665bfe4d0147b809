"""Records control.json from TensorFlow 1.14: python record_control.py control.json"""

import sys

import numpy as np
import tensorflow as tf
from recording import Recording

record = Recording()
rng = np.random.RandomState(6)


def real(name, *shape):
    return record.input(name, rng.uniform(-1, 1, shape).round(3), "float64")


def array(size, **options):
    return tf.TensorArray(tf.float64, size, **options)


def with_gradients(name, y, *xs):
    record.run(name, [y, *tf.gradients(tf.reduce_sum(tf.square(y)), xs)])


x, w, h = real("x", 4, 2, 3), real("w", 3, 3), real("h", 2, 3)
m = real("m", 3, 2)

steps = array(4).unstack(x)


def step(t, state, outputs):
    state = tf.tanh(tf.matmul(state, w) + steps.read(t))
    return t + 1, state, outputs.write(t, state)


outputs = tf.while_loop(lambda t, *_: t < 4, step, [0, h, array(4)])[2]
with_gradients("rnn", outputs.stack(), x, w, h)


def inner(i, total):
    def body(j, v):
        return j + 1, tf.cond(tf.equal(j, 1), lambda: tf.matmul(v, w), lambda: tf.tanh(v) * h)

    return i + 1, total + tf.while_loop(lambda j, _: j < i, body, [0, total])[1]


with_gradients("nested", tf.while_loop(lambda i, _: i < 4, inner, [0, h])[1], w, h)
mapped = tf.map_fn(lambda rows: tf.map_fn(lambda r: r * tf.reduce_sum(w * r), rows), x)
with_gradients("map", mapped, x, w)

kept = array(3, clear_after_read=False).unstack(m)
with_gradients("reads", 2 * kept.read(0) + 3 * kept.read(0) + kept.read(2) * kept.read(2), m)
with_gradients("gather", kept.gather([2, 0, 2]), m)
with_gradients("scatter", array(3).scatter([2, 0, 1], m).stack(), m)
parts = array(3, infer_shape=False, clear_after_read=False).split(m, [2, 0, 1])
with_gradients("split", parts.read(2) * parts.read(0), m)
unequal = array(2, infer_shape=False).write(0, w).write(1, h)
with_gradients("concat", unequal.concat(), w, h)
record.run("grown", array(0, dynamic_size=True).write(4, m).size())
record.run("none", array(0, element_shape=[2]).stack())

record.failure("negative size", lambda: array(-1).size())
record.failure("write twice", lambda: array(2).write(1, m).write(1, m).flow)
record.failure("write past the end", lambda: array(2).write(2, m).flow)
record.failure("read past the end", lambda: array(3).unstack(m).read(3))
record.failure("read twice", lambda: array(3).unstack(m).gather([0, 0]))
record.failure("read unwritten", lambda: array(2, infer_shape=False).write(0, m).read(1))
record.failure("another shape", lambda: array(2).write(0, m).write(1, w).flow)
record.failure("stack unequal", unequal.stack)
record.failure("scatter twice", lambda: array(3).scatter([2, 0, 2], m).flow)
record.failure("scatter too few", lambda: array(3).scatter([2, 0], m).flow)
record.failure("unstack too many", lambda: array(2).unstack(m).flow)
record.failure("split too few rows", lambda: array(2, infer_shape=False).split(m, [1, 1]).flow)
record.failure("split too few slots", lambda: array(3, infer_shape=False).split(m, [2, 1]).flow)
record.failure("split unequal", lambda: array(2).split(m, [2, 1]).stack())
record.failure("concat scalars", lambda: array(1).write(0, m[0, 0]).concat())
record.write(sys.argv[1])
