"""Peak memory of denoising and sampling one large plane, as a tiled TIFF and as OME-Zarr.

    python benchmarks/large_plane.py [--sides 30000] [--quality best] [--threads 2]

The plane has 16 bits and is a pyramid. Files go to TMPDIR, which needs 7 bytes for each pixel.
"""

import argparse
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from processes import SAMPLE_IMAGES, measure, mirrored

from dictlearn_cli.io.images import Layout, RasterTile, open_image, write_image

TILE = 1024
GAIN, SIGMA = 16, 400


def write_plane(name: str, side: int, clean: np.ndarray) -> None:
    """`clean` over and over, with fresh noise each time."""
    random = np.random.default_rng(0)
    levels = [[side // step] * 2 for step in (2, 4, 8)]
    layout = Layout((side, side), "YX", "uint16", "tiff", metadata={"levels": levels})

    def tile(top: int, left: int) -> RasterTile:
        part = clean[: side - top, : side - left]
        noisy = part + SIGMA * random.standard_normal(part.shape, np.float32)
        return RasterTile(0, np.s_[top : top + TILE, left : left + TILE], noisy[..., None])

    starts = range(0, side, TILE)
    write_image(name, layout, (tile(top, left) for top in starts for left in starts))


def error_of_last_tile(name: str, side: int, clean: np.ndarray) -> float:
    start = (side // TILE - 1) * TILE
    with open_image(name) as image:
        pixels = image.plane(0, (slice(start, start + TILE),) * 2).pixels[..., 0]
    return float(np.sqrt(np.mean((pixels - clean) ** 2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sides", type=int, nargs="+", default=[4096, 8192])
    parser.add_argument("--suffixes", nargs="+", default=["tif", "zarr"])
    parser.add_argument("--quality", default="draft")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    picture = np.asarray(Image.open(SAMPLE_IMAGES / "camera.png"), np.float32)
    clean = 5 * SIGMA + GAIN * mirrored(picture, TILE, TILE)
    print(
        f"| Plane | Command | Seconds | Peak MB | RMS error, from {SIGMA} |\n|---|---|---|---|---|"
    )
    with TemporaryDirectory() as folder, chdir(folder):  # This compiles the kernels.
        write_plane("small.tif", TILE, clean)
        measure(f"denoise small.tif -o out.tif --quality {options.quality}")
    for side in options.sides:
        for suffix in options.suffixes:
            with TemporaryDirectory() as folder, chdir(folder):
                write_plane(source := f"in.{suffix}", side, clean)
                for command, flags in {
                    "extract-patches": "-o patches.h5",
                    "denoise": f"-o out.{suffix} --quality {options.quality}",
                }.items():
                    seconds, megabytes = measure(f"{command} {source} {flags}", options.threads)
                    done = Path(f"out.{suffix}").exists()
                    error = (
                        f"{error_of_last_tile(f'out.{suffix}', side, clean):.0f}" if done else ""
                    )
                    cost = f"{seconds:.1f} | {megabytes:.0f}"
                    print(f"| {side}² .{suffix} | {command} | {cost} | {error} |", flush=True)


if __name__ == "__main__":
    main()
