"""Blind noise estimation for a picture or a stack: the way into this package.

1. `sample` draws a bounded number of cells of valid pixels.
2. `cfa` looks for a colour filter array. If there is one, its sites are sampled apart.
3. The channels are split into groups that are denoised together.
4. `estimator` fits a `Noise` to each group.
5. Whatever the user should check becomes a warning.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dictlearn_cli.noise.cfa import detect_cfa, split_cfa
from dictlearn_cli.noise.estimator import estimate_group
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.sample import MAX_CELLS, Sample
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.restoration import DenoiseSettings

# The expected relative error of σ past which there is a warning. It costs up to about a decibel.
_UNSURE = 0.25
# Levels that differ by this share give the same result to about a tenth of a decibel.
_ALIKE = 0.1
# With σ given, the sample need only show a CFA, and which channels are colour. A round guess.
_CELLS_FOR_LAYOUT = 96
UNSURE = (
    "its noise is hard to tell from its detail, so the level is unsure; "
    "--sigma, --noise or --strength settles it"
)
UNLIKE = (
    "its noise is unlike that which the denoiser was tuned on, so its own estimate is used; "
    "tune on pictures like it, or leave out -d"
)
ALL_INVALID = "it has no valid pixel, so it is left as it is; check its --mask and --nodata"


class ChannelGroup(NamedTuple):
    """Channels that are denoised together. With no noise they are left alone."""

    channels: list[int]
    noise: Noise | None


@dataclass(frozen=True)
class NoiseEstimate:
    """All that is known of an image's noise.

    For a `bayer` picture the groups index the four channels of `split_cfa`: there is one for each
    green, and they share red and blue. A picture with a wider `cfa_layout` is one grey group.
    """

    groups: tuple[ChannelGroup, ...]
    bayer: bool = False
    warnings: tuple[str, ...] = ()
    cfa_layout: np.ndarray | None = None
    unchanged: str | None = None  # why nothing is to be removed, if no group has noise

    @property
    def period(self) -> int:
        """The pixels after which the colours of a CFA repeat; 1 for any other picture."""
        return 1 + self.bayer if self.cfa_layout is None else len(self.cfa_layout)

    def describe(self) -> dict[str, Any]:
        """For `--json`: the noise, and that of each channel if they are denoised separately."""
        each = [
            noise.describe() if noise else {"model": "white", "sigma": [0.0] * len(channels)}
            for channels, noise in self.groups
        ]
        report = each[0]
        if self.bayer:
            report = report | {"sigma": report["sigma"][1:2], "mosaic": True, "colours": report}
        elif self.cfa_layout is not None:
            report = report | {"mosaic": True}
        elif len(each) > 1:
            model = max((one["model"] for one in each), key=lambda name: (name != "white", name))
            sigma = [level for one in each for level in one["sigma"]]
            report = {"model": model, "sigma": sigma, "channels": each}
        if self.unchanged:
            report["unchanged"] = self.unchanged
        return report | ({"doubts": list(self.warnings)} if self.warnings else {})

    def as_values(self) -> dict[str, Any]:
        """The JSON that a tuned denoiser stores, from which `from_values` rebuilds the noise."""
        groups = [
            {"channels": at, "noise": noise and noise.as_values()} for at, noise in self.groups
        ]
        return {"parts": groups, "mosaic": self.bayer}

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> "NoiseEstimate":
        try:
            groups = tuple(
                ChannelGroup(
                    list(group["channels"]), group["noise"] and Noise.from_values(group["noise"])
                )
                for group in values["parts"]
            )
            if any(noise and len(noise.spread) != len(channels) for channels, noise in groups):
                raise ValueError("channels")
            return cls(groups, bool(values["mosaic"]))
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
    three channels are R, G and B, and `together` that the channels must make one group.
    `remembered` is an earlier estimate for the same instrument. Its noise is used unless the pixels
    or the settings contradict it.
    """
    planes = pixels.reshape(-1, *pixels.shape[-3:])
    if invalid is not None:
        invalid = np.broadcast_to(invalid, pixels.shape).reshape(planes.shape)
    frame = frame or (planes.shape[1], planes.shape[2])
    most = MAX_CELLS if settings.sigma is None else _CELLS_FOR_LAYOUT
    sample = Sample.of(planes, invalid, corners, frame, most)
    cfa = detect_cfa(sample)
    if cfa.bayer or cfa.layout is not None:
        # The pixels at one site of the pattern make a smaller picture that has no pattern. Bayer's
        # four become channels; those of a wider layout become planes, which share one model.
        period = 2 if cfa.layout is None else len(cfa.layout)
        split = split_cfa if cfa.bayer else _sites_as_planes
        planes, invalid = split(planes, period), None if invalid is None else split(invalid, period)
        if corners is not None:
            corners = corners.repeat(1 if cfa.bayer else period**2, axis=0) // period
        small_frame = -(-frame[0] // period), -(-frame[1] // period)
        sample = Sample.of(planes, invalid, corners, small_frame, most)
        frame = small_frame if cfa.bayer else frame

    groups, warnings = [], []
    for channels in _bayer_groups(sample) if cfa.bayer else _groups(sample, colour, together):
        own = sample.channels(channels)
        noise, error = estimate_group(own, settings, raw=cfa.bayer or cfa.layout is not None)
        if known := _remembered_noise(remembered, channels, cfa.bayer, settings):
            if _agrees(known, noise, error, own):
                noise, error = (
                    replace(known, field=known.field if known.frame == frame else None),
                    0,
                )
            elif noise:
                warnings.append(UNLIKE)
        groups.append(ChannelGroup(channels, noise and replace(noise, frame=frame)))
        if noise and error > _UNSURE:
            warnings.append(UNSURE)

    unchanged = None
    if not sample.valid.any():
        warnings = [ALL_INVALID]
    if not any(noise for _, noise in groups):
        unchanged = _why_unchanged(sample, settings)
    return NoiseEstimate(
        tuple(groups), cfa.bayer, tuple(dict.fromkeys(warnings)), cfa.layout, unchanged
    )


def _why_unchanged(sample: Sample, settings: DenoiseSettings) -> str:
    if not sample.valid.any():
        return "it has no valid pixel"
    estimated = settings.sigma is None and sample.scale.any()
    return "no noise was found" if estimated else "it is constant, or σ is 0"


def _remembered_noise(
    remembered: NoiseEstimate | None, channels: list[int], bayer: bool, settings: DenoiseSettings
) -> Noise | None:
    blind = settings.sigma is None and settings.gain is None and settings.noise == "auto"
    if not (blind and remembered and remembered.bayer == bayer):
        return None
    return next((group.noise for group in remembered.groups if group.channels == channels), None)


def _agrees(remembered: Noise, own: Noise | None, error: float, sample: Sample) -> bool:
    """Whether their levels, at the sample's intensities, are within twice the expected `error`."""
    if own is None:
        return error > _UNSURE
    means = sample.typical + sample.scale * sample.cells.mean(axis=(1, 2))[None]
    first, second = (
        replace(noise, field=None).deviation(means)[0].mean(axis=0)[:, None] * noise.levels
        for noise in (remembered, own)
    )
    ratios = np.maximum(first / second, np.finfo(float).tiny)
    return bool(np.abs(np.log(ratios)).mean() < _ALIKE + 2 * error)


def _sites_as_planes(planes: np.ndarray, period: int) -> np.ndarray:
    phases = np.moveaxis(split_cfa(planes, period), 3, 1)
    return phases.reshape(-1, *phases.shape[2:], 1)


def _groups(sample: Sample, colour: bool, together: bool) -> list[list[int]]:
    """Colour needs three channels with noise of their own: none empty, and none a copy."""
    every = list(range(len(sample.scale)))
    if colour and len(every) == 3 and sample.scale.all():
        pairs = (sample.cells[..., at] == sample.cells[..., at - 1] for at in every)
        together |= not any(same.all() for same in pairs)
    return [every] if together else [[at] for at in every]


def _bayer_groups(sample: Sample) -> list[list[int]]:
    """Two colour pictures, one for each green. The greens are the diagonal that is more alike."""
    means = sample.typical + sample.scale * np.median(sample.cells, axis=(1, 2))
    falling, rising = np.abs(means[:, :2] - means[:, :1:-1]).mean(axis=0)
    return [[1, 0, 2], [1, 3, 2]] if falling < rising else [[0, 1, 3], [0, 2, 3]]
