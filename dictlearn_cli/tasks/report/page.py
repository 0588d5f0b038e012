"""The page about a dictionary."""

from collections.abc import Iterable, Mapping
from typing import Any

import imagecodecs
import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.montage import draw_montage
from dictlearn_cli.arrays.preprocessing import row_norms
from dictlearn_cli.io.inspection import last_measures
from dictlearn_cli.io.stored_paths import stored_names, stored_settings
from dictlearn_cli.tasks.html import as_text, inline_image, whole_page
from dictlearn_cli.tasks.report import plots

ATOMS_PER_BLOCK = 1024  # rows of the Gram matrix at a time: 64 MB with the most atoms
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 70rem; margin: 2rem auto; padding: 0 1rem; }
h1, td { overflow-wrap: anywhere; }
h1 { margin-bottom: 0; }
h2 { border-bottom: 1px solid #ddd; margin-top: 2rem; }
img { max-width: 100%; }
figure { margin: 0; }
figcaption { font-weight: 600; }
.atoms { image-rendering: pixelated; }
.overview { display: flex; flex-wrap: wrap; gap: 2rem; align-items: flex-start; }
.overview figure { flex: 1 1 26rem; }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(19rem, 1fr)); gap: 1rem; }
th { text-align: left; font-weight: normal; color: #555; padding-right: 1.5rem; }
td { font-variant-numeric: tabular-nums; }
"""


def render_page(name: str, dictionary: Dictionary) -> str:
    """The atoms, training curves, usage, coherence and settings of the dictionary called `name`."""
    (name,) = stored_names([name])
    nearest = nearest_correlations(dictionary.atoms)
    usage = [] if dictionary.usage is None else [plots.usage_plot(dictionary.usage)]
    montage = inline_image(
        "png", bytes(imagecodecs.png_encode(draw_montage(dictionary))), "The atoms"
    )
    caption = "<figcaption>Most used first</figcaption>" * len(usage)
    sections = {
        "Atoms": f'<div class="overview"><figure class="atoms">{montage}{caption}</figure>'
        f"{_table(_summary(dictionary, nearest))}</div>",
        "Training": _figures(plots.training_curves(dictionary.history)),
        "Usage and coherence": _figures([*usage, plots.coherence_plot(nearest)]),
        "Settings": _table(stored_settings(dictionary.settings)),
    }
    body = "\n".join(f"<h2>{title}</h2>\n{part}" for title, part in sections.items() if part)
    return whole_page(name, STYLE, f"<p>{as_text(dictionary.describe())}</p>\n{body}")


def nearest_correlations(atoms: np.ndarray) -> np.ndarray:
    """For each atom, its largest |cosine| with another. The greatest is the mutual coherence."""
    norms = row_norms(atoms)
    units = atoms / np.where(norms > 0, norms, 1)[:, None]
    nearest = np.empty(len(atoms))
    for start in range(0, len(atoms), ATOMS_PER_BLOCK):
        block = np.abs(units[start : start + ATOMS_PER_BLOCK] @ units.T)
        np.fill_diagonal(block[:, start:], 0)
        nearest[start : start + len(block)] = block.max(axis=1)
    return np.minimum(nearest, 1)


def _summary(dictionary: Dictionary, nearest: np.ndarray) -> dict[str, Any]:
    summary: dict[str, Any] = {"atoms": len(nearest), "mutual coherence": float(nearest.max())}
    if dictionary.usage is not None:
        summary["unused atoms"] = int((dictionary.usage == 0).sum())
    for name, value in last_measures(dictionary.history).items():
        summary[name.replace("_", " ")] = value
    return summary


def _figures(drawn: Iterable[plots.Plot]) -> str:
    figures = "".join(
        f"<figure><figcaption>{title}</figcaption>{inline_image('svg+xml', svg, title)}</figure>\n"
        for title, svg in drawn
    )
    return figures and f'<div class="plots">\n{figures}</div>'


def _table(values: Mapping[str, Any]) -> str:
    rows = "".join(
        f"<tr><th>{as_text(key)}</th><td>{as_text(value)}</td></tr>\n"
        for key, value in values.items()
        if value is not None
    )
    return rows and f"<table>\n{rows}</table>"
