"""The report's plots, as SVG. This is the only module that imports matplotlib."""

import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

COLOURS = ("#1f6fb2", "#d9730d")
CURVES = {
    "objective": "Objective",
    "relative_error": "Relative error",
    "nonzeros": "Non-zeros per patch",
    "learning_rate": "Learning rate",
    "momentum": "Momentum",
}


class Plot(NamedTuple):
    title: str
    svg: bytes


def training_curves(history: dict[str, np.ndarray]) -> Iterator[Plot]:
    """Each measure against the step, with its held-out value where there is one."""
    for name, title in CURVES.items():
        if "step" not in history or name not in history:
            continue
        axes = _axes("step", title.lower())
        columns = {"training": history[name], "held out": history.get(f"held_out_{name}")}
        for (label, values), colour in zip(columns.items(), COLOURS, strict=True):
            if values is not None and (known := np.isfinite(values)).any():
                marker = "o" if known.sum() == 1 else None
                axes.plot(
                    history["step"][known], values[known], color=colour, label=label, marker=marker
                )
        if len(axes.lines) > 1:
            axes.legend(frameon=False)
        yield Plot(title, _svg(axes))


def usage_plot(usage: np.ndarray) -> Plot:
    axes = _axes("atoms, most used first", "% of patches")
    axes.stairs(100 * np.sort(usage)[::-1], fill=True, color=COLOURS[0])
    return Plot("Atom usage", _svg(axes))


def coherence_plot(nearest: np.ndarray) -> Plot:
    axes = _axes("|correlation| with the nearest other atom", "atoms")
    axes.hist(nearest, bins=50, range=(0, 1), color=COLOURS[0])
    return Plot("Coherence", _svg(axes))


def _axes(across: str, up: str) -> Any:
    axes = Figure(figsize=(4.4, 2.9), layout="constrained").subplots()
    axes.set(xlabel=across, ylabel=up, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8e8e8")
    return axes


def _svg(axes: Any) -> bytes:
    drawn = io.BytesIO()
    # With no date and no random names, the same dictionary gives the same page.
    with rc_context({"svg.hashsalt": "dictlearn"}):
        axes.figure.savefig(drawn, format="svg", metadata={"Date": None})
    return drawn.getvalue()
