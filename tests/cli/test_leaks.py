"""No stored file holds an absolute path, and codes hold no place, owner or serial number."""

import base64
import json
import struct

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin

SECRET = "Private-4711"
PIXELS = np.random.default_rng(0).integers(60, 200, (48, 48)).astype("u1")
RED = np.array([range(256), [0] * 256, [0] * 256], "u1")


def test_no_stored_file_holds_an_absolute_path(dictlearn, folder):
    Image.fromarray(PIXELS).save("a.png")
    Image.fromarray(255 * (PIXELS > 198).astype("u1")).save("m.png")
    np.save("psf.npy", np.ones((3, 3), "f4"))
    (folder / "list.txt").write_text(f"{folder / 'a.png'}\n")
    tune = "tune @a.png --steps 1 --iterations 1 --atoms 8"
    lines = [
        "extract-patches @a.png -o @out/p.h5",
        "extract-patches --files-from @list.txt -o @out/listed.h5",
        "train @out/p.h5 --atoms 16 --steps 2 -o @out/first.h5",
        "train @a.png --steps 2 --init @out/first.h5 --checkpoint @out/c.h5 -o @out/d.h5",
        f"{tune} --init dct -o @out/t0.h5",
        "tune @a.png --steps 1 --init @out/t0.h5 --checkpoint @out/tc.h5 -o @out/t.h5",
        "encode @a.png -d @out/d.h5 -o @out/codes.h5",
        "encode --files-from @list.txt -d @out/d.h5 -o @out/listed-codes.h5",
        "encode @out/p.h5 -d @out/d.h5 -o @out/patch-codes.h5",
        "reconstruct @out/codes.h5 -o @out/back.png",
        "reconstruct @out/patch-codes.h5 -o @out/back.h5",
        "export @out/codes.h5 --pool max -o @out/features.npy",
        "export @out/d.h5 -o @out/atoms.mat",
        "report @out/d.h5 -o @out/d.html",
        "report @out/t.h5 -o @out/t.html",
        "denoise @a.png -d @out/d.h5 --sigma 9 -o @out/b.tif",
        "inpaint @a.png -d @out/d.h5 --mask @m.png --save-mask @out/m.png -o @out/b.png",
        "deblur @a.png -d @out/d.h5 --psf @psf.npy --sigma 9 -o @out/b.npy",
        "degrade @a.png --missing 0.1 --mask @out/made.png -o @out/b.jpg",
    ]
    for line in lines:
        dictlearn(*(word.replace("@", f"{folder}/") for word in line.split()))
    stored = {path.name: path.read_bytes() for path in (folder / "out").iterdir()}
    assert not [name for name, contents in stored.items() if folder.name.encode() in contents]


def camera_exif():
    exif = Image.Exif()
    exif.update({0x010F: "Maker", 0x013B: SECRET, 0x8298: SECRET})
    exif.get_ifd(0x8769).update({0x8827: 800, 0xA430: SECRET, 0xA431: SECRET, 0x927C: SECRET})
    exif.get_ifd(0x8825).update({1: "N", 2: (48.0, 51.0, 29.0), 28: SECRET.encode()})
    return exif


def save_jpeg(name):
    iptc = b"\x1c\x02\x50" + struct.pack(">H", len(SECRET)) + SECRET.encode()
    body = b"Photoshop 3.0\0" + struct.pack(">4sHHI", b"8BIM", 0x404, 0, len(iptc)) + iptc + b"\0"
    extra = b"\xff\xed" + struct.pack(">H", len(body) + 2) + body
    xmp = f"<x><dc:creator>{SECRET}</dc:creator></x>".encode()
    Image.fromarray(PIXELS).save(name, exif=camera_exif(), xmp=xmp, comment=SECRET, extra=extra)


def save_png(name):
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", SECRET)
    Image.fromarray(PIXELS).save(name, pnginfo=text, exif=camera_exif())


