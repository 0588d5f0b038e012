"""Convolution with a PSF, with unknown boundaries.

Objects outside the frame are blurred into it. So the sharp scene is larger than the picture by the
radius of the PSF, and that border is solved for too (Almeida and Figueiredo 2013, "Deconvolving
images with unknown boundaries using the alternating direction method of multipliers").
"""

import numpy as np
from scipy import fft

from dictlearn_cli.noise.spectrum import BAND_EDGES, BANDS, BLOCK


class Blur:
    """Convolution with a prepared PSF, from a scene to a picture of the shape ([D,] H, W, C)."""

    def __init__(self, psf: np.ndarray, shape: tuple[int, ...], threads: int = 1) -> None:
        self._axes, self._threads = tuple(range(psf.ndim - 1)), threads
        self.borders = [side // 2 for side in psf.shape[:-1]]
        self.frame = tuple(
            slice(border, border + n) for border, n in zip(self.borders, shape, strict=False)
        )
        self._scene = tuple(slice(0, at.stop + at.start) for at in self.frame)
        self._size = [fft.next_fast_len(at.stop, real=True) for at in self._scene]
        kernel = np.zeros((*self._size, psf.shape[-1]), np.float32)
        kernel[np.ix_(*(np.arange(-border, border + 1) for border in self.borders))] = psf
        self._response = self._transform(kernel)
        self._mirrored_response = self._response.conj()

    def extend(self, picture: np.ndarray) -> np.ndarray:
        """The picture, mirrored into the border."""
        return np.pad(
            picture, [*((border, border) for border in self.borders), (0, 0)], "symmetric"
        )

    def apply(self, scene: np.ndarray) -> np.ndarray:
        return self._filtered(scene, self._response)[self.frame]

    def adjoint(self, picture: np.ndarray) -> np.ndarray:
        """The transpose of `apply`: from a picture to a scene."""
        placed = np.zeros((*self._size, picture.shape[-1]), np.float32)
        placed[self.frame] = picture
        return self._filtered(placed, self._mirrored_response)[self._scene]

    def noise_gain(self, penalty: float, zoom: float = 1) -> np.ndarray:
        """The power to which the data step amplifies white noise, in the denoiser's three bands.

        With a `zoom` below one, they are the bands of the scene at that share of its size.
        """
        gains = np.abs(self._response) ** 2
        powers = np.moveaxis(gains / (gains + np.float32(penalty)) ** 2, -1, 0)
        powers = powers.mean(axis=tuple(range(powers.ndim - 2)))
        down, across = fft.fftfreq(self._size[-2])[:, None] / zoom, fft.rfftfreq(self._size[-1])
        across = across / zoom
        kept = np.maximum(np.abs(down), across) <= 0.5
        bands = np.digitize(2 * BLOCK * np.hypot(down, across)[kept], BAND_EDGES[1:])
        counts = np.bincount(bands, minlength=BANDS)
        return np.bincount(bands, powers[kept], BANDS) / np.maximum(counts, 1)

    def _transform(self, scene: np.ndarray) -> np.ndarray:
        return fft.rfftn(scene, self._size, self._axes, workers=self._threads)

    def _filtered(self, scene: np.ndarray, response: np.ndarray) -> np.ndarray:
        spectrum = self._transform(scene)
        spectrum *= response
        return fft.irfftn(spectrum, self._size, self._axes, overwrite_x=True, workers=self._threads)
