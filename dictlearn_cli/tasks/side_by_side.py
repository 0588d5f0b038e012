"""Drawing a reference, an image and their difference: whole above, an enlarged crop below."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

# The layout, in pixels.
PANEL_SIDE = 512
CROP_SIDE = 64
GAP = 8
CAPTION_HEIGHT = 26
FRAME_COLOUR = (255, 200, 0)
# The difference is stretched to this quantile of its size, so that outliers do not hide the rest.
DIFFERENCE_QUANTILE = 0.999


def draw_side_by_side(
    reference: np.ndarray,
    image: np.ndarray,
    invalid: np.ndarray,
    caption: str,
    centre: tuple[int, int] | None,
) -> np.ndarray:
    """An RGB image from two planes `(H, W, C)`. `centre` is the crop's column and row.

    Invalid pixels are drawn with the reference's lowest value in both, so they show no difference.
    """
    darkest = 0 if invalid.all() else reference[~invalid].min()
    reference, image = (np.where(invalid, darkest, plane) for plane in (reference, image))
    height, width = reference.shape[:2]
    difference = np.subtract(image, reference, dtype=np.float32)
    # Microscopes use a fraction of their range, so all but 8-bit images are stretched.
    low, high = (0, 255) if reference.dtype == np.uint8 else (reference.min(), reference.max())
    limit = float(np.quantile(np.abs(difference), DIFFERENCE_QUANTILE) or np.abs(difference).max())
    panels = {
        "reference": _as_panel(reference, float(low), float(high)),
        caption: _as_panel(image, float(low), float(high)),
        f"difference, -{limit:.3g} to +{limit:.3g}": _as_panel(
            difference, -limit or -1, limit or 1
        ),
    }
    box = _crop_box(difference, centre)
    scale = PANEL_SIDE / max(height, width)
    whole = max(1, round(width * scale)), max(1, round(height * scale))
    zoom = PANEL_SIDE // max(box[2] - box[0], box[3] - box[1])
    enlarged = zoom * (box[2] - box[0]), zoom * (box[3] - box[1])

    size = 3 * PANEL_SIDE + 4 * GAP, CAPTION_HEIGHT + whole[1] + enlarged[1] + 2 * GAP
    canvas = Image.new("RGB", size, "white")
    pen, font = ImageDraw.Draw(canvas), ImageFont.load_default(16)
    resampling = Image.Resampling.BOX if scale < 1 else Image.Resampling.NEAREST
    for column, (text, panel) in enumerate(panels.items()):
        left, top = GAP + column * (PANEL_SIDE + GAP), CAPTION_HEIGHT
        pen.text((left, 4), text, fill="black", font=font)
        canvas.paste(panel.resize(whole, resampling), (left, top))
        frame = [start + scale * edge for start, edge in zip((left, top) * 2, box, strict=True)]
        pen.rectangle(frame, outline=FRAME_COLOUR)
        crop = panel.crop(box).resize(enlarged, Image.Resampling.NEAREST)
        canvas.paste(crop, (left, top + whole[1] + GAP))
    return np.asarray(canvas)


def _as_panel(plane: np.ndarray, low: float, high: float) -> Image.Image:
    """Three channels in colour; any other number as their mean."""
    values = plane.astype(np.float32) if plane.shape[2] == 3 else plane.mean(axis=2)
    levels = np.rint((values - low) * (255 / (high - low or 1)))
    return Image.fromarray(levels.clip(0, 255).astype(np.uint8))


def _crop_box(difference: np.ndarray, centre: tuple[int, int] | None) -> tuple[int, int, int, int]:
    """Left, top, right and bottom. With no `centre`, around the block that differs most."""
    height, width = difference.shape[:2]
    if centre is None:
        step = CROP_SIDE // 2
        energy = np.square(difference).sum(axis=2)
        for axis, length in enumerate((height, width)):
            energy = np.add.reduceat(energy, np.arange(0, length, step), axis)
        row, column = np.unravel_index(energy.argmax(), energy.shape)
        centre = int(column) * step + step // 2, int(row) * step + step // 2
    left, top = (
        max(0, min(middle - CROP_SIDE // 2, length - CROP_SIDE))
        for middle, length in zip(centre, (width, height), strict=True)
    )
    return left, top, min(left + CROP_SIDE, width), min(top + CROP_SIDE, height)
