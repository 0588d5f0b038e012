"""Drawing a reference, an image and their difference: whole above, an enlarged crop below."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from dictlearn_cli.tasks.review.panels import Panels, box_around, most_changed

# The layout, in pixels.
PANEL_SIDE = 512
CROP_SIDE = 64
GAP = 8
CAPTION_HEIGHT = 26
FRAME_COLOUR = (255, 200, 0)


def draw_side_by_side(drawn: Panels, caption: str, centre: tuple[int, int] | None) -> np.ndarray:
    """An RGB image. `centre` is the crop's column and row; by default, where most has changed."""
    height, width = drawn.energy.shape
    panels = {
        "reference": drawn.before,
        caption: drawn.after,
        f"difference, -{drawn.limit:.3g} to +{drawn.limit:.3g}": ImageOps.invert(drawn.removed),
    }
    if centre:
        box = box_around(centre, CROP_SIDE, drawn.energy)
    else:
        [box] = most_changed(drawn.energy, CROP_SIDE)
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
