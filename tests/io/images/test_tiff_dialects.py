"""OME-XML, checked by ome-types; the TIFFs of microscopes; nodata; and damage."""

import struct
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from dictlearn_cli.io.images import Raster, open_image, read_layout, write_image
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import WriteSettings

OME = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"{}>{}</OME>'


def described(path):
    """The file's OME-XML, which has to be true of its pages and to name no file."""
    ome_types = pytest.importorskip("ome_types")
    with tifffile.TiffFile(path) as file, warnings.catch_warnings(action="error"):
        model = ome_types.from_xml(file.ome_metadata, validate=False)
        claimed = []
        for pixels in (image.pixels for image in model.images):
            for block in pixels.tiff_data_blocks:
                assert block.uuid is None
                claimed += range(block.ifd, block.ifd + block.plane_count)
                page = file.pages[block.ifd].aspage()
                assert (page.imagelength, page.imagewidth) == (pixels.size_y, pixels.size_x)
                assert page.dtype == pixels.type.numpy_dtype
        assert sorted(claimed) == list(range(len(file.pages)))
    return model


def image_xml(number, blocks, depth=3, planes=""):
    data = "".join(
        f'<TiffData FirstC="{c}" FirstZ="{z}" IFD="{page}" PlaneCount="1">'
        f'<UUID FileName="{name}.ome.tif">urn:uuid:{name}</UUID></TiffData>'
        for (z, c), (name, page) in blocks.items()
    )
    return (
        f'<Image ID="Image:{number}" Name="Pos{number}"><Pixels ID="Pixels:{number}" '
        f'DimensionOrder="XYCZT" Type="uint8" SizeX="11" SizeY="9" SizeC="2" SizeZ="{depth}" '
        f'SizeT="1" PhysicalSizeX="0.2"><Channel ID="Channel:{number}:0" Name="DAPI"/>'
        f'<Channel ID="Channel:{number}:1" Name="GFP"/>{data}{planes}</Pixels></Image>'
    )


def write_ome(stored, images, root=""):
    options = {"photometric": "minisblack", "metadata": None}
    tifffile.imwrite("a.ome.tif", stored, description=OME.format(root, images), **options)


@pytest.mark.parametrize("root", ["", ' UUID="urn:uuid:a"'])
def test_planes_are_placed_by_tiff_data_and_other_positions_are_left(rewrite, noise, root):
    stored = noise((2, 3, 9, 11))
    blocks = [{(z, c): (name, 3 * c + z) for z, c in np.ndindex(3, 2)} for name in "ba"]
    write_ome(stored, image_xml(0, blocks[0]) + image_xml(1, blocks[1]), root)
    assert rewrite("a.ome.tif", "b.ome.tif").axes == "ZCYX"
    (image,) = described("b.ome.tif").images
    assert (image.name, image.pixels.channels[1].name) == ("Pos1", "GFP")
    assert_array_equal(tifffile.imread("b.ome.tif"), stored.swapaxes(0, 1))


def test_one_channel_of_a_set_keeps_its_own_name_and_planes(rewrite, noise):
    blocks = {(z, c): ("ba"[c], z) for z, c in np.ndindex(3, 2)}
    planes = "".join(f'<Plane TheZ="1" TheT="0" TheC="{c}" DeltaT="{c + 5}"/>' for c in (0, 1))
    write_ome(noise((3, 9, 11)), image_xml(0, blocks, planes=planes))
    assert rewrite("a.ome.tif", "b.ome.tif").axes == "ZYX"
    pixels = described("b.ome.tif").images[0].pixels
    assert ([one.name for one in pixels.channels], pixels.size_c) == (["GFP"], 1)
    assert [(one.the_z, one.the_c, one.delta_t) for one in pixels.planes] == [(1, 0, 6)]


def test_a_recording_that_was_stopped_keeps_its_planes_in_place(rewrite, noise):
    blocks = {divmod(page, 2): ("a", page) for page in range(5)}
    write_ome(stored := noise((5, 9, 11)), image_xml(0, blocks, depth=9))
    rewrite("a.ome.tif", "b.ome.tif")
    assert described("b.ome.tif").images[0].pixels.size_z == 3
    assert_array_equal(tifffile.imread("b.ome.tif").reshape(-1, 9, 11)[:5], stored)


