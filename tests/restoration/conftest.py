from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from dictlearn_cli.training.first_atoms import dct_atoms

IMAGES = Path(__file__).parents[2] / "sample_data" / "images"


@pytest.fixture(scope="session")
def grey():
    return np.asarray(Image.open(IMAGES / "camera.png"), float)[60:220, 160:360]


@pytest.fixture(scope="session")
def colour():
    return np.asarray(Image.open(IMAGES / "astronaut.png"), float)[20:180, 140:340]


@pytest.fixture(scope="session")
def cosines():
    return dct_atoms(256, (8, 8), 1)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def psnr():
    return lambda image, clean: 10 * np.log10(255**2 / np.mean((image - clean) ** 2))
