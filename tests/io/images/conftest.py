import numpy as np
import pytest

from dictlearn_cli.io.images import Layout, Raster, open_image, write_image
from dictlearn_cli.settings.files import ReadSettings, WriteSettings


@pytest.fixture
def noise():
    def make(shape, dtype="uint8"):
        generator = np.random.default_rng(0)
        if np.dtype(dtype).kind == "f":
            return generator.normal(0, 1000, shape).astype(dtype)
        limits = np.iinfo(dtype)
        native = np.dtype(dtype).name
        return generator.integers(limits.min, limits.max, shape, native, True).astype(dtype)

    return make


@pytest.fixture
def rewrite(folder):
    """Copy an image as the commands do: through floats, and through a stored layout."""

    def copy(source, target, *, axes=None, dtype=None):
        with open_image(source, ReadSettings(axes=axes)) as image:
            layout = Layout.from_json(image.layout.to_json())
            parts = image.rasters()
            write_image(
                target, layout, (Raster(p.astype(float), a) for p, a in parts), WriteSettings(dtype)
            )
        return layout

    return copy


@pytest.fixture
def plane():
    def read(path, index=0, axes=None):
        with open_image(path, ReadSettings(axes=axes)) as image:
            return image.plane(index)

    return read
