"""Records what TensorFlow 1.14's LinearClassifier and FTRL do, for test_linear.c:

    PYTHONPATH=tests/graph python3.7 tests/learn/record_linear.py tests/learn/linear.json

Bucket ids differ from unspool's, so weights are recorded by the values that select them.
"""

import sys
import tempfile

import numpy as np
import tensorflow as tf
from recording import Recording

COLORS = ["red", "green", "blue", "grey"]
CODES = [0, 7, 42]
BUCKETS = 1000

layers = tf.contrib.layers
COLOR = layers.sparse_column_with_hash_bucket("color", BUCKETS)
CODE = layers.sparse_column_with_hash_bucket("code", BUCKETS, dtype=tf.int64)
CROSS = layers.crossed_column([COLOR, CODE], BUCKETS, hash_key=1)
SIZE = layers.real_valued_column("size", 2)

CASES = {
    "plain": {"n_classes": 2},
    "weighted": {"n_classes": 2, "weight_column_name": "weights", "gradient_clip_norm": 0.25},
    "three": {"n_classes": 3, "weight_column_name": "weights"},
    "penalties": {
        "n_classes": 3,
        "optimizer": lambda: tf.train.FtrlOptimizer(
            0.5, l1_regularization_strength=0.05, l2_regularization_strength=0.3
        ),
    },
    "sgd": {"n_classes": 2, "optimizer": lambda: tf.train.GradientDescentOptimizer(0.5)},
}


def make_batch(rng, rows):
    """A row has up to three colors, which may repeat, and a code that may be missing."""
    places = [(row, i) for row in range(rows) for i in range(rng.randint(4))]
    return {
        "indices": np.array(places, "int64"),
        "color": [COLORS[rng.randint(len(COLORS))] for _ in places],
        "code": rng.choice([*CODES, -1], (rows, 1)),
        "size": rng.uniform(-2, 2, (rows, 2)).round(2).astype("float32"),
        "weights": rng.choice([0, 0.5, 1, 2, 3], rows).astype("float32"),
        "labels2": rng.randint(2, size=rows).astype("int32"),
        "labels3": rng.randint(3, size=rows).astype("int32"),
    }


def input_of(batch, classes):
    def input_fn():
        features = {name: tf.constant(batch[name]) for name in ("code", "size", "weights")}
        # Left dense, a missing code would be missing from its own column but count in the cross.
        features["code"] = layers.dense_to_sparse(features["code"], eos_token=-1)
        features["color"] = tf.SparseTensor(
            batch["indices"], batch["color"], [len(batch["size"]), 3]
        )
        return features, tf.constant(batch[f"labels{classes}"][:, None])

    return input_fn


def buckets_of(column, features):
    with tf.Graph().as_default(), tf.Session() as session:
        tensors = {name: tf.constant([[x] for x in values]) for name, values in features.items()}
        if "code" in tensors:
            tensors["code"] = tf.cast(tensors["code"], tf.int64)
        ids = session.run(layers.transform_features(tensors, [column])[column]).values
    assert len(set(ids)) == len(ids), "two values share a bucket"
    return ids


def record_classifiers(record):
    rng = np.random.RandomState(6)
    batches = [make_batch(rng, rows) for rows in (8, 3, 16)]
    for number, batch in enumerate(batches):
        for name, value in batch.items():
            record.put(f"batch{number}/{name}", value)
    codes, colors = [code for code in CODES for _ in COLORS], COLORS * len(CODES)
    buckets = {
        "color": buckets_of(COLOR, {"color": COLORS}),
        "code": buckets_of(CODE, {"code": CODES}),
        "code_X_color": buckets_of(CROSS, {"code": codes, "color": colors}),
    }
    for case, options in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            model = tf.contrib.learn.LinearClassifier([COLOR, CODE, CROSS, SIZE], folder, **options)
            first, second, unseen = (input_of(batch, options["n_classes"]) for batch in batches)
            model.fit(input_fn=first, steps=3)
            model.fit(input_fn=second, steps=1)
            for name, ids in buckets.items():
                weights = model.get_variable_value(f"linear/{name}/weights")
                record.put(f"{case}/{name}", weights[ids])
            record.put(f"{case}/size", model.get_variable_value("linear/size/weight"))
            record.put(f"{case}/bias", model.get_variable_value("linear/bias_weight"))
            found = model.predict_proba(input_fn=unseen, as_iterable=False)
            record.put(f"{case}/probabilities", found)
            found = model.predict(input_fn=unseen, as_iterable=False)
            record.put(f"{case}/classes", found.astype("int32"))
            metrics = model.evaluate(input_fn=unseen, steps=1)
            record.put(f"{case}/metrics", len(metrics))
            for name, value in metrics.items():
                record.put(f"{case}/metrics/{name}", float(str(value)))


def record_ftrl(record):
    """Two steps on a table, with sparse gradients and with the same ones made dense."""
    rng = np.random.RandomState(7)
    start = record.input("ftrl/start", rng.uniform(-1, 1, (5, 2)).round(2), "float64")
    ids = record.input("ftrl/ids", [3, 0, 3, 1], "int32")
    for name, dense, power in (("sparse", False, -0.5), ("dense", True, -0.3)):
        table = tf.Variable(start)
        gradient = tf.gradients(tf.square(tf.gather(table, ids)), table)[0]
        gradient = tf.convert_to_tensor(gradient) if dense else gradient
        optimizer = tf.train.FtrlOptimizer(0.25, power, 0.5, 0.375, 0.125)
        step = optimizer.apply_gradients([(gradient, table)])
        record.session.run(tf.variables_initializer([table, *optimizer.variables()]))
        record.session.run(step)
        record.session.run(step)
        record.run(f"ftrl/{name}", table)


if __name__ == "__main__":
    recording = Recording()
    record_ftrl(recording)
    record_classifiers(recording)
    recording.write(sys.argv[1])
