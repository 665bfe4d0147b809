"""Records what TensorFlow 1.14 writes as Examples, and what it parses from them.

    python tests/graph/record_parsing.py

test_parsing.c asks for the same features, in the same order.
"""

import pathlib
import struct
import tempfile

import numpy as np
import tensorflow as tf
from recording import Recording

record = Recording()
Fixed, Var, Steps = tf.FixedLenFeature, tf.VarLenFeature, tf.FixedLenSequenceFeature


def ints(*values):
    return tf.train.Feature(int64_list=tf.train.Int64List(value=values))


def floats(*values):
    return tf.train.Feature(float_list=tf.train.FloatList(value=values))


def strings(*values):
    return tf.train.Feature(bytes_list=tf.train.BytesList(value=values))


UNSET = tf.train.Feature()


def example(**features):
    message = tf.train.Example(features=tf.train.Features(feature=features))
    return message.SerializeToString(deterministic=True)


def sequence(context, **lists):
    lists = {key: tf.train.FeatureList(feature=steps) for key, steps in lists.items()}
    message = tf.train.SequenceExample(
        context=tf.train.Features(feature=context),
        feature_lists=tf.train.FeatureLists(feature_list=lists),
    )
    return message.SerializeToString(deterministic=True)


def examples():
    features = {
        "age": Fixed([], tf.int64),
        "box": Fixed([2, 2], tf.float32, [[1, 2], [3, 4]]),
        "ids": Var(tf.int64),
        "name": Fixed([1], tf.string, ["none"]),
        "none": Var(tf.float32),
        "path": Steps([2], tf.float32, allow_missing=True, default_value=-1.0),
        "tags": Var(tf.string),
        "text": Steps([], tf.string, allow_missing=True),
    }
    records = [
        example(
            age=ints(-(2**63)),
            box=floats(0.5, -1e30, float("inf"), 0),
            ids=ints(1, 2**63 - 1),
            name=strings(b"a\0\xff"),
            path=floats(1, 2),
            tags=strings(b"", b"x", b"yz"),
            text=strings(b"to", b"be"),
        ),
        example(age=ints(7), box=UNSET, ids=ints(), other=strings(b"unasked"), tags=UNSET),
        example(age=ints(300), ids=ints(-3), path=floats(3, 4, 5, 6, 7, 8), text=strings(b"or")),
    ]
    batch = record.input("records", records, "string")
    record.run("batch", tf.parse_example(batch, features))
    record.run("no batch", tf.parse_example(batch[:0], features))
    for i in range(len(records)):
        record.run(f"single {i}", tf.parse_single_example(batch[i], features))
    parsed = tf.parse_example(batch, features)
    record.run("dense ids", tf.sparse.to_dense(parsed["ids"]))
    record.run("dense tags", tf.sparse.to_dense(parsed["tags"], "?"))

    refused = {
        "absent": {"name": Fixed([], tf.string)},
        "short": {"box": Fixed([5], tf.float32, [0] * 5)},
        "long": {"tags": Fixed([2], tf.string, ["", ""])},
        "empty": {"ids": Fixed([2], tf.int64, [0, 0])},
        "fixed dtype": {"age": Fixed([], tf.float32)},
        "sparse dtype": {"text": Var(tf.int64)},
        "part of a step": {"ids": Steps([2], tf.int64, allow_missing=True)},
    }
    for name, wrong in refused.items():
        record.failure(name, lambda wrong=wrong: tf.parse_example(batch, wrong))

    with tempfile.NamedTemporaryFile() as file:
        with tf.io.TFRecordWriter(file.name) as writer:
            for payload in [*records, b""]:
                writer.write(payload)
        record.put("file", np.frombuffer(file.read(), np.uint8))


