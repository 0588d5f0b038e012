"""From a format to itself everything is kept but what is stale, and what is lost is named.

Each row of `KEPT` saves a file, and reads what it says with the format's own library.
"""

import io
import json
import struct
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image, PngImagePlugin

from dictlearn_cli.io.images import Raster, open_image, read_layout, write_image

PIXELS = np.random.default_rng(0).integers(60, 200, (16, 24), np.uint8)
PICTURE = Image.fromarray(PIXELS)
BLOB = bytes(range(256)) * 30  # long enough to hide a picture
STALE = b"OUT OF DATE"
PAGES = {"metadata": None, "photometric": "minisblack"}


@pytest.fixture
def degrade(dictlearn, folder):
    return lambda *line, **keys: dictlearn("degrade", "--sigma", 3, *line, **keys)


def paint_out(source, target):
    """Write as `inpaint` does, with the top rows filled in."""
    with open_image(source) as image:
        pixels = image.plane().pixels.astype(float)
        pixels[:4] = 150
        write_image(
            target,
            image.layout,
            [Raster(pixels)] * image.layout.plane_count,
            source=image,
            erases=True,
        )


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def resource(code, data):
    return struct.pack(">4sHHI", b"8BIM", code, 0, len(data)) + data + bytes(len(data) % 2)


def save_tiff(name, **options):
    with tifffile.TiffWriter(name, **options) as file:
        for page in range(9):
            tags = [
                (65000, "d", 2, (page, 0.5)),
                (65001, "B", len(BLOB), BLOB),
                (65002, "2i", 1, (-page, 7)),
                (306, "s", 0, f"2020:01:01 00:00:0{page}"),
                (700, "B", 8, f"<x>{page}</x>".encode()),
                (
                    42112,
                    "s",
                    0,
                    f'<Item name="UNIT">m</Item><Item name="STATISTICS_MEAN">{STALE}</Item>',
                ),
                (34377, "B", 40, resource(0x07D0, b"path") + resource(0x040C, STALE)),
                (281, "H", 1, 199),
            ]
            said = {"description": b"time=%d \xb5s" % page, "resolution": (page + 1, 2)}
            file.write(PIXELS, software="Scope 1.0", extratags=tags, **said, **PAGES)


def tiff_says(name):
    with tifffile.TiffFile(name) as file:
        pages = [page.aspage() for page in file.pages]
        codes = (270, 282, 283, 306, 700, 65000, 65001, 65002)
        assert Path(name).stem == "a" or not any(281 in page.tags for page in pages)
        return [
            [page.tags[code].value for code in codes]
            + [
                page.software.endswith("Scope 1.0"),
                page.tags[34377].value[:16],
                page.tags[42112].value[:26],
            ]
            for page in pages
        ]


def save_jpeg(name):
    photoshop = b"Photoshop 3.0\0" + resource(0x07D0, b"path") + resource(0x040C, STALE)
    extra = [(0xE1, b"FLIR\0" + BLOB), (0xE5, b"Maker\0x"), (0xED, photoshop), (0xFE, b"first")]
    extra += [(0xE0, b"JFXX\0" + STALE), (0xEB, b"JP\0\1" + STALE)]
    PICTURE.save(name, "MPO", save_all=True, append_images=[PICTURE.resize((8, 8))], comment="last")
    segments, contents = b"".join(segment(*one) for one in extra), Path(name).read_bytes()
    Path(name).write_bytes(contents[:2] + segments + contents[2:] + b"....ftypmp42 a video")


def jpeg_says(name):
    with Image.open(name) as image:
        starts = (b"FLIR", b"Maker", b"first", b"last")
        segments = sorted(one for one in image.applist if one[1].startswith(starts))
        path = image.info["photoshop"][0x07D0]
        image.seek(1)
        return segments, path, image.tobytes(), Path(name).read_bytes()[-20:]


def save_png(name):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("Author", "Ada")
    chunks.add(b"prVt", BLOB, after_idat=True)
    chunks.add(b"caBX", STALE)
    PICTURE.save(name, pnginfo=chunks)
    contents = Path(name).read_bytes()
    body = b"sCAL\x010.5\x000.5"
    scale = struct.pack(f">I{len(body)}sI", len(body) - 4, body, zlib.crc32(body))
    Path(name).write_bytes(contents[:33] + scale + contents[33:])


