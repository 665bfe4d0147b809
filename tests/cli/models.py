"""Model files, and the network's formulas in plain Python with PyTorch's names and layout."""

import json
import math
import struct
from pathlib import Path

from harness import run

SMALL = ["--hidden", 8, "--embed", 4, "--batch-size", 4, "--unroll", 8]
CODES = {"F32": "f", "F64": "d", "I64": "q", "U8": "B"}


def train(*args, folder="m", **more):
    return run("train", "--model-dir", folder, *SMALL, *args, **more)


def evaluate(*args, folder="m", **more):
    return json.loads(run("eval", "--model-dir", folder, *args, **more).stdout)


def sample(*args, folder="m"):
    return run("sample", "--model-dir", folder, *args).stdout.decode()


def model_bytes(folder="m"):
    return Path(folder, "model.safetensors").read_bytes()


def load(path="m/model.safetensors"):
    """The metadata, and the tensors as lists."""
    data = Path(path).read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    metadata, tensors = header.pop("__metadata__"), {}
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        view = memoryview(data[start + begin : start + end])
        tensors[name] = view.cast(CODES[entry["dtype"]], entry["shape"]).tolist()
    return metadata, tensors


def edit_header(path, edit):
    data = Path(path).read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    edit(header)
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data[start:])


def affine(weight, bias, x):
    return [b + sum(map(float.__mul__, row, x)) for row, b in zip(weight, bias, strict=True)]


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def predict(weights, tokens):
    """The log of each class's probability after each token, from a zero state."""
    layers = sum(name.startswith("rnn.weight_hh") for name in weights)
    n = len(weights["decoder.weight"][0])
    states = [([0.0] * n, [0.0] * n) for _ in range(layers)]
    for token in tokens:
        x = weights["embedding.weight"][token]
        for layer, (h, c) in enumerate(states):
            a = affine(weights[f"rnn.weight_ih_l{layer}"], weights[f"rnn.bias_ih_l{layer}"], x)
            b = affine(weights[f"rnn.weight_hh_l{layer}"], weights[f"rnn.bias_hh_l{layer}"], h)
            for k in range(n):
                both = [p + q for p, q in zip(a[k::n], b[k::n], strict=True)]
                if len(both) == 4:
                    c[k] = sigmoid(both[1]) * c[k] + sigmoid(both[0]) * math.tanh(both[2])
                    h[k] = sigmoid(both[3]) * math.tanh(c[k])
                else:
                    new = math.tanh(a[2 * n + k] + sigmoid(both[0]) * b[2 * n + k])
                    h[k] = new + sigmoid(both[1]) * (h[k] - new)
            x = h
        logits = affine(weights["decoder.weight"], weights["decoder.bias"], x)
        total = math.log(sum(map(math.exp, logits)))
        yield [logit - total for logit in logits]


def loss_of(weights, records, end=10):
    """The summed loss, and the number of targets."""
    losses = [
        -logs[target]
        for record in records
        for logs, target in zip(predict(weights, [end, *record]), [*record, end], strict=True)
    ]
    return sum(losses), len(losses)
