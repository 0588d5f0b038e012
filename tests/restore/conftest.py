from pathlib import Path

import numpy as np
import pytest
import skimage
from PIL import Image


@pytest.fixture(scope="session")
def unseen():
    """A photograph that comes with scikit-image, and that nothing shipped was trained on."""
    return np.asarray(Image.open(Path(skimage.data_dir) / "motorcycle_left.png"), float)
