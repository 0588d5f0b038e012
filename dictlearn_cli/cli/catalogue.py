"""The commands. Each is the function of its own name in the module of its own name."""

from difflib import get_close_matches
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dictlearn_cli.cli.command import Command

COMMANDS = (
    "denoise",
    "inpaint",
    "extract-patches",
    "train",
    "tune",
    "encode",
    "reconstruct",
    "show-atoms",
    "info",
    "report",
    "export",
    "compare",
    "degrade",
)


def load_command(name: str) -> "Command":
    """Import one command, so that running it does not wait for the others."""
    identifier = name.replace("-", "_")
    return getattr(import_module(f"dictlearn_cli.cli.commands.{identifier}"), identifier)


def suggestion(word: str, known: list[str], otherwise: str) -> str:
    """The way out of a mistyped word."""
    nearest = get_close_matches(word, known, n=1)
    return f"did you mean {nearest[0]}?" if nearest else otherwise
