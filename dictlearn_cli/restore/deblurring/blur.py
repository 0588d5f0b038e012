"""Blur as an operator, and the scene that best explains a blurred picture.

Light from outside the frame falls into it, so the sharp *scene* is larger than the picture by the
reach of the PSF, and nothing is assumed about that rim (Almeida and Figueiredo 2013). A Fourier
transform alone cannot solve for it, but is nearly right, which makes it a good preconditioner.
"""

import math

import numpy as np
from scipy import fft

from dictlearn_cli.noise.spectrum import BAND_EDGES, BANDS, BLOCK

# Of conjugate gradients, at a stiffness of one and at most; a looser problem needs more. The first
# step settles all but the rim and the gaps, and the next round carries on from the last step.
_STEPS, _MOST_STEPS = 2.2, 50
_SETTLED = 1e-4
# In a picture that wraps, the seam is no rougher than this many times the lines beside it.
_SEAM_ROUGHNESS = 1.4
_NEAR = 4


class Blur:
    """Convolution with a prepared PSF, from a scene to a picture of the shape ([D,] H, W, C).

    Along an axis that `wraps`, the picture is one period of the scene.
    """

    def __init__(self, psf: np.ndarray, shape: tuple[int, ...], wraps: list[bool]) -> None:
        self._axes = tuple(range(psf.ndim - 1))
        self.rims = [0 if wraps[axis] else psf.shape[axis] // 2 for axis in self._axes]
        self.frame = tuple(slice(rim, rim + n) for rim, n in zip(self.rims, shape, strict=False))
        self._scene = tuple(slice(0, at.stop + at.start) for at in self.frame)
        self._size = [
            at.stop if wrap else fft.next_fast_len(at.stop, real=True)
            for at, wrap in zip(self._scene, wraps, strict=True)
        ]
        spread = np.zeros((*self._size, psf.shape[-1]), np.float32)
        sides = zip(psf.shape, self._size, strict=False)
        np.add.at(spread, np.ix_(*((np.arange(n) - n // 2) % size for n, size in sides)), psf)
        self._response = self._transform(spread)

    def extend(self, picture: np.ndarray) -> np.ndarray:
        """A first guess at the scene."""
        return np.pad(picture, [*((rim, rim) for rim in self.rims), (0, 0)], "symmetric")

    def apply(self, scene: np.ndarray) -> np.ndarray:
        return self._seen(self._transform(scene))

    def nearest(
        self,
        scene: np.ndarray,
        picture: np.ndarray,
        weights: np.ndarray,
        stiffness: float,
        freedom: np.ndarray | None = None,
    ) -> np.ndarray:
        """About the x that minimises Σ weights (blur(x) − picture)² + stiffness Σ t².

        Here x = scene + freedom · t. The weights are 0 in gaps, and elsewhere about 1 / freedom².
        """

        def freed(spectrum: np.ndarray) -> np.ndarray:
            return spectrum if freedom is None else self._transform(freedom * self._back(spectrum))

        inverse = 1 / (np.abs(self._response) ** 2 + np.float32(stiffness))
        residual = freed(self._gathered(weights * (picture - self.apply(scene))))
        change, direction, sizes = np.zeros_like(residual), np.zeros_like(residual), list[float]()
        for _ in range(min(math.ceil(_STEPS / stiffness**0.25), _MOST_STEPS)):
            wanted = inverse * residual
            sizes.append(self._dot(residual, wanted))
            if sizes[-1] <= _SETTLED**2 * sizes[0]:
                break
            direction = wanted + sizes[-1] / sizes[-2:][0] * direction
            effect = freed(self._gathered(weights * self._seen(freed(direction))))
            effect += stiffness * direction
            length = sizes[-1] / self._dot(direction, effect)
            change += length * direction
            residual -= length * effect
        return scene + self._back(change) * (1 if freedom is None else freedom)

    def amplified(self, stiffness: float) -> np.ndarray:
        """The power that `nearest` gives to white noise in each band, as a share of the most."""
        gains = np.abs(self._response) ** 2
        powers = np.moveaxis(gains / (gains + np.float32(stiffness)) ** 2, -1, 0)
        down, across = fft.fftfreq(self._size[-2]), fft.rfftfreq(self._size[-1])
        bands = np.digitize(2 * BLOCK * np.hypot(down[:, None], across), BAND_EDGES[1:]).ravel()
        sums = np.bincount(bands, powers.reshape(-1, len(bands)).mean(axis=0), BANDS)
        means = sums / np.maximum(np.bincount(bands, minlength=BANDS), 1)
        return means / means.max()

    def _seen(self, spectrum: np.ndarray) -> np.ndarray:
        return self._back(spectrum * self._response)[self.frame]

    def _gathered(self, picture: np.ndarray) -> np.ndarray:
        """The adjoint of `_seen`."""
        placed = np.zeros((*self._size, picture.shape[-1]), np.float32)
        placed[self.frame] = picture
        return self._transform(placed) * self._response.conj()

    def _transform(self, scene: np.ndarray) -> np.ndarray:
        return fft.rfftn(scene, self._size, self._axes)

    def _back(self, spectrum: np.ndarray) -> np.ndarray:
        return fft.irfftn(spectrum, self._size, self._axes)[self._scene]

    def _dot(self, first: np.ndarray, second: np.ndarray) -> float:
        """Of two half spectra, in which all columns but one or two stand for their mirrors too."""
        alone = [0, -1][: 2 - self._size[-1] % 2]
        once = np.vdot(first[..., alone, :], second[..., alone, :]).real
        return float(2 * np.vdot(first, second).real - once)


def wrapping_axes(picture: np.ndarray) -> list[bool]:
    """Whether ([D,] H, W, C) runs on from each end into the other, as a full panorama does.

    So does whatever was blurred by a Fourier transform. An edge at the seam is then as soft as the
    blur makes any edge, and so no steeper than it is a line or two away.
    """
    wraps = []
    for axis in range(picture.ndim - 1):
        ends = np.moveaxis(picture.take(range(-_NEAR, _NEAR), axis, mode="wrap"), axis, 0)
        # Short means along the seam lower the noise, and fourth powers let one cut object count.
        steps = np.diff(ends.astype(float), axis=0)
        steps = np.add.reduceat(steps, np.arange(0, steps.shape[-2], _NEAR), axis=-2)
        lines = np.mean(steps.reshape(len(steps), -1) ** 4, axis=1) ** 0.25
        soft = lines[_NEAR - 1] <= _SEAM_ROUGHNESS * np.delete(lines, _NEAR - 1).max()
        wraps.append(bool(soft and picture.shape[axis] > 2 * _NEAR))
    return wraps
