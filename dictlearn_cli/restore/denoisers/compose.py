"""Which denoisers wrap which. For a picture at the best quality, that is

    ChannelGroups(VST(Whitening(NLBayes(prior))))

A window of a stack has `Scenes` in the place of `Whitening`. A raw mosaic has `Bayer` around it
all, or `WideCFA` in its place. A plain dictionary is weighed against the shipped denoiser by
`SureBlend`, inside `VST`. A wrapper that an image does not need is left out.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from dictlearn_cli.arrays.chunks import Chunk
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.noise.estimate import ChannelGroup, NoiseEstimate
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.restore.denoisers.base import ApplyPrior, Denoiser, HotPixels
from dictlearn_cli.restore.denoisers.cfa import Bayer, WideCFA
from dictlearn_cli.restore.denoisers.channel_groups import ChannelGroups
from dictlearn_cli.restore.denoisers.nl_bayes import NLBayes
from dictlearn_cli.restore.denoisers.sure_blend import SureBlend
from dictlearn_cli.restore.denoisers.vst import VST
from dictlearn_cli.restore.denoisers.whitening import Whitening
from dictlearn_cli.restore.residual import STATED_LEEWAY
from dictlearn_cli.settings.restoration import DenoiseSettings


def compose(
    prior: Prior,
    effort: Effort,
    chunk: Chunk,
    noise: NoiseEstimate,
    settings: DenoiseSettings,
    hot: HotPixels,
    shares: list[float],
) -> Callable[[np.ndarray], np.ndarray]:
    """The denoiser for a chunk, with its noise filled in. It adds to `hot` and `shares`."""
    is_window = chunk.weights is not None
    inner: Denoiser[Noise]
    if prior.rival and effort.quality == "best":
        alone = ApplyPrior(prior, replace(effort, quality="fast"))
        picture = picture_denoiser(prior.rival, replace(effort, adapt=False))
        # The rival is 2-D, so it takes the volume of a 3-D prior as a stack.
        rival = _for_unit_noise(picture, is_window or prior.axes == 3, settings)
        inner = SureBlend(_for_unit_noise(alone, is_window, settings), rival, shares, effort.adapt)
    else:
        picture = picture_denoiser(prior, effort)
        inner = _for_unit_noise(picture, is_window, settings)
    # One plane of a stack, or one site of a mosaic, cannot show that a pixel is surely a defect.
    mending, is_forced = settings.mending, settings.hot_pixels == "mend"
    by_plane = "keep" if (is_window or noise.period > 1) and not is_forced else mending
    leeway = 1 if _is_estimated(settings) else STATED_LEEWAY
    vst = VST(inner, effort, by_plane, hot, is_window, leeway) if settings.strength else None
    groups = ChannelGroups(vst, is_forced, hot)

    noise = _for_chunk(noise, chunk, settings.strength or 1)
    # Only a single picture of a mosaic is denoised at its full size.
    full_size = picture if vst and not is_window and prior.axes == 2 else None
    if noise.bayer:
        return partial(Bayer(groups, full_size, mending, hot), noise=noise)
    if vst and len(noise.groups) == 1 and (only := noise.groups[0].noise):
        if full_size and noise.cfa_layout is not None:
            layout = np.roll(noise.cfa_layout, np.negative(chunk.corner), (0, 1))
            return partial(WideCFA(full_size, layout, mending, hot), noise=only)
        return partial(vst, noise=only)
    return partial(groups, noise=noise)


def _for_unit_noise(
    picture: ApplyPrior, is_stack: bool, settings: DenoiseSettings
) -> Denoiser[Noise]:
    if is_stack:
        # It imports SciPy's filters, which takes longer than denoising a small picture does.
        from dictlearn_cli.restore.denoisers.scenes import Scenes

        return Scenes(picture, settings.strength if _is_estimated(settings) else None)
    is_whitened = picture.prior.needs_isotropic_noise and not picture.effort.adapt
    return Whitening(picture) if is_whitened else picture


def _is_estimated(settings: DenoiseSettings) -> bool:
    return settings.sigma is None and settings.gain is None


def picture_denoiser(prior: Prior, effort: Effort) -> ApplyPrior:
    """For a picture or a volume with unit noise."""
    return (NLBayes if effort.quality == "best" else ApplyPrior)(prior, effort)


def _for_chunk(estimate: NoiseEstimate, chunk: Chunk, strength: float) -> NoiseEstimate:
    """The noise to remove. A mosaic's is modelled by site, so its corner counts periods."""
    corner = chunk.corner[0] // estimate.period, chunk.corner[1] // estimate.period
    groups = (
        ChannelGroup(channels, noise and noise.scaled(strength).at(corner))
        for channels, noise in estimate.groups
    )
    return replace(estimate, groups=tuple(groups))
