import fcntl
from pathlib import Path

import h5py
import numpy as np
import pytest

from dictlearn_cli.io.hdf5 import create_hdf5, open_hdf5, read_array
from dictlearn_cli.settings.errors import InputError


def read(kind="codes"):
    with open_hdf5("a.h5", kind, 1) as file:
        return read_array(file, "values")


def test_a_file_is_plain_hdf5_and_needs_no_lock(folder):
    with create_hdf5("a.h5", "codes", 1) as file:
        file["values"] = [1, 2]
    with h5py.File("a.h5") as file:
        assert (file.attrs["format"], file.attrs["format_version"]) == ("dictlearn.codes", 1)
    with Path("a.h5").open("rb") as locked:
        fcntl.flock(locked, fcntl.LOCK_EX)
        assert read().tolist() == [1, 2]


def test_the_wrong_kind_and_a_newer_version_are_named(folder):
    with create_hdf5("a.h5", "codes", 2):
        pass
    with pytest.raises(InputError, match="a codes file; give a dictionary file"):
        read("dictionary")
    with pytest.raises(InputError, match=r"format_version is 2.*upgrade"):
        read()
    Path("a.h5").write_text("notes")
    with pytest.raises(InputError, match="not an HDF5 file"):
        read()


def virtual(file):
    layout = h5py.VirtualLayout((2,), "i8")
    layout[:] = h5py.VirtualSource("other.h5", "values", (2,))
    file.create_virtual_dataset("values", layout)


@pytest.mark.parametrize(
    ("store", "cause"),
    [
        (lambda file: file.update(values=h5py.ExternalLink("other.h5", "values")), "link"),
        (lambda file: file.update(values=h5py.SoftLink("/values")), "link"),
        (
            lambda file: file.create_dataset("values", (2,), "u1", external="other.h5"),
            "another file",
        ),
        (virtual, "another file"),
        (lambda file: file.create_dataset("values", (10**7, 10**7), "f4", chunks=(9, 9)), "limit"),
        (lambda file: file.update(values=np.array([b"text"])), "numbers"),
        (lambda file: file.create_group("values"), "not a dataset"),
        (lambda file: None, "missing"),
    ],
)
def test_values_that_are_not_plainly_in_the_file_are_refused(folder, store, cause):
    with h5py.File("other.h5", "w") as other:
        other["values"] = [1, 2]
    with h5py.File("a.h5", "w") as file:
        file.attrs.update(format="dictlearn.codes", format_version=1)
        store(file)
    with pytest.raises(InputError, match=rf"a\.h5: .*{cause}"):
        read()


def test_a_corrupt_string_heap_is_refused_before_hdf5_loops_on_it(folder):
    with create_hdf5("a.h5", "codes", 1):
        pass
    contents = bytearray(Path("a.h5").read_bytes())
    first_object = contents.index(b"GCOL") + 16
    contents[first_object : first_object + 16] = bytes(16)
    Path("a.h5").write_bytes(contents)
    with pytest.raises(InputError, match="strings are corrupt"):
        read()
