"""The noise model, and the change of variables that gives noise of unit level.

    σ(x, row, column) = spread · curve(x) · exp(field(row, column))        in each channel

`normalise` takes pixels to what a denoiser expects in three steps, and `restore` undoes them:

    centred       subtract `typical` and divide by `spread`
    vst           apply each curve's variance-stabilising transform, and divide by the field
    to_opponent   matrix to opponent colours, and divide by the level of the low band

The noise that is left may be spatially correlated: `powers` is its spectrum (see `spectrum`).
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
    Speckle,
    curve_from_values,
    tents,
)
from dictlearn_cli.noise.spectrum import BLOCK, coloured, levels_of, roughness

# Values are clipped at this many σ. Float32 has 7 digits, so further out it cannot hold the noise.
FARTHEST = 1e7
# The `roughness` of a spectrum whose neighbours correlate by 0.1. A round guess.
_NEARLY_WHITE = 0.14


@dataclass(frozen=True)
class Noise:
    """The noise of images (..., H, W, C), in which three channels are R, G and B."""

    typical: np.ndarray  # (C,): a central intensity, which the transform takes to zero
    spread: np.ndarray  # (C,): the standard deviation there
    curves: tuple[Curve, ...]  # how it changes with brightness, in units of `spread`
    powers: np.ndarray  # (C, 64): the variance of each DCT coefficient after the transform
    field: np.ndarray | None = None  # (n, n): log σ factors on a grid over the frame
    frame: tuple[int, int] = (1, 1)  # the size of the whole picture
    corner: tuple[int, int] = (0, 0)  # the top left, in that frame, of the arrays that are passed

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
        """Whether it is too far from white for methods that need independent pixels."""
        return roughness(self.powers) > _NEARLY_WHITE

    def scaled(self, strength: float) -> "Noise":
        return replace(self, powers=self.powers * strength**2)

    def at(self, corner: tuple[int, int]) -> "Noise":
        """The same noise, for a region that begins at `corner`."""
        return replace(self, corner=(self.corner[0] + corner[0], self.corner[1] + corner[1]))

    def deviation(self, clean: np.ndarray) -> np.ndarray:
        """The standard deviation at each pixel, for a spectrum of unit power."""
        return self.spread * self.relative_deviation(self.centred(clean))

    def relative_deviation(self, centred: np.ndarray) -> np.ndarray:
        return self._per_channel("deviation", centred) * self._field_factor(centred)

    def centred(self, image: np.ndarray) -> np.ndarray:
        """(image − typical) / spread as float32, with each channel contiguous in memory."""
        planar = np.empty((image.shape[-1], *image.shape[:-1]), np.float32)
        with np.errstate(over="ignore"):
            for at, plane in enumerate(planar):
                shifted = np.subtract(image[..., at], self.typical[at], dtype=float)
                np.divide(shifted, self.spread[at], out=plane)
        return np.moveaxis(planar.clip(-FARTHEST, FARTHEST, out=planar), 0, -1)

    def uncentred(self, centred: np.ndarray) -> np.ndarray:
        image = centred * self.spread
        image += self.typical
        return image

    def vst(self, centred: np.ndarray) -> np.ndarray:
        """The variance-stabilised image: its noise has the same level at every pixel."""
        stabilised = self._per_channel("vst", centred)
        return stabilised if self.field is None else stabilised / self._field_factor(stabilised)

    def to_opponent(self, stabilised: np.ndarray) -> np.ndarray:
        """Opponent colours, each with noise of the level one in the low band."""
        matrix = (opponent_axes(self.spread).T / self.levels[:, 0]).astype(np.float32)
        if len(matrix) == 1:
            return stabilised * matrix[0]
        return (stabilised.reshape(-1, len(matrix)) @ matrix).reshape(stabilised.shape)

    def inverse_vst(self, denoised: np.ndarray) -> np.ndarray:
        """Undo `to_opponent` and then `vst`, for a denoised image, without bias."""
        matrix = (opponent_axes(self.spread).T * self.levels[:, 0]).astype(np.float32)
        rows = denoised.reshape(-1, len(matrix)).T
        planar = rows * matrix if len(matrix) == 1 else matrix @ rows
        stabilised = np.moveaxis(planar.reshape(-1, *denoised.shape[:-1]), 0, -1)
        return self._per_channel(
            "inverse_vst",
            stabilised if self.field is None else stabilised * self._field_factor(stabilised),
        )

    def stabilise(self, image: np.ndarray) -> np.ndarray:
        return self.vst(self.centred(image))

    def normalise(self, image: np.ndarray) -> np.ndarray:
        """All three steps, from pixels to what a denoiser takes."""
        return self.to_opponent(self.stabilise(image))

    def restore(self, denoised: np.ndarray) -> np.ndarray:
        """The inverse of `normalise` for a denoised image, as float64."""
        return self.uncentred(self.inverse_vst(denoised))

    def normalise_atoms(self, atoms: np.ndarray) -> np.ndarray:
        """Atoms with their channels last, in the colour space of `normalise`."""
        colours = atoms.reshape(-1, len(self.spread)) * (self.spread.min() / self.spread)
        colours = colours @ opponent_axes(self.spread).T / self.levels[:, 0]
        return (colours / np.abs(colours).max()).reshape(atoms.shape).astype(np.float32)

    def draw(self, clean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """An image (H, W, C) with fresh noise of this kind."""
        if self.is_correlated:
            unit = coloured(rng.standard_normal(clean.shape), self.powers)
            return clean + self.deviation(clean) * (unit @ opponent_axes(self.spread))
        drawn = self._per_channel("draw", self.centred(clean), rng) * self._field_factor(clean)
        return clean + self.spread * np.sqrt(self.powers.mean(axis=1)) * drawn

    def describe(self) -> dict[str, Any]:
        """For `--json`. `sigma` is the RMS noise at the typical intensity, in the image's units."""
        is_coloured, variance = bool(np.ptp(self.powers) > 0), self.powers.mean(axis=1)
        sigma = self.spread * np.sqrt(
            variance @ opponent_axes(self.spread).astype(float) ** 2 if is_coloured else variance
        )
        kinds = ["poisson"] * bool(self.gain.any()) + ["correlated"] * is_coloured
        report = {"model": "-".join(kinds) or "white", "sigma": sigma}
        contrast = [curve.contrast if isinstance(curve, Speckle) else 0 for curve in self.curves]
        if any(contrast):
            report["contrast"] = contrast * (sigma / self.spread)
        if self.gain.any():
            gain, most = self.gain * (sigma / self.spread) ** 2, np.finfo(float).max
            with np.errstate(over="ignore"):
                floor = sigma * (sigma - gain / sigma * self.typical)
            report |= {"gain": gain, "floor": floor.clip(-most, most)}
        if is_coloured:
            report["bands"] = self.levels * self.spread.mean()
        varies = ["brightness"] * any(curve != SignalIndependent() for curve in self.curves)
        if varies := varies + ["place"] * (self.field is not None):
            report["varies_with"] = varies
        return {name: np.asarray(value).tolist() for name, value in report.items()}

    def as_values(self) -> dict[str, Any]:
        """The JSON that a tuned denoiser stores, and that `from_values` reads back exactly."""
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

    def _per_channel(self, method: str, values: np.ndarray, *more: Any) -> np.ndarray:
        """Each channel through that method of its own curve."""
        if method in ("vst", "inverse_vst") and set(self.curves) == {SignalIndependent()}:
            return values
        pairs = zip(self.curves, np.moveaxis(values, -1, 0), strict=True)
        planes = [getattr(curve, method)(plane, *more) for curve, plane in pairs]
        return np.moveaxis(np.stack(planes, dtype=np.float32), 0, -1)

    def _field_factor(self, image: np.ndarray) -> np.ndarray | float:
        if self.field is None:
            return 1.0
        down, across = (
            tents(((start + 0.5 + np.arange(length)) / whole).clip(0, 1), len(self.field))
            for start, length, whole in zip(
                self.corner, image.shape[-3:-1], self.frame, strict=True
            )
        )
        return np.exp((down.T @ self.field @ across).astype(np.float32))[..., None]
