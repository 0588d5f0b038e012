"""The review page of `compare`, read with Python's own HTML parser."""

import base64
import io
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from dictlearn_cli.tasks.review import page


class Review(HTMLParser):
    """For each name in turn, the text and the pictures under it."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.pictures, self._name = set(), {None: ""}, {}, None
        self.feed(Path(path).read_text("utf-8"))
        self.names = list(self.text)[1:]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            data = base64.b64decode(dict(attributes)["src"].partition(",")[2])
            self.pictures.setdefault(self._name, []).append(Image.open(io.BytesIO(data)))

    def handle_data(self, data):
        if self.lasttag == "h2":
            self._name, self.text[data] = data, ""
        else:
            self.text[self._name] += data


def panels_of(strip):
    pixels, width = np.asarray(strip), (strip.width - 2 * page.GAP) // 3
    return [pixels[:, at * (width + page.GAP) :][:, :width] for at in range(3)]


def test_the_most_changed_come_first_with_their_noise_and_warnings(dictlearn, folder, picture, rng):
    names = ["<img src=x onerror=alert(1)>&amp;.png", "counts.tif", "faint.png"]
    picture(f"raw/{names[0]}", (48, 48), sigma=20), picture("raw/faint.png", (48, 48), sigma=4)
    counts = rng.poisson(0.3, (48, 48)).astype(np.uint16)
    tifffile.imwrite("raw/counts.tif", counts)
    dictlearn("denoise", "raw", "-o", "clean", "--quality", "draft")
    dictlearn("denoise", "raw/counts.tif", "-o", "clean", "--quality", "draft", "--gain", 1)
    picture("raw/lost.png")
    for _ in range(2):
        result = dictlearn("compare", folder / "raw", folder / "clean", "-o", "r.html", status=1)
    review = Review("r.html")
    assert result.stdout.endswith("\nr.html\n")
    assert review.names == ["lost.png", names[1], names[0], names[2]]
    assert "clean has no images of its name" in review.text["lost.png"]
    assert "model poisson" in review.text["counts.tif"]
    assert "dithered" in review.text["counts.tif"]
    assert "script" not in review.tags
    assert str(folder) not in Path("r.html").read_text("utf-8")


def test_a_crop_has_the_very_pixels_where_most_changed(dictlearn, folder, picture):
    before = picture("a.png", (400, 900), sigma=5)
    after = before.copy()
    after[350:360, 850:860] = 0
    Image.fromarray(after).save("b.png")
    dictlearn("compare", "a.png", "b.png", "-o", "r.html")
    _, crop, _ = Review("r.html").pictures["b.png"]
    first, second, removed = panels_of(crop)
    [[top, left]] = np.argwhere(first != second)[:1]
    rows, columns = slice(350 - top, 670 - top), slice(850 - left, 1170 - left)
    assert np.array_equal([first, second], [before[rows, columns], after[rows, columns]])
    assert np.array_equal(removed > 128, first > second)


def test_a_stack_shows_the_plane_that_changed_most(dictlearn, folder, rng):
    before = rng.normal(1000, 10, (30, 16, 16))
    after = before + (np.arange(30) == 21)[:, None, None]
    np.save("a.npy", before), np.save("b.npy", after)
    dictlearn("compare", "a.npy", "b.npy", "-o", "r.html")
    assert "plane 22 of 30: before, after, removed (±1)" in Review("r.html").text["b.npy"]


def test_a_page_of_many_images_stays_small_and_shows_them_all(
    dictlearn, folder, picture, monkeypatch
):
    monkeypatch.setattr(page, "MAX_BYTES", 300_000)
    monkeypatch.setattr(page, "DETAILED_BYTES", 50_000)
    for number in range(30):
        (
            picture(f"a/{number}.png", (96, 96, 3), number, 20),
            picture(f"b/{number}.png", (96, 96, 3), number),
        )
    dictlearn("compare", "a", "b", "-o", "r.html")
    assert len(Review("r.html").pictures) == 30
    assert Path("r.html").stat().st_size < 310_000
    assert "review.html" in dictlearn("compare", "a", "b", "-o", "r.png", status=2).stderr
