"""Whole commands: start-up and peak memory. `python -m benchmarks.pipelines [images]`

It needs about 3 GB of scratch space in TMPDIR.
"""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
import tifffile
from PIL import Image

from benchmarks.processes import (
    SIGMA,
    measure,
    mirrored,
    noisy,
    print_table,
    workspace,
    write_noisy_files,
)
from dictlearn_cli.arrays.metrics import psnr

Rows = Iterator[tuple[str, ...]]

MANY_FILES = 10_000
PATCH_FILE_ROWS = 6_000_000  # 1.5 GB


def quality(clean: np.ndarray, path: str) -> str:
    pixels = tifffile.imread(path) if path.endswith(".tif") else np.asarray(Image.open(path))
    return f"{psnr(clean, pixels, np.iinfo(clean.dtype).max):.2f} dB"


def start_up(clean: np.ndarray) -> Rows:
    Image.fromarray(noisy(clean)).save("noisy.png")
    for flags in ("", "--quality fast"):
        line = f"denoise noisy.png -o out.png {flags}".strip()
        first = measure(line, NUMBA_CACHE_DIR=str(Path(f"cache {flags}").absolute()))
        cached = min(measure(line) for _ in range(4))
        yield (
            f"`{line}`",
            f"{first.seconds:.1f}",
            f"{cached.seconds:.2f}",
            quality(clean, "out.png"),
        )
    line = "train noisy.png --steps 50"
    first = measure(line, NUMBA_CACHE_DIR=str(Path("cache train").absolute()))
    cached = min(measure(line) for _ in range(2))
    yield f"`{line}`", f"{first.seconds:.1f}", f"{cached.seconds:.2f}", ""


def large_inputs(clean: np.ndarray) -> Rows:
    def row(what: str, line: str, reference: np.ndarray | None = None) -> tuple[str, ...]:
        cost = measure(line)
        result = "" if reference is None else quality(reference, "out.tif")
        return what, f"{cost.seconds:.2f}", f"{cost.megabytes:.0f}", result

    plane = mirrored(clean, 5000, 5000) * np.uint16(257)
    tifffile.imwrite("plane.tif", noisy(plane))
    for level in ("draft", "fast"):
        what = f"`denoise --quality {level}`, a 25-megapixel 16-bit plane"
        yield row(what, f"denoise plane.tif -o out.tif --quality {level}", plane)

    write_noisy_files("many", clean[200:264, 200:264], MANY_FILES)
    yield row(f"`train` on {MANY_FILES:,} files of 64×64", "train many -o many.h5")
    measure("denoise many -o done --sigma 0")  # which is quick, and records as any other run does
    line = "denoise many -o done --sigma 0 --skip-existing"
    yield row(f"`denoise --skip-existing`, {MANY_FILES:,} files already done", line)

    patches = np.lib.stride_tricks.sliding_window_view(clean, (8, 8)).reshape(-1, 8, 8)[:250_000]
    with h5py.File("patches.h5", "w") as file:
        rows = file.create_dataset("patches", (PATCH_FILE_ROWS, 8, 8), np.float32)
        for start in range(0, PATCH_FILE_ROWS, len(patches)):
            rows[start : start + len(patches)] = patches.astype(np.float32)
        size = rows.nbytes / 1e9
    yield row(f"`train` on a patch file of {size:.1f} GB", "train patches.h5 -o many.h5")


def main() -> None:
    with workspace() as clean:
        header = "Command", "First run (s)", "Kernels cached (s)", "PSNR"
        print_table(f"Start to exit: 512×512, σ {SIGMA}, 2 threads", header, start_up(clean))
        header = "Job", "Time (s)", "Peak memory (MB)", "PSNR"
        print_table("Large inputs, 2 threads", header, large_inputs(clean))


if __name__ == "__main__":
    main()
