"""Damaged files either still read, or are refused in one line that names them."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.io.dictionary_file import save_dictionary
from dictlearn_cli.io.images import open_image, write_picture
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings

# Where, as a share of the length; and the new byte, or None to cut the file there.
DAMAGE = st.lists(
    st.tuples(st.integers(0, 9999), st.none() | st.integers(0, 255)), min_size=1, max_size=4
)
USES = {
    "patches.h5": "encode bad.h5 -d dictionary.h5 -o out.h5",
    "dictionary.h5": "encode a.png -d bad.h5 -o out.h5",
    "codes.h5": "reconstruct bad.h5 -o out.png",
}


def damaged(contents, damage):
    contents = bytearray(contents)
    for place, byte in damage:
        at = place * len(contents) // 10_000
        contents[at : None if byte is None else at + 1] = b"" if byte is None else [byte]
    return contents


def assert_clear(result):
    assert result.status in (0, 1) and len(result.stderr.splitlines()) == result.status, result
    assert not result.status or "bad.h5" in result.stderr


@pytest.fixture
def files(dictlearn, folder):
    generator = np.random.default_rng(0)
    write_picture("a.png", generator.integers(0, 256, (9, 11), np.uint8))
    atoms = np.eye(16, dtype=np.float32)
    save_dictionary("dictionary.h5", Dictionary(atoms, (4, 4), usage=np.ones(16)))
    dictlearn("extract-patches", "a.png", "--patch-size", 4)
    dictlearn("encode", "a.png", "-d", "dictionary.h5")


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp", "bmp", "gif", "ppm", "npy"])
@given(damage=DAMAGE)
def test_damaged_images(folder, suffix, damage):
    if not Path(f"a.{suffix}").exists():
        write_picture(f"a.{suffix}", np.arange(297, dtype=np.uint8).reshape(9, 11, 3))
    Path("bad").write_bytes(damaged(Path(f"a.{suffix}").read_bytes(), damage))
    try:
        with open_image("bad", ReadSettings(max_pixels=10**6)) as image:
            layout = image.layout
            assert image.plane().pixels.shape == (layout.height, layout.width, layout.channels)
    except InputError as error:
        assert str(error).startswith("bad: ") and "\n" not in str(error)


@pytest.mark.parametrize("name", USES)
@settings(max_examples=40)
@given(damage=DAMAGE)
def test_damaged_bytes_in_our_own_files(dictlearn, files, name, damage):
    Path("bad.h5").write_bytes(damaged(Path(name).read_bytes(), damage))
    assert_clear(dictlearn(*USES[name].split(), status=None))
    assert_clear(dictlearn("info", "bad.h5", status=None))


@settings(max_examples=60)
@given(
    name=st.sampled_from(["data", "indices", "indptr", "shape", "means", "norms"]),
    place=st.integers(0, 10**4),
    value=st.sampled_from([-1, 16, 2**31 - 1, 2**40, np.nan, np.inf]),
    shorten=st.booleans(),
)
def test_damaged_values_in_a_codes_file(dictlearn, files, name, place, value, shorten):
    Path("bad.h5").write_bytes(Path("codes.h5").read_bytes())
    with h5py.File("bad.h5", "r+") as file:
        values = file["images/000000"].pop(name)[()].astype(type(value))
        values[place % len(values)] = value
        file["images/000000"][name] = values[:-1] if shorten else values
    result = dictlearn("reconstruct", "bad.h5", "-o", "out.png", status=None)
    assert_clear(result)
    if shorten or name == "indices" or isinstance(value, float):
        assert result.status == 1


@pytest.mark.parametrize(
    "change",
    [
        {"shape": [10**9, 10**9]},
        {"axes": "XX"},
        {"dtype": "object"},
        {"format": "os"},
        {"alpha": True},
    ],
)
def test_a_damaged_layout_in_a_codes_file(dictlearn, files, change):
    with h5py.File("codes.h5", "r+") as file:
        attributes = file["images/000000"].attrs
        attributes["layout"] = json.dumps(json.loads(attributes["layout"]) | change)
    assert "codes.h5: damaged" in dictlearn("reconstruct", "codes.h5", "-o", "out", status=1).stderr
