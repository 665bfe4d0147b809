"""Records what TensorFlow 1.14's ordinary ops give, for test_recorded_ops.c.

python record_ops.py
"""

import pathlib

import numpy as np
import tensorflow as tf
from recording import Recording

record = Recording()
run, fails = record.run, record.failure
INF, NAN = np.inf, np.nan

cube = record.input("cube", np.random.RandomState(0).randint(-12, 13, (2, 3, 4)) / 4, "float64")
grid = record.input("grid", [[1, -2, 3], [4, 0, -6]], "int32")
edges = record.input("edges", [-INF, -2.5, -1, -0.5, 0, 0.5, 1.5, 3, INF, NAN], "float32")
words = record.input("words", [[b"a", b"", b"b\0c"], [b"d", b"ef", b"\xff"]], "string")
flags = record.input("flags", [[True, False, True], [True, False, False]], "bool")
none = record.input("none", np.zeros((2, 0)), "float32")


def with_gradient(name, y, x):
    run(name, y)
    run(name + "/dx", tf.gradients(y * y + y, x)[0])


def element_wise():
    for name in "abs reciprocal log1p expm1 softplus is_nan is_inf is_finite".split():
        run(name, getattr(tf.math, name)(edges))
    for name in ["floor", "ceil", "round"]:  # its floor of -inf is -2^31
        run(name, getattr(tf.math, name)(edges[1:8]))
    for name in ["abs", "sign", "sin", "cos", "softplus", "expm1"]:
        with_gradient(name + " of cube", getattr(tf.math, name)(cube), cube)
    run("rsqrt", tf.rsqrt(cube))
    run("abs of grid", tf.abs(grid))
    run("sign of grid", tf.sign(grid))

    base = record.input("base", [[0], [0.5], [2], [-3]], "float64")
    exponent = record.input("exponent", [1, 2, 3], "float64")
    with_gradient("pow", tf.pow(base, exponent), base)
    with_gradient("pow by exponent", tf.pow(base, exponent), exponent)
    divisors = record.input("divisors", [[[4]], [[-4]]], "int32")
    run("mod", tf.floormod(grid, divisors))
    run("floor_div", tf.floor_div(grid, divisors))
    fails("mod by 0", lambda: tf.floormod(grid, grid))
    reals = record.input("reals", [0.75, -0.75, 2, -2], "float64")
    with_gradient("mod of cube", tf.floormod(cube, reals), reals)
    run("floor_div of cube", tf.floor_div(cube, reals))
    with_gradient("clip", tf.clip_by_value(reals, -0.75, 1), reals)
    run("crossed clip", tf.clip_by_value(grid, 2, 1))
    with_gradient("add_n", tf.add_n([cube, tf.abs(cube), cube]), cube)

    run("logical_not", tf.logical_not(flags))
    for name in ["logical_and", "logical_or", "logical_xor"]:
        run(name, getattr(tf, name)(flags, flags[1]))


def reductions():
    for axis in [0, 1, -1, None]:
        for name in ["reduce_max", "reduce_min", "reduce_prod", "reduce_logsumexp"]:
            with_gradient(f"{name} {axis}", getattr(tf, name)(cube, axis), cube)
    for name in ["softmax", "log_softmax"]:
        with_gradient(name, getattr(tf.nn, name)(cube, 1), cube)
    with_gradient("cumsum", tf.cumsum(cube, 1), cube)
    for name in ["reduce_max", "reduce_min", "reduce_prod", "argmax", "argmin", "cumsum"]:
        run(name + " of grid", getattr(tf, name)(grid, 1))
    for name in ["reduce_max", "reduce_min", "reduce_prod", "reduce_logsumexp"]:
        run(name + " of none", getattr(tf, name)(none, 1))
    run("argmax", tf.argmax(cube, 1))
    run("argmin", tf.argmin(cube, 0))
    fails("argmax of none", lambda: tf.argmax(none, 1))
    run("reduce_all", tf.reduce_all(flags, 0))
    run("reduce_any", tf.reduce_any(flags, 0))
    ties = record.input("ties", [[2, 2, 1], [0, 3, 0], [0, 5, 4]], "float32")
    with_gradient("tied reduce_max", tf.reduce_max(ties, 1), ties)
    with_gradient("reduce_prod with zeros", tf.reduce_prod(ties, 1), ties)
    far = record.input("far", [[1e4, 9999], [-1e4, -INF], [-INF, -INF], [INF, 1]], "float64")
    run("far reduce_logsumexp", tf.reduce_logsumexp(far, 1))


def arrays():
    run("expand_dims", tf.expand_dims(words, -2))
    run("squeeze", tf.squeeze(words[:1], 0))
    run("stack", tf.stack([words, tf.reverse(words, [0])], -1))
    run("unstack", tf.unstack(cube, axis=1))
    run("tile", tf.tile(words, [1, 2]))
    run("tile of nothing", tf.tile(cube, [1, 0, 1]))
    run("pad", tf.pad(cube, [[0, 0], [1, 2], [0, 0]]))
    run("pad of words", tf.pad(words, [[0, 0], [0, 1]]))
    run("slice", tf.slice(cube, [0, 1, 0], [-1, 2, -1]))
    run("reverse", tf.reverse(cube, [1]))
    lengths = record.input("lengths", [3, 2], "int32")
    run("reverse_sequence", tf.reverse_sequence(cube, lengths, 1, 0))
    columns = record.input("columns", [0, 1, 2, 3], "int64")
    run("time-major reverse_sequence", tf.reverse_sequence(cube, columns, 1, 2))
    fails("long reverse_sequence", lambda: tf.reverse_sequence(grid, lengths + 1, 1, 0))
    run("one_hot", tf.one_hot(grid, 4))
    run("sequence_mask", tf.sequence_mask(grid, 3))

    run("shape", tf.shape(cube))
    run("size", tf.size(cube))
    run("ones_like", tf.ones_like(flags))
    run("fill", tf.fill(lengths, b"x"))
    run("zeros", tf.zeros(lengths, tf.int16))
    run("broadcast_to", tf.broadcast_to(tf.expand_dims(grid, 1), [2, 2, 2, 3]))
    fails("broadcast_to fewer", lambda: tf.broadcast_to(grid, lengths))
    run("reshape", tf.reshape(grid, lengths))
    run("range", tf.range(7, -2, -3))
    run("real range", tf.range(0.0, 0.3, 0.1))
    fails("backward range", lambda: tf.range(3, 1, 1))
    fails("still range", lambda: tf.range(1, 3, 0))


