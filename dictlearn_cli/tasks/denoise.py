"""Denoising as an edit of files."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median, mode
from typing import Any

import numpy as np

from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.request import Request
from dictlearn_cli.batch.rewriting import Finding
from dictlearn_cli.compute.devices import namespace_for
from dictlearn_cli.io.images import Layout
from dictlearn_cli.io.priors import load_prior
from dictlearn_cli.models.prior import Prior
from dictlearn_cli.restore.denoising import denoise_pixels
from dictlearn_cli.settings.coding import DeviceSettings
from dictlearn_cli.settings.patches import ImportSettings
from dictlearn_cli.settings.restoration import DenoiseSettings
from dictlearn_cli.settings.run import ClusterSettings
from dictlearn_cli.tasks.editing import run_edit


def denoise_files(request: Request, jobs: Sequence[Job]) -> None:
    device = request.settings(DeviceSettings).device
    if request.settings(ClusterSettings).scheduler is None:
        namespace_for(device)  # A missing GPU is an error before any work.
    prior = load_prior(request.file("dictionary"), request.settings(ImportSettings).patch_size)
    run_edit(request, jobs, Denoise(request.settings(DenoiseSettings), prior, device), _summarise)


@dataclass(frozen=True)
class Denoise:
    """Each plane, or each volume for a 3-D dictionary, has its own noise estimated."""

    settings: DenoiseSettings
    prior: Prior
    device: str

    @property
    def volumes(self) -> bool:
        return self.prior.axes == 3

    def apply(
        self, pixels: np.ndarray, job: Job, layout: Layout, index: int, threads: int
    ) -> tuple[np.ndarray, Finding]:
        return denoise_pixels(
            pixels,
            self.settings,
            self.prior,
            threads=threads,
            device=self.device,
            colour=layout.colour,
        )


def _summarise(noise: list[Finding]) -> tuple[dict[str, Any], str]:
    """The commonest model and each channel's median level, beside what each plane showed."""
    model = mode(part["model"] for part in noise)
    sigma = [median(levels) for levels in zip(*(part["sigma"] for part in noise), strict=True)]
    words = f"{model} noise, sigma {', '.join(f'{level:.4g}' for level in sigma)}"
    return {"model": model, "sigma": sigma, "noise": noise}, words
