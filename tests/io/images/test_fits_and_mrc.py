"""FITS and MRC, as astropy and mrcfile write and read them."""

import io
from pathlib import Path

import mrcfile
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal

from dictlearn_cli.io.images import open_image, read_layout, write_picture
from dictlearn_cli.io.provenance import stored_record
from dictlearn_cli.settings.errors import InputError


@pytest.fixture
def degrade(dictlearn, folder):
    """With too little noise to change an integer, unless `sigma` is given."""
    return lambda source, target, *flags, sigma=1e-4: dictlearn(
        "degrade", source, "-o", target, "--sigma", sigma, *flags
    )


def table():
    return fits.BinTableHDU.from_columns([fits.Column("flux", "E", array=[1, 2])], name="STARS")


@pytest.mark.parametrize("name", ["b.fits", "b.fits.gz"])
def test_every_extension_stays_and_only_science_images_change(degrade, noise, name):
    chips, flags = noise((2, 9, 11), "uint16") // 2 + 1000, noise((9, 11), "int16")
    hdus = [fits.PrimaryHDU(header=fits.Header({"OBJECT": "M31", "EXPTIME": 30.0}))]
    hdus += [fits.ImageHDU(chips[0], fits.Header({"CRVAL1": 10.7, "DATAMAX": 9}), "SCI")]
    hdus += [fits.ImageHDU(flags, name="DQ"), fits.CompImageHDU(chips[1], name="SCI"), table()]
    fits.HDUList(hdus).writeto("a.fits", checksum=True)
    degrade("a.fits", "first.fits", sigma=20), degrade("first.fits", name)
    with fits.open(name, checksum=True) as after:
        after.verify("exception")
        assert [hdu.name for hdu in after] == ["PRIMARY", "SCI", "DQ", "SCI", "STARS"]
        assert after[0].header["OBJECT"] == "M31" and after[1].header["CRVAL1"] == 10.7
        assert not {"CHECKSUM", "DATAMAX"} & {*after[0].header, *after[1].header}
        assert str(after[0].header["HISTORY"]).count("dictlearn-seal") == 1
        for at, chip in zip((1, 3), chips, strict=True):
            assert (
                after[at].data.dtype == "uint16" and 10 < np.std(1.0 * after[at].data - chip) < 30
            )
        assert_array_equal(after[2].data, flags)
        assert after[4].data["flux"].tolist() == [1, 2]
    assert stored_record(name)["command"] == "degrade"


def test_unlike_extensions_get_a_file_each(degrade, noise):
    primary = fits.PrimaryHDU(noise((9, 11), "int16"), fits.Header({"OBJECT": "M31"}))
    images = [fits.ImageHDU(noise((8, 8), "int32"), name=name) for name in ("SCI", "ERR")]
    fits.HDUList([primary, table(), *images]).writeto("a.fits")
    degrade("a.fits", "out/")
    with fits.open("out/a-0.fits") as first, fits.open("out/a-2.fits") as second:
        assert [hdu.name for hdu in first] == ["PRIMARY", "STARS"]
        assert [hdu.name for hdu in second] == ["PRIMARY", "STARS", "SCI", "ERR"]
        assert second[0].data is None and second[0].header["OBJECT"] == "M31"
        assert_array_equal(first[0].data, primary.data)
        assert_array_equal(second["SCI"].data, images[0].data)


