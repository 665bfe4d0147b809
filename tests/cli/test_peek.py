import re

from harness import batches, fails, prose, run, write


def peek(text, flags):
    """The lines after the legend."""
    output = run("peek", write("a", text), *flags.split()).stdout.decode()
    return [line for line in output.split("\n\n", 1)[1].split("\n") if line]


def test_padded_bytes_with_targets():
    assert peek("hello\nhi\n", "--batch-size 2 --unroll 4 --targets") == [
        "step 0",
        "  0  a:1 1/2  ▸¶hel│",
        "     targets  ▸hell│",
        "  1  a:2 1/1  ▸¶hi·│",
        "     targets  ▸hi¶·│",
        "step 1",
        "  0  a:1 2/2   lo··│",
        "     targets   o¶··│",
        "  1  (idle)    ····│",
    ]


def test_packed_bytes():
    assert peek("abc\nde\nfgh\n", "--batch-size 1 --unroll 6 --pack") == [
        "step 0",
        "  0  a:1      ▸abc▸de▸f│",
        "step 1",
        "  0  a:3       gh····│",
    ]


def test_a_character_cut_by_the_edge_is_shown_as_its_bytes():
    assert peek("é字é\n", "--batch-size 1 --unroll 4")[1::2] == [
        r"  0  a:1 1/2  ▸é\xe5\xad│",
        r"  0  a:1 2/2   \x97é·│",
    ]


def test_text_can_neither_steer_the_terminal_nor_pass_for_a_mark():
    (_, row) = peek("\x1b[2J\t\u202e·¶▸│\0", "--batch-size 1 --unroll 20 --encoding raw")
    assert row == r"  0  a:1 1/1  ▸\x1b[2J\t\u202e\u00b7\u00b6\u25b8\u2502\x00·│"
    output = run("peek", write("\x1b[2J", "x")).stdout
    assert rb"\x1b[2J:1" in output and b"\x1b" not in output


def test_words_stand_in_columns_whatever_their_width():
    write("v", "<unk>\n<eos>\nthe\n字\na\n")
    flags = "--batch-size 2 --unroll 4 --tokens words --vocab v --targets"
    assert peek("the 字 cat\na a\n", flags) == [
        "step 0",
        "  0  a:1 1/1  ▸¶   the 字    <unk>│",
        "     targets  ▸the 字  <unk> ¶    │",
        "  1  a:2 1/1  ▸¶   a   a     ·    │",
        "     targets  ▸a   a   ¶     ·    │",
    ]


def test_chars():
    write("v", "<unk>\n<eos>\né\n \n字\n")
    flags = "--batch-size 1 --unroll 6 --tokens chars --vocab v --split file"
    assert peek("é 字\n?\n", flags)[1] == "  0  a:1 1/1  ▸é 字¶<unk>·│"


def test_packed_ints_tell_zero_from_padding():
    flags = "--batch-size 1 --unroll 6 --tokens ints --pack --targets --end-token 7"
    assert peek("0 -100\n10\n", flags)[1:] == [
        "  0  a:1      ▸¶  0     -100 ▸¶   10  ·│",
        "     targets  ▸0  -100  ¶    ▸10  ¶   ·│",
    ]


def test_floats():
    assert peek("0.1 0 -2.5e20\n", "--batch-size 1 --unroll 3 --tokens floats --targets")[1:] == [
        "  0  a:1 1/1  ▸0.1 0.0      ·│",
        "     targets  ▸0.0 -2.5e+20 ·│",
    ]


def test_the_legend_names_the_marks_in_use():
    legend = run("peek", write("a", "1\n")).stdout.decode().split("\n\n")[0]
    assert all(part in legend for part in ["▸ a sequence starts", "¶ end token (10)", "· padding"])
    assert "¶" not in run("peek", "a", "--tokens", "ints").stdout.decode()


def test_it_shows_the_first_batches_of_the_same_stream():
    text, flags = prose(300), "--shuffle --seed 5 --epochs 0"
    lines = peek(text, flags)
    assert [line for line in lines if line.startswith("step")] == ["step 0", "step 1", "step 2"]
    stream = batches("a", *flags.split(), "--steps", 3)
    keys = [key.split(":", 1)[1] for batch in stream for key in batch["key"]]
    assert re.findall(r"^ +\d+  (\S+)", "\n".join(lines), re.MULTILINE) == keys
    assert len(peek(text, flags + " --steps 5")) == 5 * 33


def test_a_bad_record_comes_after_the_good_ones():
    done = fails("peek", write("a", b"ok\n\xff\n"), "--batch-size", 1, says=["a:2:"])
    assert "▸ok·" in done.stdout.decode()
