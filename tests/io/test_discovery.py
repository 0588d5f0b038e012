import subprocess
import sys
from pathlib import Path

import h5py
import pytest

from dictlearn_cli.io.discovery import find_inputs
from dictlearn_cli.settings.errors import InputError, SettingsError


def make(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def found(*arguments, **options):
    return [entry.name for entry in find_inputs(arguments, **options)]


def test_images_are_found_in_order_and_the_rest_is_passed_over(folder):
    images = ["A.JPG", "a b.png", "new\nline.tif", "sub/z.npy", "é.webp"]
    junk = [".DS_Store", "._a.png", "Thumbs.db", "notes.txt", "png", "@eaDir/a.jpg", ".git/a.png"]
    make(*(f"in/{name}" for name in images + junk))
    for link, target in {
        "sub/loop": "..",
        "up": "..",
        "alias": "sub",
    }.items():
        Path("in", link).symlink_to(target)
    assert found("in") == images


@pytest.mark.parametrize(("link", "target"), [("b.png", "gone"), ("disk", "gone"), ("me", "me")])
def test_a_link_that_leads_nowhere_is_a_failure(dictlearn, folder, picture, link, target):
    picture("in/a.png")
    Path("in", link).symlink_to(target)
    result = dictlearn("degrade", "in", "-o", "out", "--sigma", 5, "-q", status=1)
    assert result.stderr.startswith(f"error: in/{link}: cannot be read")
    assert f"it is a link to {target}" in result.stderr
    assert Path("out/a.png").exists()


def test_a_picture_that_is_not_read_is_named_whatever_its_suffix(dictlearn, folder, picture):
    picture("in/a.png")
    pictures = {
        "IMG0001": b"\0\0\0\x18ftypcrx ",
        "particles.dat": bytes(208) + b"MAP ",
        "particles.dm4": b"",
        "jupiter.SER": b"",
        "map.mrc.gz": b"",
        "a.tif.gz": b"",
        "download": Path("in/a.png").read_bytes(),
    }
    others = {"notes.txt": b"BM was here", "empty": b"", "a.tif.ovr": b"II*\0"}
    for name, contents in (pictures | others).items():
        Path("in", name).write_bytes(contents)
    with h5py.File("in/scan.h5", "w") as file:
        file["data"] = [[1, 2], [3, 4]]
    dictlearn("extract-patches", "in/a.png", "-o", "in/ours.h5")
    result = dictlearn("degrade", "in", "-o", "out", "--sigma", 5, "-q", "--json")
    named = {Path(one["input"]).name for one in result.records if one["status"] == "passed-over"}
    assert named == {*pictures, "scan.h5"}
    assert all(name in result.stderr for name in named)
    assert len(result.stderr.splitlines()) == 3


def test_a_link_to_a_folder_elsewhere_is_followed(folder):
    make("in/a.png", "elsewhere/b.png")
    Path("in/more").symlink_to("../elsewhere")
    Path("elsewhere/again").symlink_to(".")
    assert found("in") == ["a.png", "more/b.png"]


def test_the_output_folder_is_left_out(folder):
    make("in/a.png", "in/clean/a.png")
    assert found("in", exclude=folder / "in/clean") == ["a.png"]


def test_names_that_would_collide_keep_their_folders(folder):
    make("x/a.png", "y/a.png", "y/b.png")
    assert found("x/a.png", "y/b.png", "./x/a.png", "missing.png") == [
        "a.png",
        "b.png",
        "missing.png",
    ]
    assert found("x", "y") == ["x/a.png", "y/a.png", "y/b.png"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_list_as_people_save_it(folder, encoding, newline):
    Path("list").write_bytes(newline.join(["./x/é.png", "", "x/a b.png", ""]).encode(encoding))
    assert found(files_from="list") == ["x/é.png", "x/a b.png"]


def test_a_list_separated_by_nul(folder):
    Path("list").write_bytes(b"/data/x/a\n.png\0/data/y/\xff.png\0")
    assert found(files_from="list", null=True) == ["x/a\n.png", "y/\udcff.png"]
    with pytest.raises(SettingsError, match="-0"):
        found(files_from="list")


def test_an_empty_folder_is_an_error_but_an_empty_list_is_not(folder):
    make("in/list")
    assert found(files_from="in/list") == []
    with pytest.raises(InputError, match="in: no images"):
        found("in")


def test_discovery_does_not_import_numpy():
    script = "import sys, dictlearn_cli.io.discovery; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
