"""Warning when a matrix of samples is about to be read as one picture.

In a picture, neighbouring rows are correlated, and more so than rows further apart. The rows of a
table are independent samples.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from dictlearn_cli.batch.run import Listener
from dictlearn_cli.io.streams import input_name, is_standard_stream
from dictlearn_cli.io.vectors import matrix_format, open_vectors
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import VectorSettings
from dictlearn_cli.settings.warning import warn

# All of these are round figures. They trade false warnings against missed ones.
_MIN_ROWS, _MAX_FILES, _SAMPLED_ROWS = 50, 8, 256
# Columns are summed in groups of this many, so that noise does not hide a picture's correlation.
_SUMMED = 16
# Rows are independent if neighbours differ by this share of what any two rows do.
_INDEPENDENT = 0.75
# Samples sorted by class are correlated, but equally so (to within this share) at lags 1 and 2.
# So are the rows of a noisy picture. Its noise is isotropic, though, whereas a table's differences
# down and across are unequal by this factor.
_FLAT, _ANISOTROPY = 0.8, 2


def warn_of_vectors(
    report: Listener, paths: Sequence[Path], vectors: VectorSettings, reading: ReadSettings
) -> None:
    """Warn once, unless the user has said what the arrays are."""
    if vectors.vectors or reading.axes:
        return
    arrays = (path for path in paths if path.suffix.lower() == ".npy" or is_standard_stream(path))
    for path in islice(arrays, _MAX_FILES):
        with suppress(InputError):  # It is no matrix, or its reader will say what is wrong.
            matrix = open_vectors(path, None).matrix if matrix_format(path) == "npy" else None
            if matrix is not None and looks_like_vectors(matrix):
                warn(
                    f"{input_name(path)} is read as one picture, but looks like {len(matrix):,} "
                    f"vectors of {matrix.shape[1]:,} values; if it is, give --vectors, and if "
                    "not, --axes YX"
                )
                return


def looks_like_vectors(matrix: np.ndarray) -> bool:
    """Judged by the mean squared differences between rows, and between columns."""
    count, length = matrix.shape
    if count < _MIN_ROWS or count == length or length < 2:
        return False
    sampled = np.unique(np.linspace(0, count - 3, _SAMPLED_ROWS).astype(int))
    with np.errstate(all="ignore"):
        rows, *later = (np.nan_to_num(matrix[sampled + lag] * 1.0) for lag in range(3))
        starts = np.arange(0, length, _SUMMED)
        sums, next_sums = (np.add.reduceat(part, starts, axis=1) for part in (rows, later[0]))
        independent = (
            np.square(next_sums - sums).mean() > _INDEPENDENT * 2 * sums.var(axis=0).mean()
        )
        first, second = (np.square(other - rows).mean(axis=1) for other in later)
        flat = np.median(first) > _FLAT * np.median(second)  # Robust to class changes.
        down, across = first.mean(), np.square(np.diff(rows)).mean()
    return bool(independent or (flat and max(down, across) > _ANISOTROPY * min(down, across)))