def png_says(name):
    with Image.open(name) as image:
        image.load()
        private = [one[1] for one in image.private_chunks if one[0] == b"prVt"]
        return image.text["Author"], private, b"sCAL\x010.5" in Path(name).read_bytes()


def save_webp(name):
    PICTURE.save(encoded := io.BytesIO(), "WEBP", xmp=b"<x/>")
    body = encoded.getvalue()[8:] + b"PSAI" + struct.pack("<I", len(BLOB)) + BLOB
    body += b"C2PA" + struct.pack("<I", len(STALE)) + STALE + b"\0"
    Path(name).write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)


def webp_says(name):
    with Image.open(name) as image:
        image.load()
        return image.info["xmp"], b"PSAI" + struct.pack("<I", len(BLOB)) + BLOB in Path(
            name
        ).read_bytes()


def save_gif(name):
    PICTURE.save(name, comment=b"note")
    Path(name).write_bytes(Path(name).read_bytes()[:-1] + b"!\xff\x0bMYSCOPE 1.0\x02ab\0;")


def gif_says(name):
    with Image.open(name) as image:
        return image.info["comment"][:4], b"\x0bMYSCOPE 1.0\x02ab\0" in Path(name).read_bytes()


def save_pnm(name):
    Path(name).write_bytes(b"P5\n# gain 2\n# at noon\n24 16\n255\n" + PIXELS.tobytes())


def pnm_says(name):
    with Image.open(name) as image:
        return image.size, b"\n# gain 2\n# at noon\n" in Path(name).read_bytes()


def save_hdf5(name):
    with h5py.File(name.partition(":")[0], "w") as file:
        array = file.create_dataset("scan/image", data=PIXELS)
        file.attrs["site"], file["scan"].attrs["NX_class"] = "lab", np.bytes_("NXdata")
        array.attrs.update(gain=np.float32(0.1), names=["a", "b"], actual_range=STALE)
        array.attrs["stage"] = np.array((1, 2.5), [("x", "u2"), ("y", "f8")])


def hdf5_says(name):
    with h5py.File(name.partition(":")[0]) as file:
        array = file["scan/image"].attrs
        values = [
            file.attrs["site"],
            file["scan"].attrs["NX_class"],
            *map(array.get, ("gain", "names", "stage")),
        ]
        return list(map(repr, values))


def save_plain_zarr(name):
    pytest.importorskip("zarr").create_array(name, data=PIXELS, attributes={"pixel_um": 0.1})


def plain_zarr_says(name):
    return pytest.importorskip("zarr").open(name).attrs["pixel_um"]


