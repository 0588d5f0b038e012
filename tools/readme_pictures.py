"""Make the two pictures of the README: python tools/readme_pictures.py"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from dictlearn_cli import denoise

ROOT = Path(__file__).parent.parent
IMAGES, PICTURES = ROOT / "sample_data" / "images", ROOT / "docs" / "pictures"

command = [sys.executable, "-m", "dictlearn_cli"]
dictionary = subprocess.check_output([*command, "train", IMAGES, "-o", "-"])
drawing = [*command, "show-atoms", "-", "--zoom", "2", "-o", PICTURES / "atoms.png"]
subprocess.run([*drawing, "--overwrite"], input=dictionary, check=True)

clean = np.asarray(Image.open(IMAGES / "astronaut.png"))[10:283, 90:363]
noisy = np.clip(clean + np.random.default_rng(0).normal(0, 25, clean.shape), 0, 255)
pair = np.hstack([noisy, denoise(noisy)])
Image.fromarray(np.rint(pair).clip(0, 255).astype(np.uint8)).save(PICTURES / "denoising.png")