@pytest.mark.parametrize("thumbnail_first", [False, True])
def test_a_thumbnail_leaves_the_description_too(rewrite, noise, thumbnail_first):
    stored = noise((2, 5, 9, 11), "uint16")
    series = [(stored, {"axes": "CZYX"}), (noise((4, 4, 3)), {"Name": "thumbnail"})]
    with tifffile.TiffWriter("a.ome.tif") as writer:
        for pixels, metadata in series[:: -1 if thumbnail_first else 1]:
            writer.write(pixels, metadata=metadata)
    layout = rewrite("a.ome.tif", "b.ome.tif")
    rewrite("a.ome.tif", "c.ome.tif")
    original = tifffile.tiffcomment("a.ome.tif")
    assert described("b.ome.tif").uuid not in original
    assert_array_equal(tifffile.imread("b.ome.tif"), stored)
    assert Path("b.ome.tif").read_bytes() == Path("c.ome.tif").read_bytes()
    # A codes file may hold the description as the input had it.
    with open_image("a.ome.tif") as image:
        write_image("d.tif", replace(layout, metadata={"ome": original}), image.rasters())
    assert len(described("d.tif").images) == 1


@pytest.mark.parametrize(
    ("axes", "ordered"),
    [("YX", "YX"), ("ZYX", "ZYX"), ("YXZ", "ZYX"), ("CTYX", "CTYX"), ("TYXS", "TYXS")],
)
def test_the_name_asks_for_ome(rewrite, noise, axes, ordered):
    stored = noise([{"Y": 9, "X": 11, "T": 2}.get(axis, 3) for axis in axes], "float32")
    np.save("a.npy", stored)
    rewrite("a.npy", "b.OME.tiff", axes=axes)
    described("b.OME.tiff")
    assert read_layout("b.OME.tiff").axes == ordered
    assert_array_equal(tifffile.imread("b.OME.tiff"), np.einsum(f"{axes}->{ordered}", stored))


def test_imagej_calibration_goes_into_ome(rewrite, noise):
    metadata = {"axes": "TZYX", "spacing": 3, "unit": "micron", "finterval": 0.5}
    tifffile.imwrite(
        "a.tif", noise((2, 5, 9, 11)), imagej=True, resolution=(4, 2), metadata=metadata
    )
    rewrite("a.tif", "b.ome.tif")
    pixels = described("b.ome.tif").images[0].pixels
    steps = pixels.physical_size_x, pixels.physical_size_y, pixels.physical_size_z
    assert (*steps, pixels.time_increment) == (0.25, 0.5, 3, 0.5)
    assert pixels.physical_size_x_unit.value == "µm"


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_lsm_keeps_its_axes_and_calibration(rewrite, noise, channels):
    stored = noise((2, 3, channels, 9, 11))
    info = np.zeros((), tifffile.TIFF.CZ_LSMINFO)
    values = {"MagicNumber": 67127628, "StructureSize": info.nbytes, "ScanType": 6}
    values |= {"VoxelSizeX": 2e-7, "VoxelSizeY": 2e-7, "VoxelSizeZ": 1e-6, "TimeIntervall": 4}
    names = [f"Dimension{name}" for name in ("Time", "Z", "Channels", "Y", "X")]
    for key, value in (values | dict(zip(names, stored.shape, strict=True))).items():
        info[key] = value
    tags = [(34412, 1, info.nbytes, info.tobytes(), True)]
    options = {"planarconfig": "separate" if channels > 1 else None, "photometric": "minisblack"}
    with tifffile.TiffWriter("a.lsm") as writer:
        for page in stored.reshape(6, channels, 9, 11):
            writer.write(page.squeeze(), metadata=None, extratags=tags, **options)
            writer.write(noise((4, 4, 3)), subfiletype=1, metadata=None)
    layout = rewrite("a.lsm", "b.tif")
    assert (layout.channels, layout.colour) == (channels, False)
    assert read_layout("b.tif").axes == layout.axes == "TZCYX".replace("C", "C" * (channels > 1))
    assert_array_equal(tifffile.imread("b.tif"), stored.squeeze())
    pixels = described("b.tif").images[0].pixels
    assert (pixels.physical_size_x, pixels.time_increment) == pytest.approx((0.2, 4))


