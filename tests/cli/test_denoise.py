from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

import dictlearn_cli


def test_a_mixed_folder_is_cleaned_with_no_flags(dictlearn, folder, picture):
    shapes = {"grey.png": (96, 96), "sub/colour.tif": (96, 96, 3)}
    for name, shape in shapes.items():
        picture(f"in/{name}", shape, sigma=15)
    result = dictlearn("denoise", "in", "-o", "out", "--json", "-v")
    for record, (name, shape) in zip(result.records, shapes.items(), strict=True):
        cleaned = np.asarray(Image.open(f"out/{name}"))
        assert peak_signal_noise_ratio(picture("clean.png", shape), cleaned) > 32
        assert record["sigma"] == pytest.approx([15] * len(record["sigma"]), rel=0.15)
        assert f"{record['model']} noise, sigma {record['sigma'][0]:.4g}" in result.stderr


def test_the_command_agrees_with_the_python_function_and_spares_alpha(dictlearn, folder, picture):
    noisy = picture("a.png", (30, 40, 4), sigma=15)
    dictlearn("denoise", "a.png", "-o", "b.png", "--sigma", 15, "--quality", "fast")
    expected = dictlearn_cli.denoise(noisy[..., :3], sigma=15, quality="fast")
    written = np.asarray(Image.open("b.png"))
    assert np.array_equal(written[..., :3], np.rint(expected).clip(0, 255))
    assert np.array_equal(written[..., 3], noisy[..., 3])


@pytest.mark.parametrize("dtype", ["uint16", "int8", "int32", "uint32", "float32", "float64"])
def test_sigma_0_changes_nothing(dictlearn, folder, dtype):
    pixels = np.random.default_rng(0).integers(-(2**30), 2**30, (9, 12, 10)).astype(dtype)
    np.save("a.npy", pixels)
    dictlearn("denoise", "a.npy", "-o", "b.npy", "--sigma", 0)
    assert np.load("b.npy").tobytes() == pixels.tobytes()


def test_stack_planes_takes_each_alone_at_any_thread_count(dictlearn, folder, picture):
    planes = [picture("p.png", (32, 32), seed, 10).astype(np.uint16) * 16 for seed in range(5)]
    metadata = {"axes": "ZYX", "spacing": 0.5}
    tifffile.imwrite("stack.tif", np.array(planes), imagej=True, metadata=metadata)
    tifffile.imwrite("plane.tif", planes[3])
    for threads in (1, 2):
        line = ("denoise", "stack.tif", "-o", f"{threads}.tif", "--threads", threads, "--json")
        assert len(dictlearn(*line, "--stack", "planes").records[0]["noise"]) == 5
    dictlearn("denoise", "plane.tif", "-o", "alone.tif")
    assert Path("1.tif").read_bytes() == Path("2.tif").read_bytes()
    with tifffile.TiffFile("1.tif") as stack:
        assert np.array_equal(stack.asarray()[3], tifffile.imread("alone.tif"))
        assert stack.imagej_metadata["spacing"] == 0.5


def test_the_channels_of_a_microscope_are_not_mixed_as_colours(dictlearn, folder, picture):
    channels = np.array([picture("p.png", (32, 32), seed, 10) for seed in range(3)])
    tifffile.imwrite("a.tif", channels, imagej=True, metadata={"axes": "CYX"})
    dictlearn("denoise", "a.tif", "-o", "b.tif", "--sigma", 10)
    dictlearn("denoise", "p.png", "-o", "alone.png", "--sigma", 10)
    alone = np.asarray(Image.open("alone.png"), int)
    assert np.abs(tifffile.imread("b.tif")[2] - alone).max() <= 1


def test_a_3d_dictionary_works_on_volumes(dictlearn, folder, picture):
    clean = np.array([picture("p.png", (24, 24))] * 8, np.float32)
    noisy = clean + np.random.default_rng(0).normal(0, 10, clean.shape).astype(np.float32)
    np.save("clean.npy", clean), np.save("noisy.npy", noisy)
    dictlearn("train", "clean.npy", "--patch-size", "4x4x4", "--atoms", 32, "--steps", 20)
    line = ("denoise", "noisy.npy", "-o", "out.npy", "-d", "dictionary.h5", "--sigma", 10, "--json")
    assert len(dictlearn(*line).records[0]["noise"]) == 1
    assert np.std(np.load("out.npy") - clean) < 5


def test_a_bad_dictionary_is_one_error_and_is_never_overwritten(dictlearn, folder, picture):
    picture("in/a.png"), picture("in/b.png")
    result = dictlearn("denoise", "in", "-o", "out", "-d", "none.h5", status=1)
    assert (result.stderr.count("\n"), "none.h5" in result.stderr) == (1, True)
    np.save("atoms.npy", np.eye(64))
    result = dictlearn("denoise", "in/a.png", "-o", "atoms.npy", "-d", "atoms.npy", status=2)
    assert "would overwrite the input atoms.npy" in result.stderr


@pytest.mark.parametrize(
    ("dtype", "top", "flags", "refused"),
    [
        ("float32", 1, ["-o", "b.png", "--dtype", "uint8"], True),
        ("uint16", 500, ["-o", "b.jpg"], True),
        ("float32", 255, ["-o", "b.png", "--dtype", "uint8"], False),
        ("uint16", 3, ["-o", "b.png", "--dtype", "uint8"], False),
    ],
)
def test_a_picture_that_rounding_wipes_out_is_refused(
    dictlearn, folder, dtype, top, flags, refused
):
    tifffile.imwrite("a.tif", np.linspace(0, top, 400).reshape(20, 20).astype(dtype))
    result = dictlearn("denoise", "a.tif", "--sigma", 0, *flags, status=int(refused))
    assert ("to keep the picture" in result.stderr) == refused != Path(flags[1]).exists()


def test_pictures_of_other_formats_are_not_passed_over_in_silence(dictlearn, folder, picture):
    picture("in/a.png")
    for name in "b.JXL", "c.jxl", "notes.txt":
        Path("in", name).write_bytes(b"other")
    result = dictlearn("denoise", "in", "-o", "out", "--sigma", 0)
    assert result.stderr.startswith("warning: 2 files (in/b.JXL, in/c.jxl): passed over")


def test_a_listed_name_in_quotes_gets_a_hint(dictlearn, folder, picture):
    picture("a.png")
    line = "denoise", "--files-from", "-", "-o", "out/"
    assert "quotes or blanks" in dictlearn(*line, stdin=b'"a.png"\n', status=1).stderr