@pytest.mark.parametrize(("slope", "intercept"), [(0.25, 100), (1, 32768)])
def test_scaled_integers_and_blanks(degrade, plane, noise, slope, intercept):
    hdu = fits.PrimaryHDU(stored := noise((9, 11), "int16") // 2)
    stored[2, 3] = -32768
    hdu.header.update(BSCALE=slope, BZERO=intercept, BLANK=-32768)
    hdu.writeto("a.fits")
    values = plane("a.fits").pixels[..., 0]
    assert_array_equal(values[0], stored[0] * float(slope) + intercept)
    assert np.isnan(values[2, 3]) or values[2, 3] == read_layout("a.fits").nodata
    degrade("a.fits", "b.fits")
    assert_array_equal(fits.getdata("b.fits", do_not_scale_image_data=True), stored)
    degrade("a.fits", "c.fits", "--dtype", "float32")
    assert_allclose(fits.getdata("c.fits")[0], values[0], atol=0.01)
    assert np.isnan(fits.getdata("c.fits")[2, 3])


@pytest.mark.parametrize(
    ("shape", "dtype"), [((9, 11, 3), "uint8"), ((9, 11), "int8"), ((9, 11, 2), "uint32")]
)
def test_other_images_become_fits(rewrite, noise, shape, dtype):
    np.save("a.npy", stored := noise(shape, dtype))
    rewrite("a.npy", "b.fits")
    planes = np.moveaxis(np.atleast_3d(stored), 2, 0).squeeze()
    assert_array_equal(fits.getdata("b.fits"), planes, strict=True)
    assert read_layout("b.fits").colour == (shape[-1] == 3)


def test_a_table_is_passed_over_and_a_cut_file_fails(dictlearn, folder, noise):
    Path("in").mkdir()
    table().writeto("in/stars.fits")
    images = [fits.ImageHDU(noise((40, 40), "int16")) for _ in range(2)]
    fits.HDUList([fits.PrimaryHDU(), *images]).writeto("in/a.fits")
    assert not dictlearn("degrade", "in", "-o", "out", "--sigma", 1).stderr
    whole = Path("in/a.fits").read_bytes()
    for lost in (4000, 7000):  # into the last image, and into its header
        Path("cut.fits").write_bytes(whole[:-lost])
        with pytest.raises(InputError, match="cut short"):
            read_layout("cut.fits")


@pytest.mark.parametrize("dtype", ["int8", ">i2", "uint16", "float16", "float32"])
def test_mrc_keeps_its_headers_and_gets_true_statistics(degrade, noise, dtype):
    # A width of 348 makes the file begin as a NIfTI does.
    with mrcfile.new("a.mrc", stored := noise((3, 8, 348), dtype)) as file:
        file.voxel_size, file.header.origin = (1.5, 2, 3), (4, 5, 6)
        file.set_extended_header(np.frombuffer(b"tilt angles", "V1"))
        file.header.exttyp = b"SERI"
    layout = read_layout("a.mrc")
    assert layout.axes == "ZYX" and layout.metadata["calibration"]["Z"] == [3, "angstrom"]
    degrade("a.mrc", "first.mrc", sigma=5), degrade("first.mrc", "b.mrc")
    with mrcfile.open("b.mrc") as file:
        assert file.voxel_size.item() == (1.5, 2, 3) and file.header.origin.item() == (4, 5, 6)
        extended = file.extended_header.tobytes()
        assert extended.startswith(b"tilt angles") and extended.count(b"dictlearn-seal") == 1
        assert file.data.dtype == stored.dtype and 3 < np.std(file.data.astype(float) - stored) < 7
        values = file.data.astype(float)
        statistics = [file.header[key] for key in ("dmin", "dmax", "dmean", "rms")]
        assert_allclose(statistics, [values.min(), values.max(), values.mean(), values.std()], 1e-5)


@pytest.mark.filterwarnings("ignore:Map ID")
def test_old_bytes_are_unsigned_and_particles_are_no_volume(degrade, noise):
    with mrcfile.new("a.mrcs", (stored := noise((4, 9, 11))).view("int8")) as file:
        file.header.dmax, file.header.map, file.voxel_size = 255, b"", 1
    with open_image("a.mrcs") as image:
        assert image.layout.axes == "RYX" and "calibration" not in image.layout.metadata
        assert_array_equal(image.plane(2).pixels[..., 0], stored[2], strict=True)
    degrade("a.mrcs", "b.mrcs")
    assert_array_equal(mrcfile.read("b.mrcs").view("uint8"), stored)


def test_other_images_become_mrc(rewrite, noise):
    metadata = {"axes": "ZYX", "spacing": 3, "unit": "nm"}
    stored = noise((2, 9, 11))
    tifffile.imwrite("a.tif", stored, imagej=True, resolution=(4, 2), metadata=metadata)
    rewrite("a.tif", "b.mrc")
    assert mrcfile.validate("b.mrc", io.StringIO())
    with mrcfile.open("b.mrc") as file:
        assert_array_equal(file.data, stored)
        assert file.voxel_size.item() == pytest.approx((2.5, 5, 30))
    with pytest.raises(InputError, match="--dtype float32"):
        write_picture("c.mrc", noise((9, 11), "float64"))