def save_geotiff(name):
    tags = [(code, "s", 0, SECRET) for code in (269, 315, 33432, 34737, 42112)]
    tifffile.imwrite(name, PIXELS, extratags=tags, metadata={"site": SECRET})


def save_imagej(name):
    metadata = {"Info": SECRET, "Labels": [SECRET] * 2, "LUTs": [RED, RED[::-1]], "axes": "CYX"}
    metadata |= {"operator": SECRET, "unit": "um", "spacing": 0.5}
    tifffile.imwrite(name, np.stack([PIXELS, PIXELS]), imagej=True, metadata=metadata)


def save_ome(name):
    metadata = {"Name": SECRET, "Description": SECRET, "Creator": SECRET, "PhysicalSizeX": 0.25}
    metadata["MapAnnotation"] = {"serial": SECRET}
    tifffile.imwrite(name, PIXELS, ome=True, metadata=metadata)


def save_nifti(name):
    nibabel = pytest.importorskip("nibabel")
    image = nibabel.Nifti1Image(PIXELS, np.eye(4))
    image.header["descrip"] = image.header["aux_file"] = image.header["db_name"] = SECRET
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension(6, SECRET.encode()))
    nibabel.save(image, name)


def save_zarr(name):
    zarr = pytest.importorskip("zarr")
    axes = [{"name": name, "type": "space"} for name in "yx"]
    multiscale = {"name": SECRET, "axes": axes, "datasets": [{"path": "0"}]}
    attributes = {"ome": {"multiscales": [multiscale], "omero": {"name": SECRET}}, "owner": SECRET}
    zarr.create_group(name, attributes=attributes).create_array("0", data=PIXELS)


def save_dataset(name):
    with h5py.File(name.partition(":")[0], "w") as file:
        file.create_dataset("image", data=PIXELS).attrs["operator"] = SECRET


@pytest.fixture
def round_trip(dictlearn, folder):
    """The stored layout as bytes, with its base64 decoded."""

    def run(name, back):
        np.save("atoms.npy", np.eye(16))
        dictlearn("encode", name, "-d", "atoms.npy", "--patch-size", 4)
        dictlearn("reconstruct", "codes.h5", "-o", back)
        with h5py.File("codes.h5") as file:
            text = file["images/000000"].attrs["layout"]
        decoded = [text]
        json.loads(
            text, object_hook=lambda it: decoded.append(base64.b64decode(it.get("base64") or ""))
        )
        return b"".join(decoded)

    return run


@pytest.mark.parametrize(
    ("save", "name"),
    [
        (save_jpeg, "a.jpg"),
        (save_png, "a.png"),
        (save_geotiff, "a.tif"),
        (save_imagej, "a.tif"),
        (save_ome, "a.ome.tif"),
        (save_nifti, "a.nii"),
        (save_zarr, "a.zarr"),
        (save_dataset, "a.h5:/image"),
    ],
)
def test_codes_hold_no_place_owner_or_serial_number(round_trip, save, name):
    save(name)
    assert SECRET.encode() not in round_trip(name, "b" + name[1:])


def test_what_describes_the_pixels_comes_back(round_trip):
    save_jpeg("a.jpg"), round_trip("a.jpg", "b.jpg")
    with Image.open("b.jpg") as image:
        exif = image.getexif()
        assert (exif[0x010F], exif.get_ifd(0x8769), exif.get_ifd(0x8825)) == (
            "Maker",
            {0x8827: 800},
            {},
        )
    save_imagej("a.tif"), round_trip("a.tif", "b.tif")
    with tifffile.TiffFile("b.tif") as file:
        assert np.array_equal(file.imagej_metadata["LUTs"], [RED, RED[::-1]])
    save_ome("a.ome.tif"), round_trip("a.ome.tif", "b.ome.tif")
    with tifffile.TiffFile("b.ome.tif") as file:
        assert 'PhysicalSizeX="0.25"' in file.ome_metadata
