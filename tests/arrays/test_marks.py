import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from dictlearn_cli.arrays.marks import dilated, marked_pixels


def painted(colour="white"):
    canvas = Image.new("RGB", (120, 100))
    pen = ImageDraw.Draw(canvas)
    pen.line([(5, 10), (110, 60), (30, 90)], colour, 3)
    pen.ellipse((70, 10, 85, 25), colour)
    return canvas


@pytest.mark.parametrize("lossy", [True, False], ids=["JPEG", "saved again as PNG"])
@pytest.mark.parametrize(("colour", "leeway"), [("white", 0.01), ("grey", 0.03), ("red", 0.3)])
@pytest.mark.parametrize("quality", [50, 75, 95])
def test_a_jpeg_marks_what_was_painted(colour, leeway, quality, lossy):
    painted(colour).save(file := io.BytesIO(), "jpeg", quality=quality)
    marked = marked_pixels(np.asarray(Image.open(file)), None, lossy=lossy)
    truth = np.asarray(painted(colour)).any(axis=2)
    assert marked[truth].mean() > 0.99
    assert marked[~truth].sum() <= leeway * truth.sum()


def test_a_soft_brush_and_labels_mark_all_that_is_not_zero():
    soft = np.asarray(painted().filter(ImageFilter.GaussianBlur(2)))
    labels = np.kron(np.arange(100, dtype=np.uint8).reshape(10, 10), np.pad([[1] * 3] * 3, 1))
    for mask in soft, labels.astype(np.uint8)[..., None]:
        assert np.array_equal(marked_pixels(mask, None), mask.any(axis=2))


def test_growing_stays_in_its_plane():
    marked = np.zeros((2, 9, 9, 1), bool)
    marked[0, 4, 1] = True
    expected = np.zeros_like(marked)
    expected[0, 2:7, :4] = True
    assert np.array_equal(dilated(marked, 2), expected)
