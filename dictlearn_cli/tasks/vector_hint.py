"""Noticing a matrix of samples that is about to be taken for one picture.

In a picture, a row is like its neighbour, and less like rows further off. The rows of a table are
samples, whose order means little.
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

# Fewer rows tell too little, and more files would only repeat the warning.
_FEWEST_ROWS, _MOST_FILES = 50, 8
_PLACES = 256
# Sums over this many columns show the likeness of a picture's rows through its noise.
_SUMMED = 16
# Rows are unrelated if they differ from the next by this share of what they do from any other.
_UNRELATED = 0.75
# Samples that are sorted by class are related, but to within this share they differ as much from
# the next as from the one after it. So do the rows of a noisy picture. Its noise is the same in
# both directions, though, and in a table the two differ by this factor.
_LEVEL, _UNEVEN = 0.8, 2


def refuse_matrix_file(path: Path) -> None:
    """Name the flag that a `.npz` or `.mat` file needs, where it would be refused as no image."""
    if path.suffix.lower() in (".npz", ".mat"):
        raise InputError(f"{path}: this is not an image; give --vectors for the rows of its matrix")


def warn_of_vectors(
    report: Listener, paths: Sequence[Path], vectors: VectorSettings, reading: ReadSettings
) -> None:
    """Warn once, unless the user has said what the arrays are."""
    if vectors.vectors or reading.axes:
        return
    arrays = (path for path in paths if path.suffix.lower() == ".npy" or is_standard_stream(path))
    for path in islice(arrays, _MOST_FILES):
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
    if count < _FEWEST_ROWS or count == length or length < 2:
        return False
    places = np.unique(np.linspace(0, count - 3, _PLACES).astype(int))
    with np.errstate(all="ignore"):
        rows, *later = (np.nan_to_num(matrix[places + lag] * 1.0) for lag in range(3))
        starts = np.arange(0, length, _SUMMED)
        sums, next_sums = (np.add.reduceat(part, starts, axis=1) for part in (rows, later[0]))
        unrelated = np.square(next_sums - sums).mean() > _UNRELATED * 2 * sums.var(axis=0).mean()
        first, second = (np.square(other - rows).mean(axis=1) for other in later)
        level = np.median(first) > _LEVEL * np.median(second)  # Some pairs span two classes.
        down, across = first.mean(), np.square(np.diff(rows)).mean()
    return bool(unrelated or (level and max(down, across) > _UNEVEN * min(down, across)))
