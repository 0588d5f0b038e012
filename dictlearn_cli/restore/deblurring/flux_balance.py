"""The flux that the blur carried through the borders of the frame.

    Σ picture = Σ result − left + entered

Light from objects in the frame has left it, and deblurring gives it back. Light from objects beyond
the frame has entered it, and deblurring takes it away. With a PSF as large as the image, the two
can differ by tens of per cent of the total.
"""

from dataclasses import dataclass

import numpy as np

from dictlearn_cli.arrays.chunks import Region


@dataclass(frozen=True)
class FluxBalance:
    """Sums over the valid pixels of all channels."""

    picture: float
    result: float
    left: float

    @classmethod
    def of(
        cls,
        given: np.ndarray,
        sharp: np.ndarray,
        unknown: np.ndarray,
        psf: np.ndarray,
        core: Region,
    ) -> "FluxBalance":
        """For the `core` of a chunk ([D,] H, W, C), whose margins reach further than the PSF."""
        at = ..., *core, slice(None)
        result = staying = np.where(unknown[at], 0, sharp[at])
        # Axis by axis: the flux of the pixels from which each offset of the PSF lands in the chunk.
        for axis, span in enumerate([slice(None), *core][4 - psf.ndim :]):
            length, side = sharp.shape[axis], psf.shape[axis]
            targets = np.arange(length)[span, None] + np.arange(side) - side // 2
            inside = ((targets >= 0) & (targets < length)).astype(sharp.dtype)
            staying = np.moveaxis(np.tensordot(staying, inside, (axis, 0)), -1, axis)
        total = float(result.sum(dtype=float))
        picture = float(given[at].sum(dtype=float, where=~unknown[at]))
        return cls(picture, total, total - float(np.sum(staying * psf, dtype=float)))

    def __add__(self, other: "FluxBalance") -> "FluxBalance":
        return FluxBalance(
            self.picture + other.picture, self.result + other.result, self.left + other.left
        )

    def describe(self) -> dict[str, float]:
        """For `--json`, as shares of the picture's flux; nothing if it has none."""
        if not 0 < self.picture < np.inf:
            return {}
        ratio, left = self.result / self.picture, self.left / self.picture
        return {"flux_ratio": ratio, "flux_left": left, "flux_entered": 1 - ratio + left}
