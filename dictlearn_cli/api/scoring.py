"""Scoring dictionaries on an image from Python."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dictlearn_cli.api.images import Arrangement, given_dictionary, image_of, values_of
from dictlearn_cli.api.loading import StoredDictionary
from dictlearn_cli.arrays.chunks import FinishedPlane
from dictlearn_cli.compute.parallel import thread_count
from dictlearn_cli.io.compared_dictionaries import load_compared
from dictlearn_cli.restore.pipeline import Report, restore, restore_on_threads
from dictlearn_cli.restore.score import Score, best_of, total_tallies
from dictlearn_cli.settings.coding import CodingSettings
from dictlearn_cli.settings.run import RunSettings
from dictlearn_cli.settings.scoring import ScoreSettings

Given = str | os.PathLike[str] | StoredDictionary | np.ndarray


@dataclass(frozen=True, eq=False)
class Scores:
    """What `score` gives. The three measures have an entry for each dictionary."""

    best: int | None  # the index of the lowest objective; None if no pixel is valid
    objective: np.ndarray  # the mean over the patches
    relative_error: np.ndarray  # ‖X − AD‖ / ‖X‖
    nonzeros: np.ndarray  # in the mean code
    map: np.ndarray  # in the image's shape, without its channels


def score(
    image: ArrayLike,
    dictionaries: Given | Sequence[Given],
    *,
    stride: int | None = None,
    smooth: float | None = None,
    penalty: str | None = None,
    lam: float | None = None,
    sparsity: int | None = None,
    solver: str | None = None,
    max_error: float | None = None,
    positive_codes: bool | None = None,
    ridge: float | None = None,
    group_size: int | None = None,
    refit: bool = False,
    axes: str | None = None,
    nodata: float | None = None,
    mask: ArrayLike | None = None,
    threads: int | None = None,
) -> Scores:
    """Tell how well dictionaries explain a picture or a stack, and which does best where.

    Args:
        image, axes, nodata, mask: as in `denoise`. Invalid pixels affect nothing.
        dictionaries: one, or a list of those with equal patches. Each is a path, "dct", what
            `load_dictionary` gives, or atoms as (n_atoms, height, width[, C]) or square rows.
        stride: pixels between patches; by default half a patch.
        smooth: the width in pixels of the map's Gaussian; by default a patch's side for labels,
            and 0 for the objective.
        penalty, lam, sparsity, solver, max_error, positive_codes, ridge, group_size, refit: as in
            `sparse_encode`; by default those of the first dictionary that has settings.
        threads: by default, the CPUs that this process may use. The result does not depend on it.

    Returns:
        A record of `best`, `objective`, `relative_error`, `nonzeros` and `map`. With one
        dictionary, the map is the float32 objective, and NaN at invalid pixels. With several, it
        holds uint8 labels: 1 for the first dictionary, and 0 at invalid pixels.

    Raises:
        ValueError: for an array, a file or a setting that cannot be used.
    """
    typed, settings = CodingSettings.picked_from(locals()), ScoreSettings(stride, smooth)
    given: Sequence[Any] = (
        dictionaries if isinstance(dictionaries, list | tuple) else [dictionaries]
    )
    sources = [
        os.fspath(one) if isinstance(one, str | os.PathLike) else given_dictionary(one)
        for one in given
    ]
    scorer = Score(*load_compared(sources, None, typed), settings)
    arrangement = Arrangement.of(values_of(image), axes)
    planes = image_of(image, arrangement, nodata, [] if mask is None else [arrangement.marks(mask)])
    out = np.empty((*planes.pixels.values.shape[:3], 1), np.uint8 if given[1:] else np.float32)

    def write(plane: FinishedPlane, _: Report) -> None:
        out[plane.number, *plane.region] = plane.values

    plan, threads = scorer.plan(planes), thread_count(RunSettings(threads).threads)
    reports = restore(plan, restore_on_threads(planes, scorer, None, plan, threads), write)
    tallies = total_tallies(list(reports.values()))
    return Scores(
        best_of(tallies),
        np.array([tally.objective for tally in tallies]),
        np.array([tally.relative_error for tally in tallies]),
        np.array([tally.nonzeros for tally in tallies]),
        arrangement.map_of(out),
    )
