"""DICOM, as pydicom writes and reads it."""

from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.pixels import apply_modality_lut

from dictlearn_cli.io.images import Raster, open_image, read_layout, write_image, write_picture


def scan(stored, bits=None, **attributes):
    dataset = Dataset()
    dataset.update({"PatientName": "Doe^Jane", "InstitutionName": "St Elsewhere", "Modality": "CT"})
    dataset.update({"StudyInstanceUID": "1.2.3", "SeriesInstanceUID": "1.2.3.4"})
    dataset.update(
        {"SOPClassUID": uid.CTImageStorage, "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"]}
    )
    colours = "RGB" if stored.shape[-1] == 3 else "MONOCHROME2"
    dataset.set_pixel_data(stored, colours, bits or 8 * stored.itemsize)
    dataset.update(attributes)
    return dataset


def save(path, dataset):
    Path(path).parent.mkdir(exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)


def test_slices_without_a_suffix_become_one_new_series_of_the_study(dictlearn, folder, noise):
    for name, series in ("IM1", "1.2.3.4"), ("1.2.840.2", "1.2.3.4"), ("other.img", "1.2.3.5"):
        dataset = scan(noise((9, 11), "uint16") >> 4, 12, SeriesInstanceUID=series)
        dataset.update({"LargestImagePixelValue": 7, "IconImageSequence": [Dataset()]})
        dataset["LargestImagePixelValue"].VR = "US"
        dataset.private_block(0x29, "MAKER", create=True).add_new(1, "LO", "kept")
        save(f"in/{name}", dataset)
    save("in/report", scan(noise((9, 11)), SOPClassUID=uid.BasicTextSRStorage))
    for output, sigma in ("a", 300), ("again", 300), ("b", 200):
        assert not dictlearn("degrade", "in", "-o", output, "--sigma", sigma).stderr
    assert sorted(path.name for path in Path("a").iterdir()) == ["1.2.840.2", "IM1", "other.img"]
    assert Path("a/IM1").read_bytes() == Path("again/IM1").read_bytes()
    names = "in/IM1", "a/IM1", "a/1.2.840.2", "a/other.img", "b/IM1"
    old, new, neighbour, *others = every = list(map(pydicom.dcmread, names))
    assert {one.StudyInstanceUID for one in every} == {"1.2.3"}
    assert len({one.SOPInstanceUID for one in every}) == 5 and new.SOPInstanceUID.is_valid
    assert new.SeriesInstanceUID == neighbour.SeriesInstanceUID
    assert len({one.SeriesInstanceUID for one in (old, new, *others)}) == 4
    assert new.file_meta.MediaStorageSOPInstanceUID == new.SOPInstanceUID
    assert new.SourceImageSequence[0].ReferencedSOPInstanceUID == old.SOPInstanceUID
    assert new.ImageType == ["DERIVED", "PRIMARY", "AXIAL"] and new[0x29, 0x1001].value == "kept"
    assert "IconImageSequence" not in new and "LargestImagePixelValue" not in new
    assert np.frombuffer(new.PixelData, "<u2").max() == 4095


@pytest.mark.parametrize("slope", [1, 0.5])
def test_values_are_rescaled_and_padding_stays_apart(dictlearn, folder, plane, rng, slope):
    stored = rng.integers(-1985, -1900, (20, 20), "int16")
    stored[:5], stored[5] = -2000, -1995
    dataset = scan(stored, 12, RescaleSlope=slope, RescaleIntercept=-1024, PixelSpacing=[2, 3])
    dataset.add_new("PixelPaddingValue", "SS", -2000)
    dataset.add_new("PixelPaddingRangeLimit", "SS", -1990)
    save("a.dcm", dataset)
    layout, values = read_layout("a.dcm"), plane("a.dcm").pixels[..., 0]
    assert layout.metadata["calibration"] == {"X": [3, "millimeter"], "Y": [2, "millimeter"]}
    assert_array_equal(values[6:], stored[6:] * slope - 1024)
    assert (values[:6] == layout.nodata).all()
    dictlearn("degrade", "a.dcm", "-o", "b.dcm", "--sigma", 5)
    after = pydicom.dcmread("b.dcm")
    assert (after.pixel_array[:6] == -2000).all() and (abs(after.pixel_array[6:] + 1995) > 5).all()
    assert 4 < np.std(apply_modality_lut(after.pixel_array, after)[6:] - values[6:]) < 6


