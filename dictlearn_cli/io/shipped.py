"""The denoisers that come with the package. `make denoisers` rebuilds them."""

from functools import cache
from pathlib import Path

from dictlearn_cli.io.denoiser_file import load_denoiser
from dictlearn_cli.models.tuned.model import TunedDenoiser

FOLDER = Path(__file__).parent.parent / "shipped"


@cache
def shipped_denoiser(channels: int) -> TunedDenoiser:
    """The one for grey images (1 channel) or for colour images (3)."""
    return load_denoiser(FOLDER / ("colour.h5" if channels == 3 else "grey.h5"))
