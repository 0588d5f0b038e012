"""A description of noise, and the change of variables that brings it to unit strength.

In each channel the standard deviation at a pixel is `spread`, times a factor for its brightness,
times one for its place. Dividing by the first and the last, and integrating one over the second,
evens it out. For photons that integral is the Anscombe transform, whose inverse here is the
unbiased one of Mäkitalo and Foi (2013). What is left has a spectrum, in opponent colours.

Nothing is squared in the image's own units, so any scale that a float holds will do.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from dictlearn_cli.noise.colours import opponent_axes
from dictlearn_cli.noise.curves import (
    Curve,
    PoissonGaussian,
    SignalIndependent,
    curve_from_values,
    tents,
)
from dictlearn_cli.noise.spectrum import BLOCK, coloured, levels_of

# In deviations of the noise. Further out than this, float32 cannot hold the noise beside the value.
FARTHEST = 1e7


@dataclass(frozen=True)
class Noise:
    """The noise of images (..., H, W, C), in which three channels are R, G and B."""

    typical: np.ndarray  # (C,): a middling intensity, which the transform takes to zero
    spread: np.ndarray  # (C,): the standard deviation there
    curves: tuple[Curve, ...]  # how it changes with brightness, in units of `spread`
    powers: np.ndarray  # (C, 64): the variance of each cosine coefficient after the transform
    field: np.ndarray | None = None  # (n, n): its log factor at places spread over the frame
    frame: tuple[int, int] = (1, 1)  # the size of the whole picture
    corner: tuple[int, int] = (0, 0)  # where in it the arrays that are passed begin

    @classmethod
    def white(cls, sigma: np.ndarray, typical: np.ndarray) -> "Noise":
        return cls(
            typical, sigma, (SignalIndependent(),) * len(sigma), np.ones((len(sigma), BLOCK**2))
        )

    @property
    def gain(self) -> np.ndarray:
        """What one photon adds to a pixel; zero in a channel that does not count them."""
        sizes = [curve.size if isinstance(curve, PoissonGaussian) else 0 for curve in self.curves]
        return self.spread * sizes

    @property
    def levels(self) -> np.ndarray:
        return levels_of(self.powers)

    @property
    def relative_powers(self) -> np.ndarray:
        """The spectrum that `normalise` leaves: one in the low band."""
        return self.powers / self.levels[:, :1] ** 2

    @property
    def is_correlated(self) -> bool:
        return bool(np.ptp(self.powers) > 0)

    def scaled(self, strength: float) -> "Noise":
        return replace(self, powers=self.powers * strength**2)

    def at(self, corner: tuple[int, int]) -> "Noise":
        """The same noise, for a region that begins at `corner`."""
        return replace(self, corner=(self.corner[0] + corner[0], self.corner[1] + corner[1]))

    def deviation(self, clean: np.ndarray) -> np.ndarray:
        """The standard deviation at each pixel, for a spectrum of unit power."""
        return self.spread * self.relative_deviation(self.centred(clean))

    def relative_deviation(self, centred: np.ndarray) -> np.ndarray:
        return self._each("deviation", centred) * self._by_place(centred)

    def centred(self, image: np.ndarray) -> np.ndarray:
        """Float32 distances from `typical` in units of `spread`, a channel at a time in memory."""
        planar = np.empty((image.shape[-1], *image.shape[:-1]), np.float32)
        with np.errstate(over="ignore"):
            for at, plane in enumerate(planar):
                moved = np.subtract(image[..., at], self.typical[at], dtype=float)
                np.divide(moved, self.spread[at], out=plane)
        return np.moveaxis(planar.clip(-FARTHEST, FARTHEST, out=planar), 0, -1)

    def uncentred(self, centred: np.ndarray) -> np.ndarray:
        image = centred * self.spread
        image += self.typical
        return image

    def vst(self, centred: np.ndarray) -> np.ndarray:
        """Channels in which the noise is the same everywhere."""
        even = self._each("vst", centred)
        return even if self.field is None else even / self._by_place(even)

    def to_opponent(self, even: np.ndarray) -> np.ndarray:
        """Opponent colours, each with noise of the level one in the low band."""
        turn = (opponent_axes(self.spread).T / self.levels[:, 0]).astype(np.float32)
        if len(turn) == 1:
            return even * turn[0]
        return (even.reshape(-1, len(turn)) @ turn).reshape(even.shape)

    def inverse_vst(self, denoised: np.ndarray) -> np.ndarray:
        """From a denoised `balance(even(centred))` back to `centred`, without bias."""
        turn = (opponent_axes(self.spread).T * self.levels[:, 0]).astype(np.float32)
        rows = denoised.reshape(-1, len(turn)).T
        planar = rows * turn if len(turn) == 1 else turn @ rows
        even = np.moveaxis(planar.reshape(-1, *denoised.shape[:-1]), 0, -1)
        return self._each(
            "inverse_vst", even if self.field is None else even * self._by_place(even)
        )

    def stabilise(self, image: np.ndarray) -> np.ndarray:
        return self.vst(self.centred(image))

    def normalise(self, image: np.ndarray) -> np.ndarray:
        """The whole way from pixels to what a prior takes."""
        return self.to_opponent(self.stabilise(image))

    def restore(self, denoised: np.ndarray) -> np.ndarray:
        """The whole way back, as float64."""
        return self.uncentred(self.inverse_vst(denoised))

    def normalise_atoms(self, atoms: np.ndarray) -> np.ndarray:
        """Atoms with their channels last, turned as `normalise` turns small changes of colour."""
        colours = atoms.reshape(-1, len(self.spread)) * (self.spread.min() / self.spread)
        colours = colours @ opponent_axes(self.spread).T / self.levels[:, 0]
        return (colours / np.abs(colours).max()).reshape(atoms.shape).astype(np.float32)

    def draw(self, clean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """An image (H, W, C) with fresh noise of this kind."""
        if self.is_correlated:
            unit = coloured(rng.standard_normal(clean.shape), self.powers)
            return clean + self.deviation(clean) * (unit @ opponent_axes(self.spread))
        drawn = self._each("draw", self.centred(clean), rng) * self._by_place(clean)
        return clean + self.spread * np.sqrt(self.powers[:, 0]) * drawn

    def describe(self) -> dict[str, Any]:
        """For reports. `sigma` is the RMS noise at the typical intensity, in the image's units."""
        variance = self.powers.mean(axis=1) @ opponent_axes(self.spread).astype(float) ** 2
        sigma = self.spread * np.sqrt(variance if self.is_correlated else self.powers[:, 0])
        kinds = ["poisson"] * bool(self.gain.any()) + ["correlated"] * self.is_correlated
        found = {"model": "-".join(kinds) or "white", "sigma": sigma}
        if self.gain.any():
            gain, most = self.gain * (sigma / self.spread) ** 2, np.finfo(float).max
            with np.errstate(over="ignore"):
                floor = sigma * (sigma - gain / sigma * self.typical)
            found |= {"gain": gain, "floor": floor.clip(-most, most)}
        if self.is_correlated:
            found["bands"] = self.levels * self.spread.mean()
        varies = ["brightness"] * any(curve != SignalIndependent() for curve in self.curves)
        if varies := varies + ["place"] * (self.field is not None):
            found["varies_with"] = varies
        return {name: np.asarray(value).tolist() for name, value in found.items()}

    def as_values(self) -> dict[str, Any]:
        """Lists, numbers and words that `from_values` reads back exactly."""
        plain = {one.name: np.asarray(getattr(self, one.name)).tolist() for one in fields(self)}
        return plain | {"curves": [curve.as_values() for curve in self.curves]}

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> "Noise":
        """Raises `KeyError`, `TypeError` or `ValueError` for values that are no such model."""
        curves = tuple(map(curve_from_values, values["curves"]))

        def numbers(key: str, *shape: int) -> np.ndarray:
            return np.asarray_chkfinite(values[key], float).reshape(shape)

        typical, spread = numbers("typical", len(curves)), numbers("spread", len(curves))
        powers = numbers("powers", len(curves), BLOCK**2)
        field = None if values["field"] is None else numbers("field", *[len(values["field"])] * 2)
        height, width, top, left = map(int, (*values["frame"], *values["corner"]))
        if min(spread.min(), powers.min(), height, width) <= 0:
            raise ValueError("a level or a size is not positive")
        return cls(typical, spread, curves, powers, field, (height, width), (top, left))

    def _each(self, method: str, values: np.ndarray, *more: Any) -> np.ndarray:
        """Each channel through that method of its own curve."""
        if method in ("vst", "inverse_vst") and set(self.curves) == {SignalIndependent()}:
            return values
        pairs = zip(self.curves, np.moveaxis(values, -1, 0), strict=True)
        planes = [getattr(curve, method)(plane, *more) for curve, plane in pairs]
        return np.moveaxis(np.stack(planes, dtype=np.float32), 0, -1)

    def _by_place(self, image: np.ndarray) -> np.ndarray | float:
        if self.field is None:
            return 1.0
        down, across = (
            tents(((start + 0.5 + np.arange(length)) / whole).clip(0, 1), len(self.field))
            for start, length, whole in zip(
                self.corner, image.shape[-3:-1], self.frame, strict=True
            )
        )
        return np.exp((down.T @ self.field @ across).astype(np.float32))[..., None]