def sequences():
    context = {"id": Fixed([], tf.string), "k": Fixed([2], tf.int64, [8, 9]), "w": Var(tf.float32)}
    lists = {
        "gone": Steps([3], tf.int64, allow_missing=True),
        "id": Steps([], tf.string),
        "lost": Var(tf.int64),
        "rag": Var(tf.string),
        "xy": Steps([2], tf.float32),
    }
    records = [
        sequence(
            {"id": strings(b"first"), "w": floats(1, 2)},
            id=[strings(b"p"), strings(b""), strings(b"q")],
            rag=[strings(b"a", b"b"), strings(), strings(b"c"), strings()],
            xy=[floats(1, 2), floats(3, 4), floats(5, 6)],
        ),
        sequence({"id": strings(b"second")}, id=[], rag=[UNSET, strings(b"z")], xy=[]),
    ]
    both = record.input("sequences", records, "string")
    for i in range(len(records)):
        record.run(f"sequence {i}", tf.parse_single_sequence_example(both[i], context, lists))

    refused = {
        "absent list": (0, {"gone": Steps([], tf.int64)}),
        "short step": (0, {"rag": Steps([2], tf.string)}),
        "step dtype": (0, {"xy": Var(tf.int64)}),
        "unset step": (1, {"rag": Steps([], tf.string)}),
    }
    for name, (i, wrong) in refused.items():
        record.failure(name, lambda i=i, w=wrong: tf.parse_single_sequence_example(both[i], {}, w))


def field(number, *parts):
    body = b"".join(parts)
    return bytes([number << 3 | 2, len(body)]) + body


def entry(key, *values):
    return field(1, field(1, key), *(field(2, value) for value in values))


def wire_forms():
    """Encodings that no usual writer makes. The parser of SequenceExamples is the one that follows
    protobuf's rules: that of Examples drops or refuses many of these."""

    def packed(*values):
        return field(3, field(1, bytes(values)))

    def context(*entries):
        return field(1, *entries)

    def steps(*features):
        return b"".join(field(1, feature) for feature in features)

    one, unknown = context(entry(b"a", packed(1))), b"\x78\x01"
    a_float = field(2, field(1, struct.pack("<f", 1)))
    sound = [
        b"",
        context(entry(b"a", field(3, b"\x08\x01\x08\x02"))),
        context(entry(b"a", field(3, field(1, b"\x01"), field(1, b"\x02"), b"\x08\x03"))),
        context(entry(b"a", packed(1) + packed(2), packed(3))),
        context(entry(b"f", field(2, field(1, bytes(4)), b"\x0d" + struct.pack("<f", 2)))),
        one + context(entry(b"b", packed(2))),
        context(entry(b"a", a_float)) + one,
        context(entry(b"a", packed(1)), entry(b"a", b"")),
        context(entry(b"a", packed(1)), entry(b"a\0b", packed(2)), entry(b"a\0", packed(3))),
        context(field(1, field(2, packed(1)), field(1, b"b"), field(1, b"a"))),
        context(entry(b"a"), field(1, field(2, packed(5)))),
        unknown + context(unknown, entry(b"a", unknown + field(3, unknown, b"\x08\x07"))),
        field(2, entry(b"a", steps(packed(1)))) + field(2, entry(b"a", steps(packed(2, 3)))),
        field(2, entry(b"a", steps(packed(1)), steps(b"", packed(2) + packed(3)))) + one,
    ]
    # TensorFlow quotes these in its errors, and crashes if they are not UTF-8.
    malformed = [
        one[:-1],
        one + b"\0\0",
        b"\x0a\xdf\xbf\xdf\xbf\x0f",
        context(entry(b"a", packed(1, 0xC2, 0x80))),
        context(entry(b"a", packed(*[0xC2, 0x80] * 5, 1))),
        context(entry(b"unasked", field(2, field(1, bytes(3))))),
    ]
    features = {"a": Var(tf.int64), "f": Var(tf.float32)}

    def parse(serialized):
        plain, lists = tf.parse_single_sequence_example(serialized, features, {"a": Var(tf.int64)})
        return [plain["a"].values, plain["f"].values, tf.sparse.to_dense(lists["a"])]

    forms = record.input("forms", sound, "string")
    for i in range(len(sound)):
        record.run(f"form {i}", parse(forms[i]))
    forms = record.input("malformed", malformed, "string")
    for i in range(len(malformed)):
        # Each of the two parsers lets some of them pass.
        both = [parse(forms[i]), tf.parse_single_example(forms[i], features)]
        record.failure(f"malformed {i}", lambda both=both: both)


examples()
sequences()
wire_forms()
record.write(pathlib.Path(__file__).with_name("parsing.json"))