def save_ome_zarr(name, version="0.6"):
    axes = [{"name": axis, "type": "space", "unit": "micrometer"} for axis in "yx"]
    steps = [{"type": "scale", "scale": [2, 3]}, {"type": "translation", "translation": [5, 7]}]
    step = {
        "type": "sequence",
        "transformations": steps,
        "input": {"path": "0"},
        "output": {"name": "own"},
    }
    turn = {
        "type": "rotation",
        "rotation": [[0, 1], [-1, 0]],
        "input": {"name": "own"},
        "output": {"name": "lab"},
    }
    multiscale = {
        "name": "cells",
        "coordinateSystems": [{"name": system, "axes": axes} for system in ("lab", "own")],
        "coordinateTransformations": [turn],
        "datasets": [{"path": "0", "coordinateTransformations": [step]}],
    }
    attributes = {"ome": {"version": version, "multiscales": [multiscale]}, "stain": "DAPI"}
    group = pytest.importorskip("zarr").create_group(name, attributes=attributes)
    group.create_array("0", data=PIXELS, attributes={"exposure": 3})
    group.create_group("labels").create_array("nuclei", data=PIXELS // 99)


def ome_zarr_says(name):
    group = pytest.importorskip("zarr").open(name)
    attributes = [group.attrs["ome"], group.attrs["stain"], dict(group["0"].attrs)]
    return attributes, group["labels/nuclei"][:].tolist()


# The suffix, how to save and to read a file, and what a .npy made from it is said to lack.
KEPT = {
    "tiff": (".tif", save_tiff, tiff_says, "tags 42112 (GDAL_METADATA), 65000"),
    "bigtiff": (
        ".tif",
        lambda name: save_tiff(name, bigtiff=True, byteorder=">"),
        tiff_says,
        "XMP",
    ),
    "jpeg": (".jpg", save_jpeg, jpeg_says, "APP1 (FLIR)"),
    "png": (".png", save_png, png_says, "prVt"),
    "webp": (".webp", save_webp, webp_says, "PSAI"),
    "gif": (".gif", save_gif, gif_says, "MYSCOPE"),
    "pnm": (".pgm", save_pnm, pnm_says, "comment"),
    "hdf5": (".h5:/scan/image", save_hdf5, hdf5_says, "names, site, stage"),
    "plain zarr": (".zarr", save_plain_zarr, plain_zarr_says, "pixel_um"),
    "ome-zarr": (".zarr", save_ome_zarr, ome_zarr_says, "stain, exposure, translation and labels"),
}


@pytest.mark.parametrize(("suffix", "save", "says", "lacking"), KEPT.values(), ids=KEPT)
def test_everything_is_kept_or_named(degrade, suffix, save, says, lacking):
    save(f"a{suffix}")
    for source, target in ("ab", "ab", "bc"):  # An output is replaced, and is an input in turn.
        degrade(source + suffix, "-o", target + suffix)
        assert says(target + suffix) == says(f"a{suffix}")
    assert not any(STALE in path.read_bytes() for path in Path().glob("b.*") if path.is_file())
    assert lacking in degrade(f"a{suffix}", "-o", "d.npy").stderr


@pytest.mark.parametrize(
    ("kind", "named"),
    [("jpeg", "second picture"), ("png", "prVt"), ("webp", "PSAI"), ("tiff", "65001")],
)
def test_inpaint_keeps_nothing_that_could_show_what_it_took_out(folder, kind, named):
    suffix, save, *_ = KEPT[kind]
    save(f"a{suffix}")
    with pytest.warns(match=named):
        paint_out(f"a{suffix}", f"b{suffix}")
    written = Path(f"b{suffix}").read_bytes()
    assert BLOB not in written and b"a video" not in written


def test_a_preview_among_further_pictures_goes_and_a_gain_map_stays_aligned(degrade):
    exif, others = Image.Exif(), [PICTURE.resize((8, 8)), PICTURE.resize((12, 8))]
    exif[274] = 6
    PICTURE.save("a.jpg", "MPO", save_all=True, append_images=others, exif=exif)
    with Image.open("a.jpg") as image:
        entry = struct.pack("<II", 0, image.mpinfo[0xB002][1]["Size"])
    preview = struct.pack("<I", 0x010001) + entry[4:]
    Path("a.jpg").write_bytes(Path("a.jpg").read_bytes().replace(entry, preview, 1))
    degrade("a.jpg", "-o", "b.jpg")
    with Image.open("b.jpg") as image:
        assert (image.n_frames, image.size, image.getexif()[274]) == (2, PICTURE.size, 6)
        first_length = image.mpinfo[0xB002][0]["Size"]
        image.seek(1)
        assert image.size == (12, 8)
    assert Image.open(io.BytesIO(Path("b.jpg").read_bytes()[first_length:])).size == (12, 8)


@pytest.mark.parametrize("outside", [False, True])
def test_makers_notes_are_moved_intact_or_named(degrade, outside):
    def with_note(offset):
        exif = Image.Exif()
        exif[34665] = {37500: struct.pack(">HHHII4x", 1, 6, 2, 8, offset) + b"Lens 50\0"}
        return exif.tobytes()

    PICTURE.save("a.jpg", exif=with_note(8 if outside else with_note(0).index(b"Lens") - 6))
    assert ("maker's notes" in degrade("a.jpg", "-o", "b.tif").stderr) == outside
    degrade("b.tif", "-o", "c.jpg")
    with Image.open("b.tif") as tiff, Image.open("c.jpg") as jpeg:
        for image, block in ((tiff, Path("b.tif").read_bytes()), (jpeg, jpeg.info["exif"][6:])):
            note = image.getexif().get_ifd(34665).get(37500)
            assert (
                note is None if outside else block.startswith(b"Lens", int.from_bytes(note[10:14]))
            )


@pytest.mark.parametrize("code", [33560, 37706])
def test_a_structure_that_a_tag_points_to_moves_with_it(degrade, code):
    def save(offset):
        tifffile.imwrite("a.tif", PIXELS, extratags=[(code, "I", 1, offset)], **PAGES)
        return Path("a.tif").stat().st_size

    start = save(0)
    if code == 33560:  # Olympus: a block with the pixel size, then the table that points to it.
        block = struct.pack("<10xhdd", -9, 2.5, 2.5).ljust(112, b"\0")
        structure = block + b"SIS0".ljust(58, b"\0") + struct.pack("<HhhI", 1, 1, 1, start)
    else:
        header = np.zeros(1, tifffile.TIFF.TVIPS_HEADER_V1)
        header["Version"], header["CommentV1"] = 1, b"grid 2.5"
        block, structure = b"", header.tobytes()
    save(start + len(block))
    Path("a.tif").write_bytes(Path("a.tif").read_bytes() + structure)
    degrade("a.tif", "-o", "b.tif")
    with tifffile.TiffFile("a.tif") as before, tifffile.TiffFile("b.tif") as after:
        old, new = (file.pages.first.tags[code].value for file in (before, after))
    assert new == old and "2.5" in str(new)


VALUES = {"B": st.integers(0, 255), "h": st.integers(-9, 9), "I": st.integers(0, 2**32 - 1)}
VALUES["d"] = st.floats(-1e9, 1e9)
TAG = st.sampled_from(list(VALUES)).flatmap(
    lambda kind: st.tuples(st.just(kind), st.lists(VALUES[kind], min_size=1, max_size=9))
)


@given(
    st.lists(st.dictionaries(st.integers(65000, 65009), TAG), min_size=1, max_size=3),
    st.booleans(),
    st.sampled_from("<>"),
)
@settings(max_examples=10)
def test_any_private_tags_stay_on_their_pages(folder, pages, big, order):
    def private_tags(name):
        with tifffile.TiffFile(name) as file:
            tags = [page.aspage().tags for page in file.pages]
            return [[tag.astuple()[:4] for tag in page if tag.code >= 65000] for page in tags]

    with tifffile.TiffWriter("a.tif", bigtiff=big, byteorder=order) as file:
        for tags in pages:
            extra = [(code, kind, len(values), values) for code, (kind, values) in tags.items()]
            file.write(PIXELS, extratags=extra, **PAGES)
    paint_out("a.tif", "b.tif")
    assert private_tags("b.tif") == private_tags("a.tif")


def test_each_of_tifffiles_series_keeps_its_notes(degrade):
    with tifffile.TiffWriter("a.tif") as file:
        for exposure in (10, 20):
            file.write(PIXELS, metadata={"exposure": exposure})
    degrade("a.tif", "-o", "b.tif")
    with tifffile.TiffFile("b.tif") as file:
        assert [json.loads(page.aspage().description)["exposure"] for page in file.pages] == [
            10,
            20,
        ]
        assert file.series[0].shape == (2, *PIXELS.shape)


def test_each_page_is_read_by_its_own_tags(folder, plane):
    ramp = np.tile(np.arange(255, -1, -1, dtype="u2") * 257, (3, 1))
    pages = {  # tifffile compares only pages 0, 1, 7 and the last.
        2: (255 - PIXELS, {"photometric": "miniswhite"}),
        3: (PIXELS[::-1, ::-1], {"extratags": [(274, "H", 1, 3)]}),
        4: (np.rot90(PIXELS), {"extratags": [(274, "H", 1, 6)]}),
        5: (255 - PIXELS, {"photometric": "palette", "colormap": ramp}),
    }
    with tifffile.TiffWriter("a.tif") as file:
        for stored, options in (pages.get(number, (PIXELS, {})) for number in range(9)):
            file.write(stored, **PAGES | options)
    assert_array_equal([plane("a.tif", number).pixels[..., 0] for number in range(9)], [PIXELS] * 9)


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.gif", "a.bmp"])
def test_a_grey_palette_is_grey(folder, plane, name):
    image = Image.fromarray(255 - PIXELS)
    image.putpalette(np.arange(255, -1, -1, dtype="u1").repeat(3).tobytes())
    image.save(name)
    assert_array_equal(plane(name).pixels, PIXELS[..., None])


@pytest.mark.parametrize("is_zeiss", [False, True])
def test_one_colour_makes_a_palette_coloured_unless_it_is_for_zeiss_annotations(folder, is_zeiss):
    table = np.tile(np.arange(256, dtype="u2") * 257, (3, 1))
    table[:, 18] = 0, 65535, 0
    tags = [(34118, "s", 0, "AP_MAG\r\nMag = 5 K X")] * is_zeiss
    tifffile.imwrite("a.tif", PIXELS, photometric="palette", colormap=table, extratags=tags)
    assert read_layout("a.tif").channels == (1 if is_zeiss else 3)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_one_bit_stays_one_bit_when_it_is_inpainted(folder, name):
    Image.fromarray(PIXELS > 128).save(name)
    paint_out(name, f"b{name}")
    with Image.open(f"b{name}") as image:
        assert image.mode == "1"
        assert np.asarray(image)[:4].all()
        assert_array_equal(np.asarray(image)[4:], PIXELS[4:] > 128)


@pytest.mark.parametrize("pages", [1, 2])
def test_an_internal_mask_is_used_and_kept(degrade, pages):
    masks = [np.add(*np.indices(PIXELS.shape)) > 9 * (page + 1) for page in range(pages)]
    with tifffile.TiffWriter("a.tif") as file:
        for valid in masks:
            file.write(PIXELS, **PAGES)
            file.write(valid, photometric="mask", subfiletype=4, metadata=None)
    assert not degrade("a.tif", "-o", "b.tif").stderr
    with tifffile.TiffFile("b.tif") as file:
        stored = [page.asarray() for page in file.pages]
    assert_array_equal(stored[1::2], masks)
    for pixels, valid in zip(stored[::2], masks, strict=True):
        assert (pixels != PIXELS)[valid].any() and (pixels == PIXELS)[~valid].all()
    assert "internal mask" in degrade("a.tif", "-o", "b.npy").stderr


def test_a_version_of_ome_zarr_that_is_not_known_is_refused(degrade):
    save_ome_zarr("a.zarr", "0.7")
    assert "OME-Zarr 0.7" in degrade("a.zarr", "-o", "b.zarr", status=1).stderr
    save_ome_zarr("c.zarr")
    assert read_layout("c.zarr").metadata["calibration"]["X"] == [3, "micrometer"]


def test_side_files_are_outputs_like_any_other(degrade):
    Path("in").mkdir(), PICTURE.save("in/a.tif")
    world, notes = Path("in/a.TFW"), Path("in/a.tif.aux.xml")
    world.write_text("1\n0\n0\n-1\n5\n7\n")
    notes.write_text('<PAMDataset><SRS>x</SRS><MDI key="STATISTICS_MEAN">9</MDI></PAMDataset>')
    line = ["in", "-o", "out", "--format", "png", "--skip-existing"]
    (planned,) = degrade(*line, "--dry-run", "--json").records
    assert planned["side_files"] == ["out/a.pgw", "out/a.png.aux.xml"] and not Path("out").exists()
    assert degrade(*line).stdout == "out/a.png\n"
    assert Path("out/a.png.aux.xml").read_text() == "<PAMDataset><SRS>x</SRS></PAMDataset>"
    assert not degrade(*line).stdout
    for change in (
        Path("out/a.pgw").unlink,
        lambda: world.write_text("2\n0\n0\n-2\n5\n7\n"),
        notes.unlink,
    ):
        change()
        assert degrade(*line).stdout and Path("out/a.pgw").read_text() == world.read_text()
    assert not Path("out/a.png.aux.xml").exists()
    Path("out/a.pgw").write_text("mine")
    assert "a.pgw was changed" in degrade(*line[:-1], status=2).stderr
    assert Path("out/a.pgw").read_text() == "mine"
    degrade(*line[:-1], "--overwrite")
    assert Path("out/a.pgw").read_text() == world.read_text()
    assert "a.TFW" in degrade("in/a.tif", "-o", "b.npy").stderr


@pytest.mark.parametrize(
    ("chunk", "named"),
    [
        ((b"gAMA", struct.pack(">I", 45455)), None),
        ((b"gAMA", struct.pack(">I", 100000)), "PNG chunk gAMA"),
        ((b"tEXt", b"Author\0A. N. Other"), "PNG chunk tEXt (Author)"),
    ],
)
def test_a_converted_png_names_only_what_says_something(degrade, chunk, named):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"tIME", struct.pack(">H5B", 2020, 1, 2, 3, 4, 5))
    chunks.add(b"sRGB", b"\0"), chunks.add_text("date:modify", "2020-01-02")
    chunks.add(*chunk)
    PICTURE.save("a.png", pnginfo=chunks)
    said = degrade("a.png", "-o", "b.tif").stderr
    assert f"the input's {named}\n" in said if named else not said
