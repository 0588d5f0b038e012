"""Keeping a real value apart from the integer that stands for no data."""

import numpy as np


def level_beside(nodata: float, values: np.ndarray, dtype: np.dtype | str) -> np.ndarray:
    """For each value that would be stored as `nodata`, the nearest other integer of the type."""
    limits = np.iinfo(dtype)
    upward = ((values > nodata) | (nodata == limits.min)) & (nodata != limits.max)
    return nodata + np.where(upward, 1, -1)
