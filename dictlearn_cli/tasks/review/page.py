"""The review page: one file with no script, whose size is bounded however many images it lists.

The most changed images come first, and get an overview and two lossless crops. Once those have
used their share of the page, each further image gets one smaller crop, sized so that all will fit.
"""

import io
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from PIL import Image, ImageDraw

from dictlearn_cli.tasks.html import as_text, inline_image, whole_page
from dictlearn_cli.tasks.review.panels import Box, Panels, most_changed
from dictlearn_cli.tasks.review.side_by_side import FRAME_COLOUR

# Round figures for a page that a browser opens in a few seconds, and for its detailed part.
MAX_BYTES, DETAILED_BYTES = 80 * 2**20, 24 * 2**20
# Three panels of this side fit beside each other on a laptop's screen.
CROP_SIDE, CROPS = 320, 2
# A smaller crop shows nothing.
MIN_CROP_SIDE = 32
# About what an entry takes in the page: its text and a JPEG's header, and then for each pixel of
# its crop, three noisy colour panels in base64.
BYTES_PER_ENTRY, BYTES_PER_PIXEL = 2000, 4
GAP = 4  # between panels, in pixels
STYLE = """
body { font: 15px/1.4 system-ui, sans-serif; color: #222; background: #fff; margin: 1rem 2rem; }
section { border-top: 1px solid #ccc; padding: .5rem 0; overflow-x: auto;
          content-visibility: auto; contain-intrinsic-size: auto 12rem; }
h2 { font-size: 1.05rem; margin: 0; white-space: pre-wrap; overflow-wrap: anywhere; }
p { margin: .2rem 0; }
figure { margin: .5rem 0 0; }
figcaption { color: #555; }
img { display: block; image-rendering: pixelated; }
polyline { fill: none; stroke: #06c; }
.warning { color: #a40; }
#warned:checked ~ section:not(.warned) { display: none; }
#enlarged:checked ~ section img { zoom: 2; }
"""


@dataclass(frozen=True)
class Entry:
    """One pair of images."""

    name: str
    scores: str
    changes: Sequence[float]  # the RMS difference in each plane, as a share of the grey scale
    record: dict[str, Any]  # the provenance of the second image
    draw: Callable[[int], Panels]  # a plane, by its number

    @property
    def change(self) -> float:
        return math.hypot(*self.changes) / math.sqrt(len(self.changes))

    @property
    def warnings(self) -> list[str]:
        noise = self.record.get("noise")
        listed = [self.record.get("warnings"), isinstance(noise, dict) and noise.get("doubts")]
        found = (str(one) for some in listed if isinstance(some, list) for one in some)
        return list(dict.fromkeys(found))


def render_review(title: str, entries: Sequence[Entry], failures: dict[str, str]) -> str:
    """`failures` says, by name, why an image was not compared."""
    entries = sorted(entries, key=lambda entry: -entry.change)
    warned = sum(bool(entry.warnings) for entry in entries)
    parts = [
        f"<p>{len(entries)} compared, the most changed first; {warned} with a warning; "
        f"{len(failures)} not compared. What was removed should look like noise alone.</p>",
        '<input type="checkbox" id="warned"><label for="warned">Only with a warning</label>',
        '<input type="checkbox" id="enlarged"><label for="enlarged">Twice the size</label>',
        *(_section(name, [], [why]) for name, why in failures.items()),
    ]
    size = 0
    for number, entry in enumerate(entries):
        share = max((MAX_BYTES - size) / (len(entries) - number) - BYTES_PER_ENTRY, 0)
        side = min(int(math.sqrt(share / BYTES_PER_PIXEL)), CROP_SIDE)
        if size < DETAILED_BYTES:
            figures = list(_detailed_figures(entry))
        elif size < MAX_BYTES:
            figures = [_small_figure(entry, max(side, MIN_CROP_SIDE))]
        else:
            figures = ["<p>The page has no room for its crop; compare this pair alone.</p>"]
        facts = [f"<p>{as_text(line)}</p>" for line in _facts(entry)]
        parts.append(_section(entry.name, facts, entry.warnings, figures))
        size += len(parts[-1])
    return whole_page(title, STYLE, "\n".join(parts))


def _section(name: str, facts: list[str], warnings: list[str], figures: Sequence[str] = ()) -> str:
    said = (f'<p class="warning">{as_text(warning)}</p>' for warning in warnings)
    body = "".join([f"<h2>{as_text(name)}</h2>", *facts, *said, *figures])
    return f'<section class="{"warned" if warnings else "plain"}">{body}</section>'


