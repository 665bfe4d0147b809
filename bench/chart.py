"""Draws the speeds in a page's tables. Usage: python3 -m bench.chart PAGE > CHART.svg"""

import math
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import NamedTuple

LEFT, SPAN, TOP, PITCH = 440, 440, 64, 18
TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20)
INK, GREY, BLUE, ORANGE = "#222", "#ddd", "#1f6fb2", "#c2570c"


class Row(NamedTuple):
    label: str
    ratio: float
    floor: float | None
    aim: float | None


def rows_of(page: str) -> Iterator[Row]:
    """The speeds that have a floor or an aim, from tables as the bench prints them."""
    for line in page.splitlines():
        cells = [cell.strip() for cell in line.replace("`", "").split("|")[1:-1]]
        if len(cells) != 8:
            continue
        job, text, ours, peer, ratio, floor, aim, _ = cells
        if ours.endswith("/s") and ratio and (floor or aim):
            rival = "the faster peer" if ";" in peer else peer.split(", ")[0]
            corpus = "" if "made-up" in text else f" ({text.split(',')[0]})"
            yield Row(
                f"{job}{corpus} ÷ {rival}",
                float(ratio),
                float(floor.removeprefix("≥")) if floor else None,
                float(aim) if aim else None,
            )


def x_of(ratio: float) -> int:
    return LEFT + round(SPAN * math.log(ratio / TICKS[0]) / math.log(TICKS[-1] / TICKS[0]))


def text(x: int, y: int, words: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y + 4}" text-anchor="{anchor}">{escape(words)}</text>'


def dot(x: int, y: int) -> str:
    return f'<circle cx="{x}" cy="{y}" r="4" fill="{BLUE}"/>'


def bar(x: int, y: int) -> str:
    return f'<path d="M{x} {y - 6}v12" stroke="{INK}" stroke-width="2"/>'


def ring(x: int, y: int) -> str:
    return f'<circle cx="{x}" cy="{y}" r="6" fill="none" stroke="{ORANGE}" stroke-width="1.5"/>'


def shapes(rows: list[Row]) -> Iterator[str]:
    yield text(LEFT - 16, 18, "Speed as a multiple of the peer's, on a logarithmic scale", "end")
    for index, (mark, name) in enumerate(((dot, "measured"), (bar, "floor"), (ring, "aim"))):
        yield mark(LEFT + 100 * index, 18) + text(LEFT + 100 * index + 12, 18, name)
    for tick in TICKS:
        line = f"M{x_of(tick)} {TOP - 10}v{PITCH * len(rows)}"
        yield f'<path d="{line}" stroke="{"#888" if tick == 1 else GREY}"/>'
        yield text(x_of(tick), TOP - 20, f"{tick:g}", "middle")
    for index, row in enumerate(rows):
        y = TOP + PITCH * index
        yield text(LEFT - 16, y, row.label, "end")
        yield f'<path d="M{LEFT} {y}h{SPAN}" stroke="{GREY}" stroke-dasharray="1 3"/>'
        for mark, ratio in (bar, row.floor), (ring, row.aim), (dot, row.ratio):
            if ratio:
                yield mark(x_of(ratio), y)


def chart(page: str) -> str:
    rows = list(rows_of(page))
    size = f'width="{LEFT + SPAN + 20}" height="{TOP + PITCH * len(rows)}"'
    style = f'font-family="sans-serif" font-size="11" fill="{INK}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *shapes(rows), "</svg>\n"])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.stdout.buffer.write(chart(Path(sys.argv[1]).read_text("utf-8")).encode())
