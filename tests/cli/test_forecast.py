"""examples/forecast. Only the first test trains in full."""

import os
import re
import resource
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from harness import PATIENCE, PROGRAM, write

FORECAST = Path(PROGRAM).parent / "examples/forecast"
QUICK = ["--steps", "2", "--horizon", "4"]


def forecast(*args, status=0, **more):
    if "stdin" not in more:
        more.setdefault("input", b"")
    done = subprocess.run(
        [FORECAST, *args], capture_output=True, timeout=PATIENCE, check=False, **more
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, done.stderr
    return done


def table(done):
    """The step, 5%, median and 95% of each row."""
    rows = re.findall(r"^ +(\d+) +(\S+) +(\S+) +(\S+)(?: +\S+)?$", done.stdout, re.MULTILINE)
    assert rows
    return np.array(rows, float)


def scores(done):
    return [float(re.search(rf"([\d.]+){end}", done.stdout)[1]) for end in (" times", "%\n")]


def chart(path="forecast.svg"):
    return {part.get("id"): part for part in ElementTree.parse(path).iter()}


def drawn(parts, name):
    """The steps and values of a shape's points, as the axes' labels give them."""
    points = np.array([point.split(",") for point in parts[name].get("points").split()], float)
    for axis, places in zip("xy", points.T, strict=True):
        labels = parts[f"{axis}-axis"].findall("{*}text")
        at, value = np.array([(label.get(axis), label.text) for label in labels], float).T
        yield value[0] + (places - at[0]) * (value[-1] - value[0]) / (at[-1] - at[0])


def wave(length=80, seed=1):
    """Multiples of 1/16, which a float32 holds exactly."""
    noise = np.random.default_rng(seed).normal(size=length)
    return np.round(16 * (10 * np.sin(np.arange(length)) + noise)) / 16


def text(*series, between=" "):
    return "".join(between.join(map(repr, map(float, each))) + "\n" for each in series)


@pytest.mark.long
def test_it_passes_its_own_check_and_draws_a_fan():
    done = forecast()
    error, covered = scores(done)
    assert error < 0.8
    assert 87 <= covered <= 93
    parts = chart()
    edges = [list(drawn(parts, f"band-{percent}"))[1] for percent in (90, 70, 50)]
    median = list(drawn(parts, "median"))[1]
    rising = [edge[:25] for edge in edges] + [median] + [edge[:24:-1] for edge in edges[::-1]]
    assert (np.diff(rising, axis=0)[:, 1:] > 0).all()
    labels = [label.text for label in parts["legend"].findall("{*}text")]
    assert labels == ["history", "actual", "median", "50% band", "70% band", "90% band"]


def test_the_check_fails_if_the_last_value_is_as_good():
    steps = write("f", text(np.repeat([1, 5, 2, 7], 20)))
    done = forecast(steps, *QUICK, "--check", status=1)
    assert "does not beat repeating the last value" in done.stderr


def test_the_check_fails_if_the_intervals_are_too_wide():
    done = forecast(write("f", text(range(80))), "--steps", "10", "--check", status=1)
    assert scores(done)[0] < 1
    assert "do not cover 85 to 95%" in done.stderr


def test_without_a_file_the_check_is_on():
    forecast("--steps", "0", "--horizon", "1", status=1)


def test_the_chart_shows_the_series_and_the_table():
    values = wave()
    rows = table(forecast(write("f", text(wave(90, 2), [], values)), "--line", "3", *QUICK))
    parts = chart()
    assert parts["title"].text == "f:3, forecast from step 76"
    for name, steps, expected in [
        ("history", range(1, 77), values[:76]),
        ("actual", range(76, 81), values[75:]),
        ("median", range(76, 81), [values[75], *rows[:, 2]]),
    ]:
        np.testing.assert_allclose(list(drawn(parts, name)), [steps, expected], atol=0.05)
    band = list(drawn(parts, "band-90"))[1]
    np.testing.assert_allclose([band[1:5], band[8:4:-1]], rows[:, [1, 3]].T, atol=0.05)


def test_held_out_values_do_not_reach_the_forecast():
    values = wave(200)
    job = ["f", "--steps", "10", "--horizon", "40"]
    write("f", text(values))
    first = forecast(*job)
    assert "kept 10 more steps" in first.stdout
    write("f", text([*values[:160], *(1000 * values[160:] + 5000)]))
    np.testing.assert_array_equal(table(forecast(*job)), table(first))


@pytest.mark.parametrize(("scale", "offset"), [(1e9, 0), (1e-9, 0), (1, 1e9), (1e-60, -1e-51)])
def test_scale_and_offset_change_nothing_else(scale, offset):
    plain = forecast(write("f", text(wave())), *QUICK)
    moved = forecast(write("f", text(wave() * scale + offset)), *QUICK)
    back = (table(moved)[:, 1:] - offset) / scale
    np.testing.assert_allclose(back, table(plain)[:, 1:], atol=0.1)
    shown = list(drawn(chart(), "history"))[1]
    np.testing.assert_allclose((shown - offset) / scale, wave()[:76], atol=0.05)


@pytest.mark.parametrize(
    "start", [[0, 5e-324, 3e38, 0], [1e30, 0], [0.3, 0.1 + 0.2], [*wave(20), 1e12]]
)
def test_a_wild_start_is_forgotten(start):
    plain = table(forecast(write("f", text(wave(300))), *QUICK, "--steps", "0"))
    wild = table(forecast(write("f", text([*start, *wave(300)])), *QUICK, "--steps", "0"))
    np.testing.assert_allclose(wild[0, 1:], plain[0, 1:], atol=0.1)


def test_other_forms_of_a_file_give_the_same():
    values = wave() + 1e9
    expected = table(forecast(write("f", text(values)), *QUICK))
    column = text(values, between="\r\n")
    write("f", "\ufeffprice\r\n" + column.replace("\r\n", "\r\nNaN\r\n", 1), "gzip")
    done = forecast("f", "--skip-header", "1", "--on-error", "skip", *QUICK)
    np.testing.assert_array_equal(table(done), expected)
    assert "bad records left out: 1" in done.stderr


def test_a_hole_in_a_column_is_warned_of():
    assert (
        "no value, which shifts a season: 2\n"
        in forecast(write("f", "\n1\n\n2\n\n4\n3\n\n"), *QUICK).stderr
    )


def test_a_table_is_warned_of():
    assert (
        "cut out one of its columns: 4\n" in forecast(write("f", "1\t2\t4\t3\n" * 5), *QUICK).stderr
    )


@pytest.mark.parametrize(
    ("content", "flags", "count"),
    [
        ("1\n2\n4\n3\n\n", [], 1),
        ("1,2,4,3\n", ["--delimiter", ","], 1),
        ("1\n2\n4\n3\n\n" * 5, ["--split", "paragraph"], 5),
    ],
)
def test_a_clear_layout_gets_no_warning(content, flags, count):
    done = forecast(write("f", content), *flags, *QUICK)
    assert done.stdout.startswith(f"{count} series to forecast, of {4 * count} values")
    assert not done.stderr


def test_files_are_not_run_together():
    write("a", "1\n2\n4\n3\n")
    write("b", "5\n6\n8\n7\n")
    assert "it is a folder" in forecast(".", *QUICK, status=1).stderr
    assert "[ab]: No such file" in forecast("[ab]", *QUICK, status=1).stderr


def test_the_chart_does_not_replace_standard_input():
    with open(write("f", "1 2 4 3\n"), "rb") as source:
        assert "would replace it" in forecast("-", "-o", "f", stdin=source, status=2).stderr
    assert Path("f").read_text() == "1 2 4 3\n"


def test_half_a_chart_is_removed():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    # Python ignores SIGXFSZ, and so the child gets an error from write().
    done = forecast(
        write("f", "1 2 4 3\n"), *QUICK, status=1, preexec_fn=limit, restore_signals=False
    )
    assert "forecast.svg: File too large" in done.stderr
    assert not Path("forecast.svg").exists()


def test_long_labels_have_room():
    forecast(write("f", text(wave() * 1e-30 - 1e-21)), *QUICK)
    for label in chart()["y-axis"].findall("{*}text"):
        assert float(label.get("x")) - 7.7 * len(label.text) > 24


def test_a_pipe_that_loses_digits_is_warned_of():
    assert "7 digits" in forecast("-", *QUICK, input=text(wave() + 1e9).encode()).stderr


@pytest.mark.parametrize("value", [0, -3.25e20])
def test_a_constant_stays(value):
    done = forecast(write("f", text([value] * 30)), "--future", *QUICK)
    assert table(done).tolist() == [[step, value, value, value] for step in range(31, 35)]
    assert "nothing to score" in done.stdout
    assert "actual" not in chart()
    np.testing.assert_allclose(list(drawn(chart(), "median"))[1], value, rtol=1e-3, atol=1e-3)


def test_very_short_and_very_long_series():
    done = forecast(write("f", text([1, 2], [3, 1, 4, 2], wave(5000))), "--line", "2", *QUICK)
    assert "too short: 1" in done.stderr
    assert "one step ahead: 1001\n" in done.stdout
    assert table(done)[:, 0].tolist() == [4, 5, 6, 7]


def test_a_name_stays_text():
    name = os.fsdecode(b"<a>&\xff\x1b[2J\xef\xbf\xbf\xc3\xa9")
    done = forecast(write(name, text([1], wave())), "-o", name + ".svg", *QUICK)
    assert chart(name + ".svg")["title"].text.startswith(r"<a>&\xff\x1b[2J\uffffé,")
    assert r"<a>&\xff\x1b[2J" in done.stdout
    assert r"<a>&\xff\x1b[2J" in done.stderr


@pytest.mark.parametrize(
    ("content", "flags", "status", "says"),
    [
        ("1 2 3 4\n1 nan 3 4\n", [], 1, "f:2: 'nan' is not a finite"),
        ("1,2,3,4\n", [], 1, "no commas"),
        ("\n", [], 1, "f: it has no numbers"),
        ("1 10\n2 20\n3 30\n4 40\n", [], 1, "the longest has 2"),
        ("1 2 3 4\n", ["--line", "2"], 1, "line 2"),
        ("1 2 3 4\n", ["-o", "none/x.svg"], 1, "none/x.svg: No such file"),
        ("1 2 3 4\n", ["-o", "/dev/full"], 1, "/dev/full: No space left"),
        ("1 2 3 4\n", ["-o", "-"], 2, "-o takes a file's name"),
        ("1 2 3 4\n", ["-o", "./f"], 2, "the chart would replace it"),
        ("1 2 3 4\n", ["--horizon", "0"], 2, "--horizon takes 1 to 500"),
        ("1 2 3 4\n", ["--what\x1b"], 2, r"no option --what\x1b"),
    ],
)
def test_a_refusal_names_its_cause(content, flags, status, says):
    done = forecast(write("f", content), *QUICK, *flags, status=status)
    assert re.fullmatch(r"forecast: [^\n]+\n", done.stderr)
    assert says in done.stderr
