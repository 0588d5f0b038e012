"""All that one look at a picture or a stack finds: its noise, its defects, and what is in doubt."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dictlearn_cli.noise.cfa import detect_cfa, split_cfa
from dictlearn_cli.noise.defects import stripe_level
from dictlearn_cli.noise.estimator import estimate_group
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.sample import MOST_CELLS, Sample
from dictlearn_cli.noise.validity import invalid_pixels
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.restoration import DenoiseSettings

# An error in the level that costs about a decibel.
_UNSURE = 0.25
# The same where texture passes for noise most easily, and the network is too sure of itself: in
# a picture of fewer pixels than this, and for correlated noise in a grey one.
_UNSURE_IF_MISLED, _SMALL_AREA = 0.15, 64**2
# Levels that differ by this share give the same result to a tenth of a decibel.
_ALIKE = 0.1
# Stripes of this share of the noise are plain to see once the noise is gone.
_PLAIN_STRIPES = 0.3
_STRIPE_WINDOW = 128
# With σ given, the sample need only show a mosaic, and which channels are colour.
_CELLS_FOR_LAYOUT = 96
NO_NOISE = (
    "no noise was found, so none is removed; --sigma gives a level to remove, "
    "and --hot-pixels mend replaces specks"
)
UNSURE = (
    "its noise is hard to tell from its detail, so the level is unsure; "
    "--sigma, --noise or --strength settles it"
)
UNLIKE = (
    "its noise is unlike that which the denoiser was tuned on, so its own estimate is used; "
    "tune on pictures like it, or leave out -d"
)
ALL_INVALID = "it has no valid pixel, so it is left as it is; check its --mask and --nodata"
STRIPED = "its rows or columns seem to have offsets of their own; --destripe removes them"


class ChannelGroup(NamedTuple):
    """Channels that are denoised together. With no noise they are left alone."""

    channels: list[int]
    noise: Noise | None


@dataclass(frozen=True)
class NoiseEstimate:
    """The parts of a Bayer `mosaic` count the channels of `split_cfa`, and share red and blue.

    A mosaic with a wider `layout` of colours is one part, as any grey picture is.
    """

    groups: tuple[ChannelGroup, ...]
    bayer: bool = False
    warnings: tuple[str, ...] = ()
    cfa_layout: np.ndarray | None = None

    @property
    def period(self) -> int:
        """The pixels after which the colours of a mosaic repeat; 1 for any other picture."""
        return 1 + self.bayer if self.cfa_layout is None else len(self.cfa_layout)

    def describe(self) -> dict[str, Any]:
        """For reports: the noise, and that of each channel if they are apart."""
        each = [
            noise.describe() if noise else {"model": "white", "sigma": [0.0] * len(channels)}
            for channels, noise in self.groups
        ]
        found = each[0]
        if self.bayer:
            found = found | {"sigma": found["sigma"][1:2], "mosaic": True, "colours": found}
        elif self.cfa_layout is not None:
            found = found | {"mosaic": True}
        elif len(each) > 1:
            model = max((one["model"] for one in each), key=lambda name: (name != "white", name))
            sigma = [level for one in each for level in one["sigma"]]
            found = {"model": model, "sigma": sigma, "channels": each}
        if not any(noise for _, noise in self.groups):
            why = "no noise was found" if self.warnings else "it is constant, or σ is 0"
            found["unchanged"] = "it has no valid pixel" if ALL_INVALID in self.warnings else why
        return found | ({"doubts": list(self.warnings)} if self.warnings else {})

    def as_values(self) -> dict[str, Any]:
        """Lists, numbers and words from which `from_values` rebuilds the noise."""
        parts = [
            {"channels": at, "noise": noise and noise.as_values()} for at, noise in self.groups
        ]
        return {"parts": parts, "mosaic": self.bayer}

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> "NoiseEstimate":
        try:
            parts = tuple(
                ChannelGroup(
                    list(part["channels"]), part["noise"] and Noise.from_values(part["noise"])
                )
                for part in values["parts"]
            )
            if any(noise and len(noise.spread) != len(channels) for channels, noise in parts):
                raise ValueError("channels")
            return cls(parts, bool(values["mosaic"]))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError("the stored model of noise is damaged; make the file again") from error


def estimate_noise(
    pixels: np.ndarray,
    settings: DenoiseSettings,
    *,
    invalid: np.ndarray | None = None,
    colour: bool = True,
    together: bool = False,
    corners: np.ndarray | None = None,
    frame: tuple[int, int] | None = None,
    remembered: NoiseEstimate | None = None,
) -> NoiseEstimate:
    """One model for (..., H, W, C): a plane, planes of a stack, or equal regions of a picture.

    Regions begin at even `corners` (n, 2) of a picture of the size `frame`. `colour` says that
    three channels are R, G and B, and `together` that the channels must make one part.
    `remembered` is a survey of the same instrument, whose noise is taken unless the pixels or the
    settings plainly say otherwise.
    """
    planes = pixels.reshape(-1, *pixels.shape[-3:])
    if invalid is not None:
        invalid = np.broadcast_to(invalid, pixels.shape).reshape(planes.shape)
    frame = frame or (planes.shape[1], planes.shape[2])
    most = MOST_CELLS if settings.sigma is None else _CELLS_FOR_LAYOUT
    sample = Sample.of(planes, invalid, corners, frame, most)
    mosaic, layout = detect_cfa(sample)
    if layout is not None:
        # The sites of one place in the layout make a picture without the pattern.
        period = len(layout)
        planes = _sites(planes, period)
        invalid = None if invalid is None else _sites(invalid, period)
        starts = None if corners is None else corners.repeat(period**2, axis=0) // period
        smaller = tuple(-(-side // period) for side in frame)
        sample = Sample.of(planes, invalid, starts, smaller, most)
    if mosaic:
        planes, invalid = split_cfa(planes), None if invalid is None else split_cfa(invalid)
        frame = -(-frame[0] // 2), -(-frame[1] // 2)
        sample = Sample.of(planes, invalid, None if corners is None else corners // 2, frame, most)
    groups = _mosaic_groups(sample) if mosaic else _groups(sample, colour, together)
    parts, doubts = [], []
    for channels in groups:
        some = sample.channels(channels)
        noise, error = estimate_group(some, settings, raw=mosaic or layout is not None)
        if known := _recalled(remembered, channels, mosaic, settings):
            if _agrees(known, noise, error, some):
                field = known.field if known.frame == frame else None
                noise, error = replace(known, field=field), 0
            elif noise:
                doubts.append(UNLIKE)
        parts.append(ChannelGroup(channels, noise and replace(noise, frame=frame)))
        if noise is None and some.scale.any() and settings.sigma is None:
            apart = len(groups) > 1 and not mosaic
            doubts.append(f"in channel {channels[0]}, " * apart + NO_NOISE)
        if noise and error > _tolerated(noise, some):
            doubts.append(UNSURE)
        looked_for = settings.sigma is None and not settings.destripe
        if noise and looked_for and _is_striped(planes[0], invalid, channels, noise):
            doubts.append(STRIPED)
    if not sample.valid.any():
        doubts = [ALL_INVALID]
    elif not any(noise for _, noise in parts):
        doubts = [NO_NOISE] * bool(doubts)
    return NoiseEstimate(tuple(parts), mosaic, tuple(dict.fromkeys(doubts)), layout)


def _tolerated(noise: Noise, sample: Sample) -> float:
    """The expected error of the level past which a doubt is said."""
    grey_grain = noise.is_correlated and len(noise.spread) == 1
    return _UNSURE_IF_MISLED if grey_grain or sample.area < _SMALL_AREA else _UNSURE


def _recalled(
    remembered: NoiseEstimate | None, channels: list[int], mosaic: bool, settings: DenoiseSettings
) -> Noise | None:
    blind = settings.sigma is None and settings.gain is None and settings.noise == "auto"
    if not (blind and remembered and remembered.bayer == mosaic):
        return None
    return next((part.noise for part in remembered.groups if part.channels == channels), None)


def _agrees(remembered: Noise, own: Noise | None, error: float, sample: Sample) -> bool:
    """Whether their levels, at the sample's brightnesses, differ by what the error explains."""
    if own is None:
        return error > _UNSURE
    means = sample.typical + sample.scale * sample.cells.mean(axis=(1, 2))[None]
    first, second = (
        replace(noise, field=None).deviation(means)[0].mean(axis=0)[:, None] * noise.levels
        for noise in (remembered, own)
    )
    ratios = np.maximum(first / second, np.finfo(float).tiny)
    return bool(np.abs(np.log(ratios)).mean() < _ALIKE + 2 * error)