@pytest.mark.parametrize(("distance", "axes"), [(2, "ZYX"), (0, "TYX")])
def test_stk_keeps_its_axes(rewrite, noise, distance, axes):
    stored = noise((5, 9, 11), "uint16")
    planes = [value for at in range(5) for value in (distance, 1, 2451545, 40 * at, 2451545, 0)]
    tags = [(33628, 4, 2, (0, 0), True), (33629, 4, 30, planes, True)]
    tifffile.imwrite("a.stk", stored[0], metadata=None, extratags=tags)
    with tifffile.TiffFile("a.stk") as file:
        page = file.pages.first
    with Path("a.stk").open("r+b") as file:  # MetaMorph counts planes, where TIFF counts values.
        for code, kind, count in ((33628, 4, 1), (33629, 5, 5)):
            file.seek(page.tags[code].offset)
            file.write(struct.pack("<HHI", code, kind, count))
        file.seek(page.dataoffsets[0])
        file.write(stored.tobytes())
    rewrite("a.stk", "b.tif")
    assert read_layout("b.tif").axes == axes
    assert_array_equal(tifffile.imread("b.tif"), stored)


def test_every_page_of_scanimage_is_read(rewrite, noise):
    with tifffile.TiffWriter("a.tif") as writer:
        for page in (stored := noise((12, 16, 16), "uint16")):
            writer.write(page, description="state.acq.numberOfFrames=12", metadata=None)
    rewrite("a.tif", "b.tif")
    assert_array_equal(tifffile.imread("b.tif"), stored)


@pytest.mark.parametrize("shape", [(4, 9, 11), (2, 4, 9, 11)])
def test_the_last_of_four_planes_is_not_alpha(rewrite, noise, shape):
    options = {"photometric": "rgb", "planarconfig": "separate"}  # as tifffile guesses
    tifffile.imwrite("a.tif", stored := noise(shape, "uint16"), **options)
    layout = rewrite("a.tif", "b.tif")
    assert (layout.alpha, layout.plane_count) == (False, stored.size // 99)
    assert_array_equal(tifffile.imread("b.tif"), stored)


def test_three_bands_are_no_colours(rewrite, noise):
    options = {"photometric": "minisblack", "planarconfig": "contig", "metadata": None}
    tifffile.imwrite("a.tif", noise((9, 11, 3)), **options)
    for layout in (rewrite("a.tif", "b.tif"), read_layout("b.tif")):
        assert (layout.channels, layout.colour) == (3, False)


@pytest.mark.parametrize("text", ["-9999", "nan", "-3.4028234663852886e+38", "-3.40283e+38", "0.1"])
def test_nodata_is_the_value_that_the_samples_have(rewrite, text):
    value = np.float32(np.clip(float(text), np.finfo("f4").min.item(), None))
    tifffile.imwrite("a.tif", np.full((4, 4), value), extratags=[(42113, 2, 0, text)])
    for layout in (rewrite("a.tif", "b.tif"), read_layout("b.tif")):
        assert_array_equal(layout.nodata, value.item())


def test_rounding_makes_no_pixel_nodata(folder):
    tifffile.imwrite("a.tif", np.zeros((1, 4), "f4"), extratags=[(42113, 2, 0, "-9999")])
    pixels = np.array([-9999, 0.2, -3, 90], "f4").reshape(1, 4, 1)
    write_image("b.tif", read_layout("a.tif"), [Raster(pixels)], WriteSettings("uint8"))
    assert (tifffile.imread("b.tif").tolist(), read_layout("b.tif").nodata) == ([[0, 1, 1, 90]], 0)


@pytest.mark.parametrize("fill", [b"", b"\0"])
@pytest.mark.parametrize("tile", [None, (32, 32)])
def test_jpeg_in_a_tiff_that_is_cut_short(rewrite, noise, fill, tile):
    tifffile.imwrite("a.tif", noise((64, 64, 3)), compression="jpeg", tile=tile)
    contents = Path("a.tif").read_bytes()
    Path("a.tif").write_bytes(contents[:-300] + fill * 300)
    with pytest.raises(InputError, match="cut short"):
        rewrite("a.tif", "b.tif")


def test_lost_ome_xml_is_never_passed_over(rewrite, noise):
    tifffile.imwrite("a.ome.tif", noise((2, 9, 11)), metadata={"axes": "CYX"})
    contents = Path("a.ome.tif").read_bytes()
    Path("a.ome.tif").write_bytes(contents[:-100])
    with pytest.raises(InputError, match="cut short"):
        rewrite("a.ome.tif", "b.tif")
    for damaged in (contents.replace(b"<Image", b"<<mage"), contents[:-100] + bytes(100)):
        Path("a.ome.tif").write_bytes(damaged)
        with pytest.warns(match="OME-XML is damaged"):
            rewrite("a.ome.tif", "b.tif")
