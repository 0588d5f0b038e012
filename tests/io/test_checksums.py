"""Damage to our own files is refused, and never read as other values."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from dictlearn_cli.io import checksums
from dictlearn_cli.io.checksums import create_array, write_array
from dictlearn_cli.io.hdf5 import create_hdf5, open_hdf5, read_array
from dictlearn_cli.settings.errors import InputError

USES = {
    "patches.h5": "train bad.h5 --atoms 8 --steps 1 --max-patches 10 -o out.h5",
    "dictionary.h5": "show-atoms bad.h5 -o out.png",
    "codes.h5": "reconstruct bad.h5 -o out.png",
    "denoiser.h5": "denoise a.png -d bad.h5 -o out.png",
}


@given(
    values=arrays(
        st.sampled_from(["f4", "i8", "u1", "?"]), array_shapes(min_dims=0, min_side=0, max_side=9)
    ),
    small=st.booleans(),
)
def test_h5py_alone_reads_what_was_written(folder, monkeypatch, values, small):
    monkeypatch.setattr(checksums, "MAX_BYTES_IN_HEADER", 2**15 if small else 8)
    monkeypatch.setattr(checksums, "CHUNK_BYTES", 40)
    with create_hdf5("a.h5", "codes", 1) as file:
        write_array(file, "values", values)
    with h5py.File("a.h5") as file:
        np.testing.assert_array_equal(file["values"][()], values, strict=True)


def test_no_zeroed_block_is_read_as_values(folder, monkeypatch, rng):
    monkeypatch.setattr(checksums, "CHUNK_BYTES", 512)
    stored = {"small": rng.random(100), "large": rng.random(4500), "grown": rng.random((300, 3))}
    with create_hdf5("good.h5", "codes", 1) as file:
        write_array(file, "small", stored["small"])
        write_array(file, "large", stored["large"])
        grown = create_array(file, "grown", (0, 3), float, grows=True)
        grown.resize(300, axis=0)
        grown[:] = stored["grown"]
    contents, refused = Path("good.h5").read_bytes(), 0
    starts = range(0, len(contents) - 1100, 700)
    for start in starts:  # Each block covers a whole chunk, with its checksum.
        Path("a.h5").write_bytes(contents[:start] + bytes(1100) + contents[start + 1100 :])
        try:
            with open_hdf5("a.h5", "codes", 1) as file:
                found = {name: read_array(file, name) for name in stored}
        except InputError:
            refused += 1
        else:
            np.testing.assert_equal(found, stored)
    assert refused > 0.8 * len(starts)


@pytest.mark.parametrize("name", USES)
def test_a_file_whose_tail_is_zeros_is_refused(dictlearn, folder, picture, name):
    picture("a.png", (120, 120), sigma=20)
    dictlearn("extract-patches", "a.png", "--max-patches", 3000)
    dictlearn("train", "patches.h5", "--atoms", 200, "--steps", 1)
    if name == "codes.h5":
        dictlearn("encode", "a.png", "-d", "dictionary.h5", "--stride", 2)
    if name == "denoiser.h5":
        from dictlearn_cli.io.denoiser_file import load_denoiser, save_denoiser

        save_denoiser(name, load_denoiser(Path(checksums.__file__).parents[1] / "shipped/grey.h5"))
    contents = Path(name).read_bytes()
    for percent in (1, 10, 20, 30, 40, 50):
        zeros = len(contents) * percent // 100
        Path("bad.h5").write_bytes(contents[:-zeros] + bytes(zeros))
        for line in USES[name], "info bad.h5":
            assert "bad.h5: damaged" in dictlearn(*line.split(), status=1).stderr


def test_a_corrupt_heap_far_into_a_file_is_refused_before_hdf5_loops_on_it(folder):
    with create_hdf5("a.h5", "codes", 1) as file:
        write_array(file, "values", np.ones(checksums.SEARCH_BYTES, np.int16))
        file["values"].attrs["name"] = "x" * 5000
    contents = bytearray(Path("a.h5").read_bytes())
    first_object = contents.rindex(b"GCOL") + 16
    assert first_object > checksums.SEARCH_BYTES
    contents[first_object : first_object + 16] = bytes(16)
    Path("a.h5").write_bytes(contents)
    with pytest.raises(InputError, match="strings are corrupt"), open_hdf5("a.h5", "codes", 1):
        pass