def test_each_frame_has_its_own_rescale(dictlearn, folder, plane, noise):
    groups = [Dataset(), Dataset()]
    for slope, group in enumerate(groups, 2):
        group.PixelValueTransformationSequence = [Dataset()]
        group.PixelValueTransformationSequence[0].RescaleSlope = slope
    stored = noise((2, 9, 11), "uint16")
    save("a.dcm", scan(stored, PerFrameFunctionalGroupsSequence=groups))
    assert_array_equal(plane("a.dcm", 1).pixels[..., 0], 3.0 * stored[1])
    dictlearn("degrade", "a.dcm", "-o", "b.dcm", "--sigma", 0.01)
    assert_array_equal(pydicom.dcmread("b.dcm").pixel_array, stored)


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (
            uid.JPEGLosslessSV1,
            lambda one: imagecodecs.jpeg8_encode(one, lossless=True, bitspersample=12),
        ),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, lambda one: imagecodecs.jpeg2k_encode(one, 0, codecformat="j2k")),
    ],
)
def test_a_compressed_film(dictlearn, folder, noise, syntax, encode):
    dataset = scan(stored := noise((3, 16, 18), "uint16") >> 4, 12, FrameTime=40)
    dataset.PixelData = encapsulate([bytes(encode(one)) for one in stored], has_bot=False)
    dataset.file_meta.TransferSyntaxUID = syntax
    save("a.dcm", dataset)
    with open_image("a.dcm") as image:
        assert image.layout.axes == "TYX"
        assert_array_equal(image.plane(2).pixels[..., 0], stored[2])
    dictlearn("degrade", "a.dcm", "-o", "b.dcm", "--sigma", 0.01)
    assert_array_equal(pydicom.dcmread("b.dcm").pixel_array, stored)


@pytest.mark.parametrize(
    "name", ["MR_small_bigendian.dcm", "MR_small_implicit.dcm", "SC_rgb_dcmtk_+eb+cy+np.dcm"]
)
def test_samples_that_come_with_pydicom(dictlearn, folder, name):
    source = Path(pydicom.__file__).parent / "data" / "test_files" / name
    dictlearn("degrade", source, "-o", "b.dcm", "--sigma", 0.01)
    assert_array_equal(pydicom.dcmread("b.dcm").pixel_array, pydicom.dcmread(source).pixel_array)


def test_codes_and_what_is_made_of_them_name_no_patient(dictlearn, folder, noise):
    save(
        "a.dcm",
        scan(noise((16, 16), "uint16"), RescaleSlope=0.5, PhotometricInterpretation="MONOCHROME1"),
    )
    dictlearn("encode", "a.dcm", "-d", "dct", "-o", "codes.h5")
    dictlearn("reconstruct", "codes.h5", "-o", "b.dcm")
    for name in ("codes.h5", "b.dcm"):
        assert not any(word in Path(name).read_bytes() for word in (b"Doe", b"Elsewh", b"1.2.3.4"))
    rebuilt = pydicom.dcmread("b.dcm")
    assert rebuilt.PatientName == "" and rebuilt.PhotometricInterpretation == "MONOCHROME1"


def test_a_slope_grows_to_hold_a_sharpened_peak(folder, noise):
    save("a.dcm", scan(noise((9, 11), "uint16"), RescaleSlope=0.25, RescaleIntercept=0))
    with open_image("a.dcm") as image:
        write_image(
            "b.dcm", image.layout, [Raster(tripled := 3 * image.plane().pixels)], source=image
        )
    after = pydicom.dcmread("b.dcm")
    assert_allclose(apply_modality_lut(after.pixel_array, after), tripled[..., 0], atol=0.5)


def test_a_calibrated_film_from_another_format(rewrite, noise):
    metadata = {"axes": "TYX", "unit": "mm", "finterval": 0.04}
    stored = noise((2, 9, 11))
    tifffile.imwrite("a.tif", stored, imagej=True, resolution=(4, 2), metadata=metadata)
    rewrite("a.tif", "b.dcm")
    after = pydicom.dcmread("b.dcm")
    assert (after.PixelSpacing, after.FrameTime) == ([0.5, 0.25], 40)
    assert_array_equal(after.pixel_array, stored)


def test_floats_are_spread_over_16_bits(folder, noise):
    write_picture("a.dcm", values := noise((9, 11), "float32"))
    dataset = pydicom.dcmread("a.dcm")
    found = apply_modality_lut(dataset.pixel_array, dataset)
    assert_allclose(found, values, atol=np.ptp(values) / 65535)


def test_an_output_that_was_anonymised_is_not_taken_for_cut_short(dictlearn, folder, noise):
    save("a.dcm", scan(noise((9, 11))))
    command = "degrade", "a.dcm", "-o", "b.dcm", "--sigma", 3
    dictlearn(*command)
    edited = pydicom.dcmread("b.dcm")
    edited.PatientName = ""
    edited.save_as("b.dcm")
    assert "was changed" in dictlearn(*command, status=2).stderr
