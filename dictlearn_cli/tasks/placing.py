"""Handing the result of a `Place` to the writer."""

import numpy as np

from dictlearn_cli.io.images import Piece, Slab
from dictlearn_cli.restore.places import Place


def parts_at(place: Place, pixels: np.ndarray, alpha: np.ndarray | None) -> list[Slab | Piece]:
    """From planes (N, H, W, C) that cover its `outer` region."""
    alphas = [None] * len(pixels) if alpha is None else list(place.core(alpha))
    planes = zip(place.planes, place.core(pixels), alphas, strict=True)
    # Whole planes that come in the file's order need no waiting room.
    if place.tile is None and place.planes[-1] - place.planes[0] == len(place.planes) - 1:
        return [Slab(plane, its) for _, plane, its in planes]
    return [Piece(number, place.region, plane, its) for number, plane, its in planes]
