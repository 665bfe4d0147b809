"""Writes tensorflow/: TFRecord files from TensorFlow's writer, and in expected.json what its
readers yield from those and from a file of fixed-length records. Only this needs TensorFlow."""

import json
import os
import random
from pathlib import Path
from typing import Any

import tensorflow as tf

v1 = tf.compat.v1
# record_bytes, header_bytes, footer_bytes and hop_bytes; none leaves a partial record.
LAYOUTS = [(4, 0, 0, 0), (5, 3, 2, 0), (6, 1, 0, 3), (3, 2, 4, 7), (40, 0, 0, 1)]


def read_all(reader: Any, name: str) -> list[tuple[str, str]]:
    names = v1.FIFOQueue(1, tf.string, shapes=())
    read = reader.read(names)
    records = []
    with v1.Session() as session:
        session.run(names.enqueue(name))
        session.run(names.close())
        try:
            while True:
                key, value = session.run(read)
                records.append((key.decode(), value.hex()))
        except tf.errors.OutOfRangeError:
            return records


def main() -> None:
    v1.disable_eager_execution()
    os.chdir(Path(__file__).with_name("tensorflow"))
    feature = tf.train.Feature(int64_list=tf.train.Int64List(value=[1, 2, 300]))
    example = tf.train.Example(features=tf.train.Features(feature={"ids": feature}))
    payloads = [b"abc", b"", example.SerializeToString(), b"\r\n\0", random.Random(1).randbytes(70)]

    cases = []
    for codec in ("", "GZIP", "ZLIB"):
        options = tf.io.TFRecordOptions(codec)
        for stem, records in (("five", payloads), ("none", [])):
            name = f"{stem}.{codec.lower() or 'plain'}.tfrecord"
            with tf.io.TFRecordWriter(name, options) as writer:
                for record in records:
                    writer.write(record)
            got = read_all(v1.TFRecordReader(options=options), name)
            cases.append({"reader": "TFRecordReader", "file": name, "options": {}, "records": got})

    name = "forty.bin"
    Path(name).write_bytes(bytes(range(40)))
    for layout in LAYOUTS:
        keywords = ("record_bytes", "header_bytes", "footer_bytes", "hop_bytes")
        sizes = dict(zip(keywords, layout, strict=True))
        got = read_all(v1.FixedLengthRecordReader(**sizes), name)
        cases.append(
            {"reader": "FixedLengthRecordReader", "file": name, "options": sizes, "records": got}
        )
    for name in ("five.gzip.tfrecord", "none.plain.tfrecord"):
        got = read_all(v1.WholeFileReader(), name)
        cases.append({"reader": "WholeFileReader", "file": name, "options": {}, "records": got})

    lines = ",\n".join(map(json.dumps, cases))
    Path("expected.json").write_text(f'{{"version": "{tf.__version__}", "cases": [\n{lines}\n]}}\n')


if __name__ == "__main__":
    main()
