"""Sparse dictionaries for images. `__all__` and `dictlearn_cli.sklearn` are the public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dictlearn_cli.api.coding import sparse_encode
    from dictlearn_cli.api.deblurring import deblur
    from dictlearn_cli.api.denoising import denoise
    from dictlearn_cli.api.inpainting import inpaint
    from dictlearn_cli.api.learning import learn_atoms
    from dictlearn_cli.api.loading import load_codes, load_dictionary
    from dictlearn_cli.api.scoring import score

__all__ = [
    "deblur",
    "denoise",
    "inpaint",
    "learn_atoms",
    "load_codes",
    "load_dictionary",
    "score",
    "sparse_encode",
]

# Imported on first use, so that `dictlearn --help` does not wait for NumPy.
_MODULES = {
    "sparse_encode": "coding",
    "learn_atoms": "learning",
    "load_dictionary": "loading",
    "load_codes": "loading",
    "score": "scoring",
    "denoise": "denoising",
    "deblur": "deblurring",
    "inpaint": "inpainting",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.api.{_MODULES[name]}"), name)
