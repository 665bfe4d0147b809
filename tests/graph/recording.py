"""What the recorders of TensorFlow 1.14's values share. recorded.h reads what they write.

    record = Recording()
    x = record.input("x", [[1, 2], [3, 4]], "float32")
    record.run("diagonal", tf.matrix_diag(x))
    record.failure("diagonal of a scalar", lambda: tf.matrix_diag(1.0))
    record.write("ops.json")

TensorFlow 1.14 needs Python 3.7 or older, and so this file runs there.
"""

# ruff: noqa: UP038
import json
import math
import pathlib

import numpy as np
import tensorflow as tf

DTYPES = ["float32", "float64", "int8", "uint8", "int16", "int32", "int64", "bool"]


def number(x):
    """The shortest text that gives the float back. JSON has no NaN or infinity."""
    return float(str(x)) if math.isfinite(x) else str(x)


def entry(value):
    array = np.array(value, object) if isinstance(value, (bytes, str)) else np.asarray(value)
    dtype = array.dtype.name
    if array.dtype.kind in "OSU":
        texts = np.array(value, object).flat  # NumPy's own strings lose their last NULs
        dtype, data = "string", [tf.compat.as_bytes(text).hex() for text in texts]
    elif dtype not in DTYPES:
        raise TypeError(f"unspool has no {dtype}")
    else:
        data = [number(x) if array.dtype.kind == "f" else int(x) for x in array.flat]
    return {"dtype": dtype, "shape": list(array.shape), "data": data}


class Recording:
    """Named tensors and failures, from TensorFlow's default graph."""

    def __init__(self):
        assert tf.__version__.startswith("1.14."), tf.__version__
        config = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
        # Its rewrites are no part of what an op does, and they take most of the time.
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        self.session = tf.Session(config=config)
        self.entries = {}

    def _add(self, name, content):
        assert name not in self.entries, f"{name} is recorded twice"
        self.entries[name] = content

    def put(self, name, value):
        """Keeps an array, a number or bytes."""
        self._add(name, entry(value))

    def input(self, name, value, dtype=None):
        """Keeps a value, and returns it as a constant. `dtype` is a name, such as "string"."""
        constant = tf.constant(value, dtype and tf.as_dtype(dtype))
        self.run(name, constant)
        return constant

    def run(self, name, tensor, feeds=None):
        """Keeps a tensor's value. A list gives NAME/0, NAME/1..., a dict NAME/KEY, and a sparse
        tensor NAME/indices, NAME/values and NAME/shape. Sparse gradients are made dense."""
        leaves = dict(self._leaves(name, tensor))
        values = self.session.run(leaves, feeds)
        for leaf in leaves:
            self.put(leaf, values[leaf])

    def _leaves(self, name, tree):
        if isinstance(tree, tf.SparseTensor):
            tree = {"indices": tree.indices, "values": tree.values, "shape": tree.dense_shape}
        if isinstance(tree, (list, tuple)):
            tree = dict(enumerate(tree))
        if isinstance(tree, dict):
            for key, branch in tree.items():
                yield from self._leaves(f"{name}/{key}", branch)
        else:
            yield name, tf.convert_to_tensor(tree)

    def failure(self, name, build, feeds=None):
        """Keeps the kind of error that building `build()`, or running it, must raise."""
        try:
            self.session.run(build(), feeds)
        except (tf.errors.OpError, TypeError, ValueError) as error:
            self._add(name, {"error": type(error).__name__})
        else:
            raise AssertionError(f"{name} did not fail")

    def write(self, path):
        """One entry a line, so that a change shows in a diff."""
        lines = [
            json.dumps(name) + ":" + json.dumps(content, separators=(",", ":"), allow_nan=False)
            for name, content in self.entries.items()
        ]
        pathlib.Path(path).write_text("{\n" + ",\n".join(lines) + "\n}\n")
