"""Records what PyTorch computes for the fused layers, for test_nn.c.

    python tests/graph/record_torch.py > tests/graph/torch_values.json

Inputs are multiples of 1/16, which float32 holds exactly. Results are computed in float64.
"""

import json
from itertools import pairwise

import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

BATCH, STEPS, FEATURES, HIDDEN = 3, 4, 2, 3
WEIGHTS = ["weight_ih", "weight_hh", "bias_ih", "bias_hh"]


def draw(*shape, scale=1):
    return (torch.randint(-16, 17, shape).double() * scale / 16).requires_grad_()


def run_module(module, x, state):
    """Takes and gives the state as a list of [batch, hidden]."""
    state = [s[None] for s in state]
    y, last = module(x, tuple(state) if len(state) == 2 else state[0])
    return y, [s[0] for s in (last if len(state) == 2 else [last])]


def run_packed(module, x, state, reset, position):
    """Runs the module once for each sequence of each row."""
    rows, lasts = [], []
    for row, positions in enumerate(position):
        filled = sum(p >= 0 for p in positions)
        starts = [t for t in range(filled) if t == 0 or positions[t] == 0]
        last, pieces = [s[row : row + 1] for s in state], []
        for start, end in pairwise([*starts, filled]):
            if positions[start] == 0:
                last = [r[None] for r in reset]
            y, last = run_module(module, x[row : row + 1, start:end], last)
            pieces.append(y)
        rows.append(torch.cat([*pieces, torch.zeros(1, STEPS - filled, HIDDEN)], 1))
        lasts.append(last)
    return torch.cat(rows), [torch.cat(parts) for parts in zip(*lasts, strict=True)]


def case(op, inputs, outputs):
    """The gradients are those of the sum of each output times its factor."""
    factors = {name: draw(*value.shape) for name, value in outputs.items()}
    sum((outputs[name] * factors[name]).sum() for name in outputs).backward()
    gradients = {name: value.grad for name, value in inputs.items() if value.requires_grad}
    parts = {"inputs": inputs, "outputs": outputs, "factors": factors, "gradients": gradients}
    return {"op": op} | {
        part: {
            name: {
                "shape": list(value.shape),
                "data": [round(x, 13) for x in value.flatten().tolist()],
            }
            for name, value in values.items()
        }
        for part, values in parts.items()
    }


def layer(op, mode):
    kind, names = (torch.nn.LSTM, ["h", "c"]) if op == "lstm" else (torch.nn.GRU, ["h"])
    module = kind(FEATURES, HIDDEN, batch_first=True).double()
    inputs = {name: getattr(module, name + "_l0") for name in WEIGHTS}
    with torch.no_grad():
        for weight in inputs.values():
            weight.copy_(draw(*weight.shape))
    x = inputs["x"] = draw(BATCH, STEPS, FEATURES, scale=2)
    state = [torch.zeros(BATCH, HIDDEN).double() for _ in names]
    reset = [torch.zeros(HIDDEN).double() for _ in names]
    if mode != "bare":
        state = [draw(BATCH, HIDDEN) for _ in names]
        inputs |= dict(zip(names, state, strict=True))
    if mode == "reset":
        reset = [draw(HIDDEN) for _ in names]
        inputs |= {"reset_" + name: value for name, value in zip(names, reset, strict=True)}

    if mode == "bare":
        y, last = run_module(module, x, state)
    elif mode == "length":
        length = inputs["length"] = torch.tensor([2, 4, 1])
        packed = pack_padded_sequence(x, length, batch_first=True, enforce_sorted=False)
        y, last = run_module(module, packed, state)
        y, _ = pad_packed_sequence(y, batch_first=True)
    else:
        position = [[5, 6, 0, 1], [0, 0, 1, -1], [-1, -1, -1, -1]]
        inputs["position"] = torch.tensor(position)
        y, last = run_packed(module, x, state, reset, position)
    return case(op, inputs, {"y": y} | dict(zip(names, last, strict=True)))


def cross_entropy(scale):
    logits, targets = draw(2, 3, 11, scale=scale), torch.tensor([[0, -100, 10], [4, 7, -100]])
    loss = torch.nn.functional.cross_entropy
    outputs = {
        how: loss(logits.flatten(0, 1), targets.flatten(), reduction=how) for how in ["sum", "mean"]
    }
    return case("cross_entropy", {"logits": logits, "targets": targets}, outputs)


def main():
    torch.manual_seed(0)
    modes = ["bare", "length", "position", "reset"]
    cases = [layer(op, mode) for op in ["lstm", "gru"] for mode in modes]
    cases += [cross_entropy(4), cross_entropy(1000)]
    lines = ",\n".join(json.dumps(c, separators=(",", ":")) for c in cases)
    print(f'{{"torch":"{torch.__version__}","cases":[\n{lines}\n]}}')


if __name__ == "__main__":
    main()
