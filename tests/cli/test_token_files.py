"""Flat token files as NumPy writes them."""

import io

import numpy as np
import pytest
from harness import batches, compress, fails, records, run, write

pytestmark = pytest.mark.kernels

IDS = [5, 6, 99, 99, 7, 99, 8, 9]
END = ["--end-token", 99]


def saved(array, version=None):
    out = io.BytesIO()
    np.lib.format.write_array(out, np.asarray(array), version)
    return out.getvalue()


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"])
def test_every_integer_dtype(tmp_path, dtype):
    array = np.array(IDS, dtype)
    files = [
        write(tmp_path / "a", saved(array)),
        write(tmp_path / "b", saved(array[None], (2, 0)), "zstd"),
        write(tmp_path / "c", saved(array[:0])),
    ]
    stream = batches(*files, "--tokens", "npy", *END)
    assert records(stream) == [[5, 6], [7], [8, 9]] * 2
    assert [key.rsplit("/")[-1] for key in stream[0]["key"][:3]] == ["a:1", "a:3", "a:4"]


def test_a_size_split_with_no_end_token_gives_equal_records(tmp_path):
    ids = np.arange(300_000, dtype="<u4")
    job = ["--tokens", "uint32", "--split", "16K", "--unroll", 4096]
    found = records(batches(write(tmp_path / "f", ids.tobytes()), *job))
    assert found == [ids[at : at + 4096].tolist() for at in range(0, len(ids), 4096)]


@pytest.mark.parametrize("first", [0x8B1F, 0x9D1F, 0xBBEF, 0xB528])
def test_a_first_id_that_looks_like_a_magic(tmp_path, first):
    for ids in ([first], [first, 0x00BF, 10, 13]):
        path = write(tmp_path / "f", np.array(ids, "<u2").tobytes())
        assert records(batches(path, "--tokens", "uint16", *END)) == [ids]


@pytest.mark.parametrize("codec", ["plain", "gzip"])
@pytest.mark.parametrize(
    ("data", "tokens", "cause"),
    [
        (b"\1\0\2", "uint16", "ends inside an id"),
        (saved(IDS), "uint16", "--tokens npy"),
        (b"\1\0\2\0", "npy", "not a .npy file"),
        (saved(IDS)[:-8], "npy", "cut short"),
        (saved(IDS)[:40], "npy", "inside its .npy header"),
        (saved(IDS) * 2, "npy", "several arrays"),
        (saved([1.5]), "npy", "'<f8'"),
        (saved(np.array(IDS, ">u2")), "npy", "'>u2'"),
        (saved(np.zeros(2, [("a", "<u2")])), "npy", "dtype"),
        (saved([IDS, IDS]), "npy", "shape (2, 8) is not flat"),
        (saved(IDS).replace(b"shape", b"shade"), "npy", "damaged"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff", "npy", "over 10000 bytes"),
        (b"\x93NUMPY\x09\0", "npy", "version 9"),
        (saved([1, 99, 2**31, 99]), "npy", "f:2: an id does not fit"),
    ],
    ids=range(14),
)
def test_bad_files(tmp_path, codec, data, tokens, cause):
    path = write(tmp_path / "f", data, codec)
    fails("batch", path, "--tokens", tokens, *END, says=[str(path), cause])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "--end-token"),
        (["--split", "file", "--targets"], "--end-token"),
        (["--split", "100"], "multiple of 8"),
        (["--end-token", 65536], "does not fit"),
        ([*END, "--skip-header", 1], "no text"),
    ],
)
def test_wrong_usage(tmp_path, flags, cause):
    fails("batch", write(tmp_path / "f", b""), "--tokens", "uint16", *flags, status=2, says=[cause])


@pytest.mark.parametrize("codec", ["plain", "gzip"])
def test_an_npy_header_in_a_pipe_is_not_taken_for_ids(codec):
    job = ["batch", "-", "--tokens", "uint16", *END]
    done = fails(*job, input=compress(saved(IDS), codec), says=["-: this is a .npy file"])
    assert not done.stdout


@pytest.mark.parametrize(
    ("stored", "most", "named", "doubt"),
    [
        ("<u4", 200_000, "uint16", "wider than uint16"),
        ("<i8", 50_000, "uint32", "wider than uint32"),
        ("<u2", 128, "uint32", "narrower than uint32"),
        ("<u2", 4, "uint16", None),
        ("<u2", 65_536, "uint16", None),
        ("<u4", 2, "uint32", None),
        ("<u4", 260_000, "uint32", None),
    ],
)
def test_a_wrong_width_is_warned_of_once(tmp_path, stored, most, named, doubt):
    data = np.random.default_rng(2).integers(0, most, 4000).astype(stored).tobytes()
    files = write(tmp_path / "a", data, "zstd"), write(tmp_path / "b", data)
    *warnings, _ = run("batch", *files, "--tokens", named, *END).stderr.splitlines()
    assert [f"{files[0]}: " in line and doubt in line for line in warnings] == [True] * bool(doubt)