def _sites(planes: np.ndarray, period: int) -> np.ndarray:
    phases = np.moveaxis(split_cfa(planes, period), 3, 1)
    return phases.reshape(-1, *phases.shape[2:], 1)


def _groups(sample: Sample, colour: bool, together: bool) -> list[list[int]]:
    """Colour needs three channels with noise of their own: none empty, and none a copy."""
    every = list(range(len(sample.scale)))
    if colour and len(every) == 3 and sample.scale.all():
        pairs = (sample.cells[..., at] == sample.cells[..., at - 1] for at in every)
        together |= not any(same.all() for same in pairs)
    return [every] if together else [[at] for at in every]


def _mosaic_groups(sample: Sample) -> list[list[int]]:
    """Two colour pictures, one for each green. The greens are the diagonal that is more alike."""
    means = sample.typical + sample.scale * np.median(sample.cells, axis=(1, 2))
    falling, rising = np.abs(means[:, :2] - means[:, :1:-1]).mean(axis=0)
    return [[1, 0, 2], [1, 3, 2]] if falling < rising else [[0, 1, 3], [0, 2, 3]]


def _is_striped(
    plane: np.ndarray, invalid: np.ndarray | None, channels: list[int], noise: Noise
) -> bool:
    """It reads the middle rows at places all across the plane, and then the columns likewise."""
    for axis in 0, 1:
        window = [slice(None, None, side // _STRIPE_WINDOW or 1) for side in plane.shape[:2]]
        first = max(plane.shape[axis] - _STRIPE_WINDOW, 0) // 2
        window[axis] = slice(first, first + _STRIPE_WINDOW)
        pixels = plane[tuple(window)][..., channels]
        given = None if invalid is None else invalid[0][tuple(window)][..., channels]
        gaps = invalid_pixels(pixels, given)
        even = replace(noise, field=None).stabilise(np.where(gaps, np.nan, pixels))
        if stripe_level(even[..., len(channels) // 2].swapaxes(0, axis)) > _PLAIN_STRIPES:
            return True
    return False
