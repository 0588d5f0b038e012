"""OME-Zarr, NIfTI and HDF5 datasets, as their own libraries write and read them."""

import json
import sys
from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

from dictlearn_cli.io.images import open_image, read_layout, write_image, write_picture
from dictlearn_cli.io.provenance import stored_record
from dictlearn_cli.settings.errors import InputError, SettingsError

AXES = [
    {"name": "t", "type": "time", "unit": "millisecond"},
    {"name": "c", "type": "channel"},
    *({"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"),
]


@pytest.fixture
def zarr():
    return pytest.importorskip("zarr")


@pytest.fixture
def nibabel():
    return pytest.importorskip("nibabel")


def write_zarr(zarr, path, stored, version):
    datasets = [
        {
            "path": f"s{level}",
            "coordinateTransformations": [
                {"type": "scale", "scale": [5, 1, 2, 0.25 * 2**level, 0.25 * 2**level]},
                {"type": "translation", "translation": [0, 0, 7, 0, 0]},
            ],
        }
        for level in (0, 1)
    ]
    ome = {"multiscales": [{"axes": AXES, "datasets": datasets}]}
    attributes = ome if version == "0.4" else {"ome": ome | {"version": version}}
    group = zarr.create_group(path, zarr_format=2 + (version == "0.5"), attributes=attributes)
    group.attrs["note"] = "kept"
    group.create_array("s0", data=stored, chunks=(1, 2, 2, 8, 8))
    group.create_array("s1", data=0 * stored[..., ::2, ::2])


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr_keeps_its_version_calibration_and_levels(rewrite, noise, zarr, version):
    write_zarr(zarr, "a.zarr", stored := noise((1, 3, 3, 10, 12), "uint16"), version)
    for _ in range(2):  # The second replaces the first.
        layout = rewrite("a.zarr", "b.ome.zarr")
    assert (layout.axes, layout.colour) == ("TCZYX", False)
    group = zarr.open_group("b.ome.zarr")
    ome = group.attrs.get("ome", group.attrs)
    (multiscale,) = ome["multiscales"]
    assert (
        ome.get("version", multiscale.get("version")) == version and group.attrs["note"] == "kept"
    )
    scale, shift = multiscale["datasets"][1]["coordinateTransformations"]
    assert (scale["scale"], multiscale["axes"]) == ([5, 1, 2, 0.5, 0.5], AXES)
    assert shift["translation"] == [0, 0, 7, 0.125, 0.125]
    assert_array_equal(group["0"][:], stored, strict=True)
    assert_allclose(group["1"][:], stored.reshape(1, 3, 3, 5, 2, 6, 2).mean((4, 6)), atol=0.5)
    assert sorted(path.name for path in Path().iterdir()) == ["a.zarr", "b.ome.zarr"]


def test_calibration_and_pixels_pass_through_every_format(rewrite, noise, zarr, nibabel):
    stored = noise((2, 3, 2, 9, 11), "uint16")
    metadata = {"axes": "TZCYX", "spacing": 3, "unit": "um", "finterval": 0.5}
    tifffile.imwrite("a.tif", stored, imagej=True, resolution=(4, 2), metadata=metadata)
    names = ["a.tif", "b.zarr", "c.nii.gz", "d.h5:/x", "e.tif"]
    for source, target in pairwise(names):
        with open_image(source) as image:
            write_image(
                target, image.layout, image.rasters(), provenance=json.dumps({"to": target})
            )
        assert stored_record(target) == {"to": target}
    assert_array_equal(zarr.open("b.zarr")["0"][:], stored.swapaxes(1, 2))
    volume = nibabel.load("c.nii.gz")
    assert_array_equal(volume.dataobj, np.einsum("tzcyx->xyztc", stored))
    assert volume.header.get_zooms()[:4] == pytest.approx((0.00025, 0.0005, 0.003, 0.5))
    assert_array_equal(tifffile.imread("e.tif"), np.moveaxis(stored, 2, 0))
    assert read_layout("e.tif").metadata["calibration"]["Y"] == [pytest.approx(0.5), "micrometer"]


@pytest.mark.parametrize("target", ["b.zarr", "b.nii", "b.h5:/x"])
def test_a_colour_picture_comes_back(rewrite, plane, noise, zarr, nibabel, target):
    write_picture("a.png", stored := noise((9, 11, 3)))
    rewrite("a.png", target)
    assert read_layout(target).colour
    assert_array_equal(plane(target).pixels, stored)


def test_a_plain_array_and_a_collection(folder, plane, noise, zarr):
    zarr.create_array("a.zarr", data=(stored := noise((9, 11, 8))), dimension_names=list("yxz"))
    assert_array_equal(plane("a.zarr", 5).pixels[..., 0], stored[..., 5])
    zarr.create_group("set.zarr")
    write_zarr(zarr, "set.zarr/0", noise((1, 1, 2, 8, 8)), "0.5")
    assert read_layout("set.zarr").plane_count == 2
    write_zarr(zarr, "set.zarr/1", noise((1, 1, 2, 8, 8)), "0.5")
    with pytest.raises(InputError, match=r"2 images.*set\.zarr:/0"):
        read_layout("set.zarr")


def test_an_output_replaces_nothing_but_an_image(rewrite, noise, zarr):
    write_picture("a.png", noise((9, 11)))
    write_picture("b.zarr/keep.png", noise((9, 11)))
    with h5py.File("b.h5", "w") as file:
        file["keep"] = 1
    zarr.create_group("plate.zarr").create_group("A")
    for target in ("b.zarr", "plate.zarr", "b.h5:/x"):
        with pytest.raises(InputError, match="name another"):
            rewrite("a.png", target)
    rewrite("a.png", "c.h5:/x/y")
    rewrite("a.png", "c.h5:/x/y")
    with pytest.raises(SettingsError, match=r"d\.h5:/image"):
        rewrite("a.png", "d.h5")


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize(("version", "order"), [(1, "<"), (1, ">"), (2, "<")])
def test_nifti_keeps_its_space_and_scaling(rewrite, plane, noise, nibabel, name, version, order):
    kind = getattr(nibabel, f"Nifti{version}Image")
    affine = np.array([[0, -2, 0, 9], [1.5, 0, 0, -4], [0, 0, 3, 1], [0, 0, 0, 1]])
    volume = kind(noise((11, 9, 4, 2), "float32"), affine, kind.header_class(endianness=order))
    volume.set_data_dtype("int16")
    volume.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"kept"))
    volume.to_filename(name)
    before = nibabel.load(name)
    assert_allclose(plane(name, 5).pixels[..., 0], before.get_fdata()[:, :, 1, 1].T, rtol=1e-6)
    for dtype in (None, "float32"):
        rewrite(name, f"out/{name}", dtype=dtype)
        after = nibabel.load(f"out/{name}")
        assert type(after) is kind and after.get_data_dtype().name == (dtype or "int16")
        assert_allclose(after.get_fdata(), before.get_fdata(), rtol=1e-6 if dtype else 0)
        assert_array_equal(after.affine, affine)
        assert [one.content for one in after.header.extensions[1:]] == [b"kept"]
    Path(name).write_bytes(Path(name).read_bytes()[:-20])
    with pytest.raises(InputError, match="damaged"):
        plane(name)


