"""The tuned denoisers' CPU kernel against the rate at which BLAS multiplies float32 matrices.

    python -m benchmarks.tuned_kernel

Both run on one thread. Only the multiplications of the three matrix products are counted, but the
time is that of the whole pass over a picture.
"""

import time
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.processes import print_table
from dictlearn_cli.compute.products import FASTEST
from dictlearn_cli.io.shipped import shipped_denoiser
from dictlearn_cli.models.tuned.kernel import fast_forward
from dictlearn_cli.models.tuned.model import TunedDenoiser, describe_noise

SIDE, MATRIX_SIDE = 512, 1024
# A time is the least of this many, taken in turns so that a busy spell falls on both sides.
REPEATS = 5
PRODUCTS = {np.float32: "float32", np.int32: "16-bit integers"}


def multiplications(model: TunedDenoiser) -> float:
    """For each pixel. There is a patch for every four pixels of an iteration's scale."""
    per_patch = model.n_atoms * (2 * model.atom_length + model.n_atoms)
    return sum(per_patch / 4 ** (scale + 1) for scale in model.scales)


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def main() -> None:
    random, rows = np.random.default_rng(0), []
    matrix = random.standard_normal((MATRIX_SIDE, MATRIX_SIDE), np.float32)
    dtypes = list(dict.fromkeys([np.float32, FASTEST]))
    for (colour, channels), quality in product({"grey": 1, "colour": 3}.items(), ("fast", "draft")):
        model, white = shipped_denoiser(channels, quality), describe_noise(np.ones((channels, 3)))
        image = random.standard_normal((SIDE, SIDE, channels), np.float32)
        works = [partial(np.matmul, matrix, matrix)]
        works += [partial(fast_forward, model, image, white, 1, dtype) for dtype in dtypes]
        with threadpool_limits(1):
            blas, *ours = np.min([list(map(seconds, works)) for _ in range(REPEATS)], axis=0)
        rate, count = MATRIX_SIDE**3 / blas, multiplications(model)
        shares = (f"{count * SIDE**2 / taken / rate:.0%}" for taken in ours)
        rows.append([f"`{quality}`, {colour}", f"{count:,.0f}", f"{2 * rate / 1e9:.0f}", *shares])
    columns = ["Denoiser", "Multiplications a pixel", "BLAS, GFLOPS", *map(PRODUCTS.get, dtypes)]
    print_table(f"A picture of {SIDE}×{SIDE}", columns, rows)


if __name__ == "__main__":
    main()
