"""The chart of the performance page is drawn from that page's tables."""

import subprocess
import sys
from xml.etree import ElementTree

from doc_pages import PAGES, ROOT


def drawn(page):
    return subprocess.check_output([sys.executable, "-m", "bench.chart", page], cwd=ROOT)


def test_the_chart_shows_the_pages_figures():
    assert drawn(PAGES["performance.md"]) == (ROOT / "docs/performance.svg").read_bytes()


def test_a_speed_is_placed_by_its_ratio(tmp_path):
    (tmp_path / "page").write_text(
        "| a <b> | text, 1 MB | 4 MB/s | `peer`, 2 MB/s | 2.000 | ≥ 0.5 | 10 | pass |\n"
        "| memory | text, 1 MB | 4 MB | peer, 2 MB | 2.000 | ≤ 3 | | pass |\n"
    )
    chart = ElementTree.fromstring(drawn(tmp_path / "page"))
    places = {label.text: label.get("x") for label in chart.findall("{*}text")}
    assert [label for label in places if "÷" in label] == ["a <b> (text) ÷ peer"]
    *_, aim, measured = chart.findall("{*}circle")
    assert (aim.get("cx"), measured.get("cx")) == (places["10"], places["2"])
    assert chart.findall("{*}path")[-1].get("d").startswith(f"M{places['0.5']} ")
