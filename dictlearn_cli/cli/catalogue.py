"""The list of commands. `show-atoms`, say, is `show_atoms` in `commands/show_atoms.py`."""

from difflib import get_close_matches
from importlib import import_module
from typing import Any

COMMANDS = (
    "denoise",
    "inpaint",
    "deblur",
    "extract-patches",
    "train",
    "tune",
    "encode",
    "reconstruct",
    "score",
    "show-atoms",
    "info",
    "report",
    "export",
    "compare",
    "degrade",
)

# The flags that most people need, which a command's help shows first, after its files.
FIRST_FLAGS = {
    "denoise": ("quality", "sigma", "skip-existing"),
    "inpaint": ("grow", "find"),
    "deblur": ("psf", "sigma"),
    "extract-patches": ("patch-size", "max-patches"),
    "train": ("atoms", "patch-size", "penalty", "lambda", "sparsity", "update", "resume"),
    "tune": ("noisy", "steps", "resume"),
    "encode": ("lambda", "sparsity", "stride"),
    "score": ("lambda", "stride", "smooth"),
    "degrade": ("sigma", "missing"),
}


def load_command(name: str) -> Any:
    """Import one `Command`, so that running it does not wait for the others."""
    identifier = name.replace("-", "_")
    return getattr(import_module(f"dictlearn_cli.cli.commands.{identifier}"), identifier)


def suggestion(word: str, known: list[str], otherwise: str) -> str:
    """A hint for a mistyped word: the nearest known one, or `otherwise` if none is near."""
    nearest = get_close_matches(word, known, n=1)
    return f"did you mean {nearest[0]}?" if nearest else otherwise
