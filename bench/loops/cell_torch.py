"""examples/custom_cell.c's model and loop in eager PyTorch: HIDDEN BATCH UNROLL STEPS."""

import sys
import time

import torch
from torch.nn import functional

CLASSES, EMBED, WARM_UP = 256, 64, 3


def main() -> None:
    hidden, rows, unroll, steps = map(int, sys.argv[1:])
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    gates = 4 * hidden
    shapes = [(gates, EMBED), (gates, hidden), (gates,), (CLASSES, hidden), (CLASSES,)]
    weights = [(torch.rand(shape) * 2 - 1) / hidden**0.5 for shape in shapes]
    weights = [each.requires_grad_() for each in (torch.rand(CLASSES, EMBED) * 2 - 1, *weights)]
    embedding, weight_ih, weight_hh, bias, decoder, decoder_bias = weights
    optimizer = torch.optim.SGD(weights, lr=1, fused=True)
    count = (torch.arange(unroll + 1)[:, None] + torch.arange(rows)) % 8
    tokens, targets, length = count[:-1], count[1:].flatten(), torch.full((rows, 1), unroll)

    h, c, start = torch.zeros(rows, hidden), torch.zeros(rows, hidden), 0.0
    for step in range(WARM_UP + steps):
        if step == WARM_UP:
            start = time.perf_counter()
        outputs = []
        for t, x in enumerate(functional.embedding(tokens, embedding).unbind()):
            sums = functional.linear(x, weight_ih, bias) + functional.linear(h, weight_hh)
            i, f, g, o = sums.chunk(4, 1)
            new_c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            outputs.append(o.sigmoid() * new_c.tanh())
            live = length > t
            h, c = torch.where(live, outputs[-1], h), torch.where(live, new_c, c)
        logits = functional.linear(torch.cat(outputs), decoder, decoder_bias)
        loss = functional.cross_entropy(logits, targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        h, c = h.detach(), c.detach()
    speed = steps * rows * unroll / (time.perf_counter() - start)
    print(f"loss {loss.item():.3f}, at {speed:.0f} tokens/s")


if __name__ == "__main__":
    main()
