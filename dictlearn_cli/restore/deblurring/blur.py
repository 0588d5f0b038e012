"""Convolution with a PSF, and the data step of deblurring with unknown boundaries.

    x = argmin Σ w (k ∗ x − y)² + ρ Σ ((x − e) / s)²

Here y is the picture, k the PSF, e the last estimate, w each pixel's weight, ρ the penalty, and s
the noise's relative standard deviation at each pixel. Objects outside the frame are blurred into
it, so the sharp scene x is larger than y by the radius of the PSF, and nothing is assumed about
that border (Almeida and Figueiredo 2013, "Deconvolving images with unknown boundaries using the
alternating direction method of multipliers").

The normal equations are solved by conjugate gradients. The preconditioner is the Fourier filter
1 / (|K|² + ρ), which would solve them exactly if there were no border and all weights were one.
"""

import math

import numpy as np
from scipy import fft

from dictlearn_cli.noise.spectrum import BAND_EDGES, BANDS, BLOCK

# Conjugate gradients take _STEPS / ρ^¼ steps, since a weak penalty is ill-conditioned.
# Both counts were chosen by trial. They can be low, because the next round starts from this result.
_STEPS, _MAX_STEPS = 2.2, 50
# They stop sooner if the residual falls to this share of the first, which is near float32's limit.
_TOLERANCE = 1e-4
# A picture is taken to be periodic if the step between its last and first lines is at most this
# many times the largest step among the four lines on each side. Both were chosen by trial.
_SEAM_ROUGHNESS = 1.4
_SEAM_LINES = 4


class Blur:
    """Convolution with a prepared PSF, from a scene to a picture of the shape ([D,] H, W, C).

    Along an axis that `wraps`, the picture is one period of the scene.
    """

    def __init__(self, psf: np.ndarray, shape: tuple[int, ...], wraps: list[bool]) -> None:
        self._axes = tuple(range(psf.ndim - 1))
        self.borders = [0 if wraps[axis] else psf.shape[axis] // 2 for axis in self._axes]
        self.frame = tuple(
            slice(border, border + n) for border, n in zip(self.borders, shape, strict=False)
        )
        self._scene = tuple(slice(0, at.stop + at.start) for at in self.frame)
        self._size = [
            at.stop if wrap else fft.next_fast_len(at.stop, real=True)
            for at, wrap in zip(self._scene, wraps, strict=True)
        ]
        kernel = np.zeros((*self._size, psf.shape[-1]), np.float32)
        sides = zip(psf.shape, self._size, strict=False)
        np.add.at(kernel, np.ix_(*((np.arange(n) - n // 2) % size for n, size in sides)), psf)
        self._response = self._transform(kernel)

    def extend(self, picture: np.ndarray) -> np.ndarray:
        """A first guess at the scene: the picture, mirrored into the border."""
        return np.pad(
            picture, [*((border, border) for border in self.borders), (0, 0)], "symmetric"
        )

    def apply(self, scene: np.ndarray) -> np.ndarray:
        return self._forward(self._transform(scene))

    def data_step(
        self,
        scene: np.ndarray,
        picture: np.ndarray,
        weights: np.ndarray,
        penalty: float,
        deviation: np.ndarray | None = None,
    ) -> np.ndarray:
        """The formula above, for the last estimate `scene`. `deviation` is s, and 1 if left out.

        The weights are 0 at invalid pixels, and elsewhere about 1 / s². The unknown is
        (x − e) / s, and the vectors of the iteration are kept as their Fourier transforms.
        """

        def scaled(spectrum: np.ndarray) -> np.ndarray:
            return (
                spectrum
                if deviation is None
                else self._transform(deviation * self._inverse_transform(spectrum))
            )

        preconditioner = 1 / (np.abs(self._response) ** 2 + np.float32(penalty))
        residual = scaled(self._adjoint(weights * (picture - self.apply(scene))))
        change, direction, norms = np.zeros_like(residual), np.zeros_like(residual), list[float]()
        for _ in range(min(math.ceil(_STEPS / penalty**0.25), _MAX_STEPS)):
            preconditioned = preconditioner * residual
            norms.append(self._dot(residual, preconditioned))
            if norms[-1] <= _TOLERANCE**2 * norms[0]:
                break
            direction = preconditioned + norms[-1] / norms[-2:][0] * direction
            effect = scaled(self._adjoint(weights * self._forward(scaled(direction))))
            effect += penalty * direction
            length = norms[-1] / self._dot(direction, effect)
            change += length * direction
            residual -= length * effect
        return scene + self._inverse_transform(change) * (1 if deviation is None else deviation)

    def noise_gain(self, penalty: float) -> np.ndarray:
        """How much `data_step` amplifies white noise in each frequency band; the largest is 1."""
        gains = np.abs(self._response) ** 2
        powers = np.moveaxis(gains / (gains + np.float32(penalty)) ** 2, -1, 0)
        down, across = fft.fftfreq(self._size[-2]), fft.rfftfreq(self._size[-1])
        bands = np.digitize(2 * BLOCK * np.hypot(down[:, None], across), BAND_EDGES[1:]).ravel()
        sums = np.bincount(bands, powers.reshape(-1, len(bands)).mean(axis=0), BANDS)
        means = sums / np.maximum(np.bincount(bands, minlength=BANDS), 1)
        return means / means.max()

    def _forward(self, spectrum: np.ndarray) -> np.ndarray:
        return self._inverse_transform(spectrum * self._response)[self.frame]

    def _adjoint(self, picture: np.ndarray) -> np.ndarray:
        """The adjoint of `_forward`."""
        placed = np.zeros((*self._size, picture.shape[-1]), np.float32)
        placed[self.frame] = picture
        return self._transform(placed) * self._response.conj()

    def _transform(self, scene: np.ndarray) -> np.ndarray:
        return fft.rfftn(scene, self._size, self._axes)

    def _inverse_transform(self, spectrum: np.ndarray) -> np.ndarray:
        return fft.irfftn(spectrum, self._size, self._axes)[self._scene]

    def _dot(self, first: np.ndarray, second: np.ndarray) -> float:
        """The inner product of two real FFTs. All columns but DC and Nyquist count twice."""
        alone = [0, -1][: 2 - self._size[-1] % 2]
        once = np.vdot(first[..., alone, :], second[..., alone, :]).real
        return float(2 * np.vdot(first, second).real - once)


def wrapping_axes(picture: np.ndarray) -> list[bool]:
    """For each axis of ([D,] H, W, C), whether the picture is periodic, as after blurring by FFT.

    The blur has then softened the seam between its ends as much as any other edge.
    """
    wraps = []
    for axis in range(picture.ndim - 1):
        ends = np.moveaxis(
            picture.take(range(-_SEAM_LINES, _SEAM_LINES), axis, mode="wrap"), axis, 0
        )
        # Short means along the seam lower the noise, and fourth powers let one cut object count.
        steps = np.diff(ends.astype(float), axis=0)
        steps = np.add.reduceat(steps, np.arange(0, steps.shape[-2], _SEAM_LINES), axis=-2)
        lines = np.mean(steps.reshape(len(steps), -1) ** 4, axis=1) ** 0.25
        soft = lines[_SEAM_LINES - 1] <= _SEAM_ROUGHNESS * np.delete(lines, _SEAM_LINES - 1).max()
        wraps.append(bool(soft and picture.shape[axis] > 2 * _SEAM_LINES))
    return wraps
