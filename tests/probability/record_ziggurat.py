"""Writes ops/probability/ziggurat.c. Needs mpmath."""

from pathlib import Path

import mpmath as mp

LAYERS = 256
mp.mp.dps = 50


def height(x):
    return mp.exp(-x * x / 2)


def stack(tail):
    """The layers' widths if the tail starts there, and by how much they overshoot the peak."""
    area = tail * height(tail) + mp.sqrt(mp.pi / 2) * mp.erfc(tail / mp.sqrt(2))
    widths = [area / height(tail), tail]
    while True:
        top = height(widths[-1]) + area / widths[-1]
        if top >= 1 or len(widths) == LAYERS:
            return widths, top - 1 + LAYERS - len(widths)
        widths.append(mp.sqrt(-2 * mp.log(top)))


def table(name, numbers):
    items = [f"{float(x).hex()}," for x in numbers]
    body = "".join(f"    {' '.join(items[i : i + 4])}\n" for i in range(0, len(items), 4))
    return f"\nconst double usp_ziggurat_{name}[USP_ZIGGURAT_LAYERS + 1] = {{\n{body}}};\n"


def main():
    low, high = mp.mpf(3), mp.mpf(4)
    for _ in range(140):
        middle = (low + high) / 2
        low, high = (middle, high) if stack(middle)[1] > 0 else (low, middle)
    widths = [*stack(high)[0], 0]
    (Path(__file__).parents[2] / "ops/probability/ziggurat.c").write_text(
        "/* Written by tests/probability/record_ziggurat.py. */\n"
        '#include "ops/probability/variates.h"\n\n// clang-format off'
        + table("widths", widths)
        + table("heights", [0, *map(height, widths[1:])])
    )


if __name__ == "__main__":
    main()
