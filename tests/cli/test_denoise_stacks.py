from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import dictlearn_cli
from dictlearn_cli.arrays import chunks
from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.sequences import numbered_runs

QUICK = "--sigma", 12, "--quality", "draft"


def frames(picture, count, rng):
    return (
        rng.normal(np.broadcast_to(picture, (count, *picture.shape)), 12).clip(0, 255).astype("u1")
    )


def test_a_long_stack_is_that_of_the_function_at_any_thread_count(dictlearn, folder, grey, rng):
    noisy = frames(grey[:32, 40:72], 30, rng)
    tifffile.imwrite("a.tif", noisy, imagej=True, metadata={"axes": "TYX", "finterval": 0.5})
    for threads in (1, 3):
        line = "denoise", "a.tif", "-o", f"{threads}.tif", "--dtype", "float32", "--json"
        [record] = dictlearn(*line, "--quality", "fast", "--threads", threads).records
    assert Path("1.tif").read_bytes() == Path("3.tif").read_bytes()
    assert record["stack"] and record["noise"] == [record["noise"][0]] * 30
    with tifffile.TiffFile("1.tif") as file:
        assert file.imagej_metadata["finterval"] == 0.5
        expected = dictlearn_cli.denoise(noisy, axes="TYX", quality="fast")
        assert np.array_equal(file.asarray(), expected)


def test_series_are_separate_stacks(dictlearn, folder, grey, rng):
    series = frames(grey[:32, :32], 8, rng).reshape(2, 4, 32, 32)
    with tifffile.TiffWriter("a.ome.tif") as file:
        for one in series:
            file.write(one, photometric="minisblack", metadata={"axes": "TYX"})
    dictlearn("denoise", "a.ome.tif", "-o", "b.npy", "--dtype", "float32", *QUICK)
    alone = dictlearn_cli.denoise(series[1], axes="TYX", sigma=12, quality="draft")
    assert np.array_equal(np.load("b.npy")[1], alone)


def test_a_colour_animation_keeps_its_alpha_and_what_that_hides(dictlearn, folder, colour, rng):
    clean = colour[40:80, 60:100]
    noisy = np.concatenate([frames(clean, 6, rng), np.full((6, 40, 40, 1), 200, "u1")], axis=3)
    noisy[:, :5, :, 3] = 0
    tifffile.imwrite("a.tif", noisy, photometric="rgb", extrasamples=["unassalpha"])
    for way in ("planes", "auto"):
        dictlearn("denoise", "a.tif", "-o", f"{way}.tif", "--stack", way, *QUICK)
    alone, together = tifffile.imread("planes.tif"), tifffile.imread("auto.tif")
    assert np.array_equal(together[..., 3], noisy[..., 3])
    assert np.array_equal(together[:, :5], noisy[:, :5])
    errors = [np.std((one[..., :3] - clean)[:, 5:]) for one in (alone, together)]
    assert errors[1] < 0.75 * errors[0]


def test_a_sequence_is_the_stack_of_its_frames(dictlearn, folder, grey, rng):
    noisy = frames(grey[:32, :32], 11, rng)
    Path("in").mkdir(), np.save("a.npy", noisy)
    for number, frame in enumerate(noisy):
        Image.fromarray(frame).save(f"in/t{number}.png")
    dictlearn("denoise", "a.npy", "-o", "b.npy", *QUICK)
    assert (
        len(dictlearn("denoise", "in", "-o", "out", "--sequence", "--json", *QUICK).records) == 11
    )
    assert np.array_equal([Image.open(f"out/t{at}.png") for at in range(11)], np.load("b.npy"))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("f10 f9 cover", ["f9 f10", "cover"]),
        ("a/1 b/1 a/2 b/2", ["a/1 a/2", "b/1 b/2"]),
        ("t1c1 t1c2 t2c1 t2c2 t3c1 t3c2", ["t1c1 t2c1 t3c1", "t1c2 t2c2 t3c2"]),
        ("a1_1 a1_2 a1_3 a2_1 a2_2 a2_3", ["a1_1 a1_2 a1_3", "a2_1 a2_2 a2_3"]),
        ("s1_t1 s1_t2 s2_t1", ["s1_t1 s1_t2", "s2_t1"]),
        ("c0t0 c0t1 c1t0 c1t1 c2t0 c2t1", ["c0t0 c0t1", "c1t0 c1t1", "c2t0 c2t1"]),
        ("t0_s1 t0_s2 t0_s3", ["t0_s1 t0_s2 t0_s3"]),
        ("v2_1_0930 v2_2_0931 v2_3_0933", ["v2_1_0930 v2_2_0931 v2_3_0933"]),
    ],
)
def test_frames_are_told_from_channels_and_time_stamps(names, expected):
    runs = numbered_runs([Job(Path(name), Path("out"), name) for name in names.split()])
    assert [" ".join(job.name for job in run) for run in runs] == expected


def test_nodata_and_masks_come_out_as_they_went_in(dictlearn, folder, grey, rng):
    noisy = frames(grey[:32, :32], 1, rng)[0].astype(np.float32)
    noisy[:4], noisy[-4:], noisy[10:14, :9] = -9999, np.finfo("f4").min, 1e6
    tifffile.imwrite("a.tif", noisy, extratags=[(42113, "s", 0, "-9999", True)])
    Image.fromarray(noisy == 1e6).save("mask.png")
    dictlearn(
        "denoise", "a.tif", "-o", "b.tif", "--nodata", "-3.4e38", "--mask", "mask.png", *QUICK
    )
    result, valid = tifffile.imread("b.tif"), abs(noisy) < 256
    assert np.array_equal(result[~valid], noisy[~valid])
    assert np.std((result - grey[:32, :32])[valid]) < 8


def test_a_huge_plane_goes_by_region_as_an_array_does(dictlearn, folder, grey, rng, monkeypatch):
    monkeypatch.setattr(chunks, "LARGEST_PLANE", 1000)
    monkeypatch.setattr(chunks, "SIDE", 200)
    noisy = frames(np.tile(grey[:48], 2), 1, rng)[0]
    tifffile.imwrite("a.tif", noisy, tile=(16, 16))
    line = "denoise", "a.tif", "-o", "b.tif", "--quality", "draft", "--dtype", "float32", "--json"
    assert len(dictlearn(*line).records[0]["noise"]) == 1
    assert np.array_equal(tifffile.imread("b.tif"), dictlearn_cli.denoise(noisy, quality="draft"))


def test_sparse_counts_keep_their_flux_as_whole_numbers(dictlearn, folder, rng):
    counts = rng.poisson(0.3, (8, 48, 48)).astype(np.uint16)
    np.save("a.npy", counts)
    result = dictlearn("denoise", "a.npy", "-o", "b.npy", "--gain", 1, "--quality", "draft")
    assert result.stderr.count("--dtype float32") == 1
    assert np.load("b.npy").mean() == pytest.approx(counts.mean(), rel=0.01)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--sequence", "differ by a number alone"),
        ("--sequence --stack planes", "leave one out"),
        ("--adapt --patch-size 4x8x8", "would be ignored"),
    ],
)
def test_settings_that_would_be_ignored(dictlearn, folder, picture, flags, message):
    picture("in/a.png"), picture("in/b.png")
    assert message in dictlearn("denoise", "in", "-o", "out", *flags.split(), status=2).stderr