def _facts(entry: Entry) -> Iterator[str]:
    change = f"Changed by {100 * entry.change:.3g}% of its range" if entry.change else "Unchanged"
    yield f"{change}. {entry.scores}"
    if isinstance(noise := entry.record.get("noise"), dict):
        shown = {key: value for key, value in noise.items() if key != "doubts"}
        yield f"Noise: {_in_words(shown)}"


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key.replace('_', ' ')} {_in_words(its)}" for key, its in value.items())
    if isinstance(value, list):
        nested = any(isinstance(one, dict | list) for one in value)
        return ", ".join(f"({_in_words(one)})" if nested else _in_words(one) for one in value)
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _detailed_figures(entry: Entry) -> Iterator[str]:
    """Of a stack: the plane that changed most, and a crop of the one that is most typical."""
    order = sorted(range(len(entry.changes)), key=lambda at: -entry.changes[at])
    panels = entry.draw(order[0])
    boxes = most_changed(panels.energy, CROP_SIDE, CROPS)
    if len(order) > 1:
        yield _change_curve(entry.changes)
    if max(panels.energy.shape) > CROP_SIDE:
        yield _figure(_overviews(panels, boxes), "JPEG", _caption(entry, order[0], panels, "Whole"))
    crops = [(order[0], panels, box) for box in boxes]
    if len(order) > 1:
        typical = entry.draw(number := order[len(order) // 2])
        crops[1:] = [(number, typical, most_changed(typical.energy, CROP_SIDE)[0])]
    for number, panels, box in crops:
        yield _crop_figure(entry, number, panels, box, "PNG")


def _small_figure(entry: Entry, side: int) -> str:
    number = entry.changes.index(max(entry.changes))
    panels = entry.draw(number)
    return _crop_figure(entry, number, panels, most_changed(panels.energy, side)[0], "JPEG")


def _crop_figure(entry: Entry, number: int, panels: Panels, box: Box, format: str) -> str:
    caption = _caption(entry, number, panels, f"Full size from x {box[0]}, y {box[1]}")
    return _figure([picture.crop(box) for picture in panels[:3]], format, caption)


def _caption(entry: Entry, number: int, panels: Panels, where: str) -> str:
    plane = f", plane {number + 1} of {len(entry.changes)}" if len(entry.changes) > 1 else ""
    return f"{where}{plane}: before, after, removed (±{panels.limit:.4g})"


def _overviews(panels: Panels, boxes: list[Box]) -> list[Image.Image]:
    """Shrunk to the size of a crop, with a frame around each of those."""
    scale = CROP_SIDE / max(panels.before.size)
    width, height = (max(round(scale * side), 1) for side in panels.before.size)
    small = [one.resize((width, height), Image.Resampling.BOX).convert("RGB") for one in panels[:3]]
    for box in boxes:
        ImageDraw.Draw(small[0]).rectangle([scale * edge for edge in box], outline=FRAME_COLOUR)
    return small


def _figure(pictures: Sequence[Image.Image], format: str, caption: str) -> str:
    width, height = pictures[0].size
    strip = Image.new(pictures[0].mode, (3 * width + 2 * GAP, height), "white")
    for number, picture in enumerate(pictures):
        strip.paste(picture, (number * (width + GAP), 0))
    file = io.BytesIO()
    strip.save(file, format, quality=90, subsampling=0)  # Subsampling would hide colour noise.
    image = inline_image(format.lower(), file.getvalue(), "Before, after and removed", strip.size)
    return f"<figure><figcaption>{caption}</figcaption>{image}</figure>"


def _change_curve(changes: Sequence[float]) -> str:
    """One line over the planes, in which a dropped or spoiled frame stands out."""
    width, height, top = 3 * CROP_SIDE, 40, max(changes) or 1
    run = math.ceil(len(changes) / width)
    peaks = [max(changes[at : at + run]) for at in range(0, len(changes), run)]
    points = " ".join(
        f"{at * width / (len(peaks) - 1):.0f},{1 + (height - 2) * (1 - peak / top):.0f}"
        for at, peak in enumerate(peaks)
    )
    return (
        f"<figure><figcaption>Change by plane, from 0 to {100 * max(changes):.3g}%</figcaption>"
        f'<svg width="{width}" height="{height}"><polyline points="{points}"/></svg></figure>'
    )