def test_a_dataset_of_an_hdf5_file(rewrite, noise):
    with h5py.File("a.h5", "w") as file:
        array = file.create_dataset("t0/raw", data=(stored := noise((5, 9, 11))), chunks=(2, 4, 4))
        array.attrs.update({"element_size_um": [2, 0.5, 0.5], "stain": "DAPI"})
    assert rewrite("a.h5:t0/raw", "b.h5:/Clean").metadata["calibration"]["Z"] == [2, "micrometer"]
    with h5py.File("b.h5") as file:
        assert_array_equal(file["Clean"], stored, strict=True)
        assert file["Clean"].attrs["stain"] == "DAPI"
    for name, advice in {"a.h5:/x/y": "/t0/raw", "a.h5": r"a\.h5:/path"}.items():
        with pytest.raises(InputError, match=advice):
            read_layout(name)


def test_an_image_that_lacks_its_extra_is_named_even_quietly(
    dictlearn, folder, picture, monkeypatch
):
    for module in ("nd2", "zarr", "pillow_heif"):
        monkeypatch.setitem(sys.modules, module, None)
    picture("in/a.png")
    Path("in/b.nd2").write_bytes(b"\xda\xce\xbe\x0a")
    Path("in/c.heic").touch()
    Path("in/d.zarr").mkdir()
    Path("in/d.zarr/zarr.json").touch()
    said = dictlearn("degrade", "in", "-o", "out", "--sigma", 1, "-q").stderr
    assert all(words in said for words in ("b.nd2", "'.[nd2]'", "'.[heic]'", "d.zarr", "'.[zarr]'"))
    assert "pip install" in dictlearn("info", "in/b.nd2", status=1).stderr
