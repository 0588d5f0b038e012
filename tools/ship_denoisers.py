"""Copy grey.h5 and colour.h5 into the package, without the state that resuming needs.

python tools/ship_denoisers.py FOLDER
"""

import sys
from pathlib import Path

from dictlearn_cli.io.denoiser_file import load_denoiser, save_denoiser
from dictlearn_cli.io.shipped import FOLDER

for name in "grey.h5", "colour.h5":
    save_denoiser(FOLDER / name, load_denoiser(Path(sys.argv[1]) / name))
