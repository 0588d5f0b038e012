"""Invalid pixels affect nothing: each command runs on two images that differ only in those."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image

from dictlearn_cli.cli.catalogue import COMMANDS

INVALID = np.zeros((72, 128), bool)
INVALID[:21, :70] = INVALID[30:33, 100:104] = INVALID[-1, -1] = True
TINY_DENOISER = "--init dct --iterations 2 --atoms 16 --patch-size 4 --steps 2 -o out.h5"
LINES = [
    "denoise in.tif -o out.tif --quality fast",
    "denoise in.tif -o out.tif -d atoms.npy --quality fast --sigma 8",
    "inpaint in.tif -o out.tif --mask hole.png",
    "inpaint in.tif -o out.tif --mask hole.png -d atoms.npy",
    "deblur in.tif -o out.tif --psf gaussian:1",
    "degrade in.tif -o out.tif --sigma 5 --gain 2",
    "compare other.tif in.tif",
    "compare in.tif other.tif",
    "extract-patches in.tif -o out.h5 --max-patches 2000",
    "train in.tif -o out.h5 --atoms 16 --steps 3",
    "encode in.tif -o out.h5 -d atoms.npy; reconstruct out.h5 -o out.tif",
    "score in.tif -o out.tif -d atoms.npy --smooth 3",
    f"tune in.tif {TINY_DENOISER}",
    f"tune in.tif --noisy {TINY_DENOISER}",
]
READ_NO_PIXELS = {"info", "show-atoms", "export", "report"}
# Each way to mark a pixel, with two values that it may hide.
MARKINGS = {
    "nodata": (-9999, 30000),
    "alpha": (0, 255),
    "not finite": (np.nan, np.inf),
    "extreme": (-3.4e38, 3.4e38),
}


def write_input(path, pixels, marking, hidden):
    pixels = np.where(INVALID, hidden, pixels)
    if marking == "nodata":
        tags = [(42113, "s", 0, str(hidden), True)]
        tifffile.imwrite(path, pixels.astype(np.int16), extratags=tags)
    elif marking == "alpha":
        layers = np.dstack([pixels, 255 * ~INVALID]).astype(np.uint8)
        tifffile.imwrite(path, layers, photometric="minisblack", extrasamples=["unassalpha"])
    else:
        tifffile.imwrite(path, pixels.astype(np.float32))


def results(records):
    """The JSON, the valid pixels of an output image, and the numbers in an output file."""
    found = {"json": [{k: v for k, v in one.items() if k != "seconds"} for one in records]}
    if Path("out.tif").exists():
        found["pixels"] = tifffile.imread("out.tif")[~INVALID]
    if Path("out.h5").exists():
        with h5py.File("out.h5") as file:
            names = []
            file.visit(names.append)
            found |= {at: file[at][()] for at in names if isinstance(file[at], h5py.Dataset)}
    found.pop("update/seen", None)  # the hashes of the input files, whose hidden bytes differ
    return found


@pytest.mark.parametrize("marking", MARKINGS)
@pytest.mark.parametrize("line", LINES)
def test_invalid_pixels_affect_nothing(
    dictlearn, tmp_path, monkeypatch, picture, cosines, line, marking
):
    both = []
    for number, hidden in enumerate(MARKINGS[marking]):
        pixels = picture(tmp_path / str(number) / "a.png", INVALID.shape, sigma=8).astype(float)
        monkeypatch.chdir(tmp_path / str(number))
        write_input("in.tif", pixels, marking, hidden)
        write_input("other.tif", np.roll(pixels, 1, axis=1), marking, MARKINGS[marking][0])
        np.save("atoms.npy", cosines)
        hole = Image.new("L", INVALID.shape[::-1])
        hole.paste(255, (40, 21, 50, 25))  # It borders on the invalid pixels.
        hole.save("hole.png")
        runs = [dictlearn(*part.split(), "--json") for part in line.split(";")]
        both.append(results(record for run in runs for record in run.records))
    np.testing.assert_equal(*both)


def test_every_command_is_covered():
    covered = {part.split()[0] for line in LINES for part in line.split(";")}
    assert covered | READ_NO_PIXELS == set(COMMANDS)