def matrices_and_images():
    run("matrix_diag", tf.matrix_diag(grid))
    run("matrix_diag of none", tf.matrix_diag(none))
    fails("matrix_diag of a scalar", lambda: tf.matrix_diag(1.0))
    with_gradient("matrix_diag of a plane", tf.matrix_diag(cube[0]), cube)
    products = tf.matmul(cube, cube, transpose_b=True)
    with_gradient("batch_matmul", products, cube)
    run("matrix_diag_part", tf.matrix_diag_part(products))

    image = record.input("image", np.arange(70).reshape(5, 7, 2), "float32")
    with_gradient("central_crop", tf.image.central_crop(image, 0.5), image)
    run("central_crop of a batch", tf.image.central_crop(tf.stack([image, -image]), 0.2))
    fails("central_crop of 0", lambda: tf.image.central_crop(image, 0))
    fails("central_crop of 1.5", lambda: tf.image.central_crop(image, 1.5))
    crops = [tf.image.central_crop(tf.zeros([100, 37, 1]), n / 100) for n in range(1, 101)]
    record.put("central_crop sizes", np.array([crop.shape.as_list()[:2] for crop in crops]))


def segments():
    ids = record.input("ids", [[2, 0, -1], [2, -7, 0]], "int64")
    with_gradient("unsorted_segment_sum", tf.unsorted_segment_sum(cube, ids, 4), cube)
    run("unsorted_segment_sum of grid", tf.unsorted_segment_sum(grid, ids, 3))
    run("unsorted_segment_sum by one id", tf.unsorted_segment_sum(grid, 1, 2))
    large = record.input("large", [2**31 - 1, 2], "int32")
    run("wrapped unsorted_segment_sum", tf.unsorted_segment_sum(large, [0, 0], 1))
    fails("too few segments", lambda: tf.unsorted_segment_sum(grid, ids, 2))
    fails("ids of another shape", lambda: tf.unsorted_segment_sum(grid, ids[0], 3))


def strings():
    texts = [b"", b"a", b"\xfb\xff", b"abc", b"\0\0\0\0", bytes(range(200, 256))]
    plain = record.input("plain", texts, "string")
    run("encode_base64", tf.encode_base64(plain))
    run("padded encode_base64", tf.encode_base64(plain, pad=True))
    digits = record.input("digits", ["YQ", "YQ==", "YR", "YR==", "-_9", "-_9=", ""], "string")
    run("decode_base64", tf.decode_base64(digits))
    bad = ["Y", "YQ=", "+/8=", "YQ==YQ==", "YQ Q", "YQ==\n", "====", "Y===", "YQ=Q", "YQ\0Q", "é"]
    record.put("bad digits", bad)
    for i, text in enumerate(bad):
        fails(f"bad digits {i}", lambda text=text: tf.decode_base64(text))

    raw = record.input("raw", [bytes(range(1, 17)), bytes(range(200, 216))], "string")
    for dtype in ["float32", "float64", "int8", "uint8", "int16", "int32", "int64"]:
        run("little " + dtype, tf.decode_raw(raw, tf.as_dtype(dtype)))
        run("big " + dtype, tf.decode_raw(raw, tf.as_dtype(dtype), little_endian=False))
    run("decode_raw of empty strings", tf.decode_raw([b"", b""], tf.int16))
    fails("ragged decode_raw", lambda: tf.decode_raw(plain, tf.uint8))
    fails("odd decode_raw", lambda: tf.decode_raw(plain[3], tf.int16))


def holds(check, *numbers):
    """TensorFlow may decide on constants while building."""
    feeds = {tf.placeholder(tf.float32): number for number in numbers}
    try:
        record.session.run(check(*feeds), feeds)
    except tf.errors.InvalidArgumentError:
        return False
    return True


def assertions():
    probes = [-1, -0.0, 0, 1, NAN]
    record.put("probes", np.array(probes, np.float32))
    for name in ["negative", "non_positive", "positive", "non_negative"]:
        record.put("assert_" + name, [holds(getattr(tf, "assert_" + name), x) for x in probes])
    for name in ["equal", "none_equal", "less", "less_equal", "greater", "greater_equal"]:
        record.put("assert_" + name, [holds(getattr(tf, "assert_" + name), x, 0) for x in probes])
    fails("assert_type", lambda: tf.assert_type(grid, tf.float32))


if __name__ == "__main__":
    element_wise()
    reductions()
    arrays()
    matrices_and_images()
    segments()
    strings()
    assertions()
    record.write(pathlib.Path(__file__).with_name("ops.json"))
