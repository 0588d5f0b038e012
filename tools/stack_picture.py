"""Make the picture of the page for microscopists: python -m tools.stack_picture"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from benchmarks.stacks import GAIN, OFFSET, drifting, recorded, tissue
from dictlearn_cli import denoise

SIDE, ZOOM, FRAMES, GAP, CAPTION = 128, 2, 16, 6, 24

picture = tissue(SIDE)
photons = np.array([0.4 * drifting(picture, frame) for frame in range(FRAMES)])
noisy = recorded(photons, np.random.default_rng(0))
panels = {
    "as recorded": noisy,
    "--stack planes": denoise(noisy, axes="TYX", stack="planes"),
    "no flags": denoise(noisy, axes="TYX"),
    "the truth": OFFSET + GAIN * photons,
}
side = SIDE * ZOOM
canvas = Image.new("L", (len(panels) * (side + GAP) - GAP, CAPTION + side), "white")
for column, (caption, stack) in enumerate(panels.items()):
    shown = ((stack[FRAMES // 2] - float(OFFSET)) / (0.6 * GAIN * photons[FRAMES // 2].max())).clip(
        0, 1
    )
    left = column * (side + GAP)
    panel = np.rint(255 * shown).astype(np.uint8).repeat(ZOOM, axis=0).repeat(ZOOM, axis=1)
    canvas.paste(Image.fromarray(panel), (left, CAPTION))
    ImageDraw.Draw(canvas).text((left, 2), caption, fill="black", font=ImageFont.load_default(16))
canvas.save(Path(__file__).parent.parent / "docs" / "pictures" / "time-lapse.png", optimize=True)
