"""unspool cat: which file is which."""

import gzip
import os
import shutil
from pathlib import Path

import pytest
from harness import CODECS, fails, prose, run, write


def again(*args, warns=None):
    done = run("cat", *args, "--state", "state")
    assert warns in done.stderr if warns else "warning" not in done.stderr
    return done.stdout


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


def test_new_files_are_read_wherever_they_sort_and_however_they_begin():
    text = prose(1000)
    write("d/m", text)
    assert again("d") == text
    write("d/a", text)
    write("d/z", text + b"z\n")
    append("d/m", b"m\n")
    assert again("d") == text + b"m\n" + text + b"z\n"
    assert again("d") == b""


@pytest.mark.parametrize("in_place", [True, False])
@pytest.mark.parametrize("change", ["empty", "shorter", "middle", "middle and longer", "other"])
@pytest.mark.parametrize("codec", ["plain", "zstd"])
def test_a_rewritten_file_is_refused_until_it_may_be_reread(codec, change, in_place):
    text = prose(10000)
    edited = text[:200000] + text[200000:].replace(b"e", b"E", 1)
    new = {
        "empty": b"",
        "shorter": prose(10),
        "middle": edited,
        "middle and longer": edited + b"more\n",
        "other": prose(12000, seed=2),
    }[change]
    again(write("d/log", text, codec), "--hold-back")
    os.rename(write("d/log" if in_place else "new", new, codec), "d/log")
    write("d/a", "first\n")
    assert not fails("cat", "d", "--state", "state", says=["d/log: the file", "--reread"]).stdout
    assert again("d", "--reread", warns="d/log: the file") == b"first\n" + new
    assert again("d", "--reread") == b""


def test_a_file_that_is_touched_or_written_again_alike_goes_on():
    text = prose(10000)
    again(write("log", text))
    os.utime("log", (1, 1))
    assert again("log") == b""
    os.rename(write("new", text + b"more\n"), "log")
    assert again("log") == b"more\n"


def test_a_file_that_is_left_out_or_has_gone_keeps_its_position():
    again(write("d/a", "1\n2\n"), write("d/b", "3\n"), "--limit", 1)
    assert again("d/b") == b"3\n"
    os.rename("d", "away")
    assert again("d/*", warns="d/a: the file has gone before it was read to its end") == b""
    assert "gone" not in run("cat", "d/*", "--state", "state").stderr
    fails("cat", "d/a", "--state", "state", says=["d/a: cannot open"])
    fails("cat", "typo", "--state", "state", says=["typo: cannot open"])
    assert again("d/b", warns="d/b: cannot open") == b""
    os.rename("away", "d")
    assert again("d") == b"2\n"


def test_another_spelling_is_the_same_file(tmp_path):
    again(write("d/a", "0\n"))
    os.symlink("d", "link")
    os.link("d/a", "hard")
    for count, name in enumerate(["./d//a", tmp_path / "d/a", "link/a", "hard", "d"], 2):
        append("d/a", b"x\n")
        key = "d/a" if name == "d" else name
        assert again(name, "--keys") == f"{key}:{count}\tx\n".encode()
    os.rename(write("new", "other\n" * 9), "d/a")
    fails("cat", "link/a", "--state", "state", says=["link/a: the file was replaced"])


def test_a_file_that_is_named_twice_is_read_once():
    write("d/a", "a\n")
    assert again("d/a", "./d", warns="./d/a: the same file as d/a") == b"a\n"


def test_a_rotated_log_is_followed_to_its_new_name():
    again(write("d/log", "head\n1\n"))
    append("d/log", b"2\n")
    os.rename("d/log", "d/log.1")
    write("d/log", "head\n1\n3\n")
    assert again("d") == b"head\n1\n3\n2\n"
    append("d/log", b"4\n")
    os.rename("d/log", "d/log.2")
    write("d/log", "5\n")
    assert again("d/log", "--reread", warns="d/log: the file was") == b"5\n"
    assert again("d") == b"4\n"


@pytest.mark.parametrize("lines", [1, 1000])
@pytest.mark.parametrize("codec", [codec for codec in CODECS if codec != "plain"])
def test_a_log_that_is_compressed_after_rotation_is_not_repeated_in_silence(codec, lines):
    text = prose(lines)
    again(write("d/log.1", text))
    os.remove("d/log.1")
    write("d/other", b"other\n" + text, codec)
    write("d/short", text[:3], codec)
    assert again("d") == b"other\n" + text + text[:3] + b"\n"
    write("d/log.2", text + b"late\n", codec)
    warning = "d/log.2: read as a new file, though it seems to be d/log.1, compressed"
    assert again("d", warns=warning) == text + b"late\n"
    assert again("d") == b""


def test_two_files_may_swap_names():
    again(write("a", "1\n"), write("b", "2\n2\n"))
    for old, new in ["at", "ba", "tb"]:
        os.rename(old, new)
    append("a", b"3\n")
    assert again("a", "b", "--keys") == b"a:3\t3\n"


@pytest.mark.parametrize(("name", "copy"), [("e/a", shutil.copy), ("e/renamed", shutil.copy2)])
def test_a_file_that_moved_to_another_disk_goes_on(name, copy):
    again(write("d/a", "1\n2\n"), "--limit", 1)
    os.mkdir("e")
    copy("d/a", name)
    os.remove("d/a")
    assert again("e", warns=f"{name}: taken to be d/a, moved") == b"2\n"


def test_a_copy_of_the_whole_job_goes_on(monkeypatch):
    write("one/d/a", "1\n2\n")
    monkeypatch.chdir("one")
    again("d", "--limit", 1)
    shutil.copytree(".", "../two")
    monkeypatch.chdir("../two")
    assert again("d") == b"2\n"


def test_a_new_file_with_the_bytes_of_one_that_has_gone_is_read_with_a_warning():
    again(write("d/a", "same\n"))
    os.utime("d/a", (1, 1))
    again("d")
    os.remove("d/a")
    write("d/b", "same\n")  # probably in the same inode
    assert again("d", warns="d/b: ") == b"same\n"


@pytest.mark.parametrize("codec", CODECS)
def test_a_rerun_on_a_finished_file_decodes_nothing(codec):
    """It would have to meet the bad record, which only the first run skips."""
    write("in", prose(100) + b"\xff", codec)
    again("in", "--on-error", "skip")
    assert again("in") == b""


def test_the_state_takes_a_few_bytes_for_each_finished_file():
    packed = gzip.compress(prose(5000), 1)
    for i in range(50):
        write(f"d/{i:05}.gz", packed + gzip.compress(b"unended" * (i % 2)))
    again("d")
    assert Path("state").stat().st_size < 50 * 80
    for name in ["d/00000.gz", "d/00001.gz"]:
        append(name, gzip.compress(b"\nnext\n"))
    assert again("d") == b"\nnext\nnext\n"
