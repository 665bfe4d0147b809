"""Records editor.json from TensorFlow 1.14: python record_editor.py editor.json"""

import sys

import tensorflow as tf
from recording import Recording
from tensorflow.contrib import graph_editor as ge
from tensorflow.contrib.graph_editor.tests.match import OpMatcher

record = Recording()
a, b, n = tf.constant(1.0, name="a"), tf.constant(2.0, name="b"), tf.no_op(name="n")
c = tf.add(a, b, name="c")
with tf.control_dependencies([n]):
    d = tf.multiply(c, b, name="d")


def verdict(name, matcher, tensor):
    record.put(f"fits/{name}", bool(matcher(tensor.op)))


def names(name, items):
    ops = [getattr(item, "op", item) for item in items]
    record.put(name, " ".join(op.name for op in ops))


verdict("part of a name", OpMatcher("r/b"), tf.constant(0.0, name="layer/bias"))
verdict("another name", OpMatcher("^d$"), c)
verdict("inputs", OpMatcher(True).input_ops("^a$", "^b$"), c)
verdict("any input", OpMatcher(True).input_ops(None, b.op), c)
verdict("inputs swapped", OpMatcher(True).input_ops("^b$", "^a$"), c)
verdict("too few inputs", OpMatcher(True).input_ops("^a$"), c)
nested = OpMatcher(True).input_ops(OpMatcher(True).input_ops("a", "b"), "b")
verdict("nested", nested.control_input_ops("n"), d)
verdict("no controls of c", OpMatcher(True).control_input_ops(), c)
verdict("no controls of d", OpMatcher(True).control_input_ops(), d)
verdict("readers", OpMatcher(True).output_ops(["c", "d"]), b)
verdict("readers swapped", OpMatcher(True).output_ops(["d", "c"]), b)
verdict("too few readers", OpMatcher(True).output_ops(["c"]), b)
verdict("no readers", OpMatcher(True).output_ops([]), d)

view = ge.sgv(c.op, d.op)
names("view/ops", view.ops)
names("view/inputs", view.inputs)
names("view/outputs", view.outputs)

info = ge.copy(view, dst_scope="k")[1]
new_c, new_d = info.transformed(c), info.transformed(d)
names("copy/ops", [new_c, new_d])
names("copy/inputs of c", new_c.op.inputs)
names("copy/inputs of d", new_d.op.inputs)
names("copy/controls of d", new_d.op.control_inputs)
record.run("copy/d", new_d, {"k/geph__a_0:0": 3, "k/geph__b_0:0": 4, "k/geph__b_0_1:0": 5})
names("copy/again", [ge.copy(view, dst_scope="k")[1].transformed(c)])
for i in range(1, 12):
    names(f"copy/c_{i}", [ge.copy(view)[1].transformed(c)])
names("copy/controls elsewhere", ge.copy(view, tf.Graph())[1].transformed(d).op.control_inputs)

record.run("replace/targets", ge.graph_replace([d, b], {a: tf.constant(10.0)}))
record.run("replace/original", d)
record.run("replace/by the target", ge.graph_replace(d, {a: d}))
record.run("replace/swap", ge.graph_replace(d, {a: b, b: a}))

record.write(sys.argv[1])
