"""Gather the pictures that the shipped denoisers are trained on, from Debian 12's packages.

python -m tools.denoisers.gather FOLDER

CREDITS.md beside this file has their authors and terms.
"""

import io
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from tools.denoisers.leaves import dead_leaves

PACKAGES = {
    "gcompris-qt-data": [
        f"rcc/{activity}.rcc"
        for activity in ("categorization", "clickgame", "details", "erase", "explore_*", "lang")
    ],
    "libjxl-testdata": ["500px/*_srgb8.png", "flower/flower.png"],
    "lomiri-wallpapers-16.04": ["backgrounds/*.jpg"],
    "lomiri-wallpapers-20.04": ["backgrounds/Kleiber*.jpg"],
    "mate-backgrounds": ["nature/*.jpg"],
    "palapeli-data": ["collection/*.jpg"],
    "plasma-workspace-wallpapers": ["images/2560x1600.jpg"],
    "python3-skimage": [
        f"data/{name}.*g"
        for name in (
            *("astronaut", "brick", "cell", "chelsea", "coffee", "coins", "grass", "gravel"),
            *("hubble_deep_field", "ihc", "page", "retina", "rocket", "text"),
        )
    ],
    "python3-sklearn": ["images/*.jpg"],
    "tuxpaint-data": ["templates/*.jpg"],
}
LEAF_PICTURES = 36
LONGEST_SIDE = 1400
# Training shrinks lossy pictures to hide their compression, so they must start larger.
SHORTEST_SIDE = {"PNG": 160, "JPEG": 320, "WEBP": 320}


def files_in(path: Path) -> Iterator[bytes]:
    """A picture file, or the WebP files inside a Qt resource file."""
    data = path.read_bytes()
    if path.suffix != ".rcc":
        yield data
        return
    for found in re.finditer(rb"RIFF(....)WEBP", data, re.DOTALL):
        yield data[found.start() : found.start() + 8 + int.from_bytes(found[1], "little")]


def keep(data: bytes, stem: Path) -> None:
    picture = Image.open(io.BytesIO(data))
    if min(picture.size) < SHORTEST_SIDE[picture.format] or picture.mode not in ("RGB", "L"):
        return  # Those with transparency are icons.
    if picture.format == "WEBP" or max(picture.size) <= LONGEST_SIDE:
        Path(f"{stem}.{picture.format.lower()}").write_bytes(data)
    else:
        picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.LANCZOS)
        picture.save(f"{stem}.jpeg", quality=92, subsampling=0)


def keep_all(package: str, unpacked: Path, folder: Path) -> None:
    paths = sorted(path for pattern in PACKAGES[package] for path in unpacked.rglob(pattern))
    for number, data in enumerate(data for path in paths for data in files_in(path)):
        keep(data, folder / f"{package}-{number:03}")


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for package in PACKAGES:
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run(["apt-get", "download", package], cwd=scratch, check=True)
            subprocess.run(["dpkg", "-x", *Path(scratch).glob("*.deb"), scratch], check=True)
            keep_all(package, Path(scratch), folder)
    random, sources = np.random.default_rng(0), sorted(folder.glob("python3-sk*"))
    photographs = [np.asarray(Image.open(path).convert("RGB"), float) for path in sources]
    for number in range(LEAF_PICTURES):
        dead_leaves(photographs, random).save(folder / f"leaves-{number:03}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
