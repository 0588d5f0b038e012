"""Unattended runs over folders. `degrade`, the quickest, stands for all that rewrite images."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from dictlearn_cli.batch import planning


@pytest.fixture
def copy(dictlearn, folder):
    return lambda *words, **options: dictlearn("degrade", "--sigma", 0, *words, **options)


def tree(folder):
    return sorted(str(at.relative_to(folder)) for at in Path(folder).rglob("*") if at.is_file())


def test_a_messy_folder_is_mirrored(copy, picture):
    names = ["A.JPG", "a.1.png", "a.2.png", "a.jpg", "a.png", "sub/café 1.png", "two\nlines.png"]
    for name in names:
        picture(f"in/{name}")
    for name in (".DS_Store", "._a.png", "Thumbs.db", "notes.txt"):
        Path("in", name).write_text("no image")
    Path("in/sub/loop").symlink_to("..")
    result = copy("in", "-o", "out", "--json")
    assert [record["output"] for record in result.records] == [f"out/{name}" for name in names]
    assert (tree("out"), result.stderr) == (names, "")


def test_a_name_that_is_not_utf8_keeps_its_bytes(copy, picture):
    try:
        picture(os.fsdecode(b"in/caf\xe9.png"))
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    assert copy("in", "-o", "out").data == b"out/caf\xe9.png\n"


@pytest.mark.parametrize("threads", [1, 3])
def test_one_truncated_file_among_a_hundred(copy, picture, threads):
    for number in range(100):
        picture(f"in/{number:02}.png", sigma=9)
    os.truncate("in/41.png", 200)
    result = copy("in", "-o", "out", "--threads", threads, status=1)
    assert result.stderr.startswith("error: in/41.png: ")
    assert result.stderr.count("\n") == 1
    done = [f"{number:02}.png" for number in range(100) if number != 41]
    assert (tree("out"), result.stdout.split()) == (done, [f"out/{name}" for name in done])


def test_a_failure_is_a_json_record_and_keeps_the_older_output(copy, picture):
    picture("in/a.png")
    copy("in", "-o", "out")
    older = Path("out/a.png").read_bytes()
    os.truncate("in/a.png", 60)
    records = copy("in", "gone.png", "-o", "out", "--json", status=1).records
    assert [(at["input"], at["status"]) for at in records] == [
        ("in/a.png", "failed"),
        ("gone.png", "failed"),
    ]
    assert Path("out/a.png").read_bytes() == older


def test_files_of_one_name_in_two_folders_stay_apart(copy, picture):
    pixels = [picture(f"{name}/a.png", seed=seed) for seed, name in enumerate("xy")]
    copy("x", "y", "-o", "out")
    assert np.array_equal([Image.open(f"out/{name}/a.png") for name in "xy"], pixels)


def test_two_inputs_for_one_output_are_refused_before_any_work(copy, picture):
    picture("a.png"), picture("x/a.png")
    result = copy("x", "--files-from", "-", "-o", "out", stdin=b"a.png\n", status=2)
    assert "would both be written to out/a.png" in result.stderr
    assert "there are 2" in copy("a.png", "x", "-o", "one.png", status=2).stderr
    assert "there are 2" in copy("a.png", "x", "-o", "-", status=2).stderr
    assert tree(".") == ["a.png", "x/a.png"]


@pytest.mark.parametrize(
    "line", ["in -o in", "in/a.png -o in", "in/a.png -o ./in/../in/a.png", "in -o link"]
)
def test_an_input_is_never_overwritten(copy, picture, line):
    picture("in/a.png")
    Path("link").symlink_to("in")
    before = Path("in/a.png").stat()
    assert "would overwrite the input in/a.png" in copy(*line.split(), status=2).stderr
    assert Path("in/a.png").stat().st_ino == before.st_ino


def test_outputs_inside_the_input_folder_are_not_inputs_next_time(copy, picture):
    picture("in/a.png")
    for _ in range(2):
        assert copy("in", "-o", "in/out").stdout == "in/out/a.png\n"
    assert copy(*Path("in").iterdir(), "-o", "in/out/").stdout == "in/out/a.png\n"


def test_one_image_goes_to_a_file_or_into_a_folder(copy, picture):
    picture("in/a.png")
    assert copy("in/a.png", "-o", "new/b.tif").stdout == "new/b.tif\n"
    assert Image.open("new/b.tif").format == "TIFF"
    assert copy("in/a.png", "-o", "new").stdout == "new/a.png\n"
    assert copy("in/a.png", "-o", "newer/").stdout == "newer/a.png\n"
    assert copy("in", "-o", "out.v2").stdout == "out.v2/a.png\n"


def test_an_empty_folder_is_an_error_but_an_empty_list_is_not(copy):
    Path("in").mkdir()
    assert "in: no images found" in copy("in", "-o", "out", status=1).stderr
    assert copy("--files-from", "-", "-o", "out").stdout == ""


def test_skip_existing_does_only_new_and_changed_files(copy, picture):
    picture("in/a.png"), picture("in/b.png")
    copy("in", "-o", "out")
    assert copy("in", "-o", "out", "--skip-existing").stdout == ""
    picture("in/c.png")
    os.utime("out/a.png", (1, 1))
    records = copy("in", "-o", "out", "--skip-existing", "--json").records
    statuses = {record["input"]: record["status"] for record in records}
    assert statuses == {"in/a.png": "written", "in/b.png": "skipped", "in/c.png": "written"}


def test_skipping_everything_does_not_import_numpy(copy, picture, start):
    picture("in/a.png")
    copy("in", "-o", "out")
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    process = start("degrade", "--sigma", 0, "in", "-o", "out", "--skip-existing", env=environment)
    imports = process.communicate()[1]
    assert (process.returncode, b"click" in imports, b"numpy" in imports) == (0, True, False)


@pytest.mark.parametrize("first", [0, 1])
def test_shards_cover_every_file_once_counted_from_0_or_1(copy, picture, first):
    for number in range(7):
        picture(f"in/{number}.png")
    shards = [
        copy("in", "-o", "out", "--skip-existing", "--shard", f"{first + index}/3").stdout.split()
        for index in range(3)
    ]
    assert sorted(map(len, shards)) == [2, 2, 3]
    assert shards[1 - first] == ["out/0.png", "out/3.png", "out/6.png"]  # shard 1
    assert tree("out") == tree("in")


def test_dry_run_writes_nothing(copy, picture):
    picture("in/sub/a.png")
    assert copy("in", "-o", "out", "--dry-run").stdout == "out/sub/a.png\n"
    assert not Path("out").exists()


def test_lists_of_files(copy, picture):
    picture("x/a.png"), picture("b\nc.png")
    Path("list.txt").write_bytes(b"x/a.png\r\n\r\n")
    assert copy("--files-from", "list.txt", "-o", "one").stdout == "one/x/a.png\n"
    copy("--files-from", "-", "-0", "-o", "two", stdin=b"./x/a.png\0./b\nc.png\0")
    assert tree("two") == ["b\nc.png", "x/a.png"]


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_standard_streams_carry_the_image_alone(copy, picture, name):
    pixels = picture(name, (20, 30, 3))
    piped = copy("-", "-o", "-", stdin=Path(name).read_bytes()).data
    copy(name, "-o", f"copy-{name}")
    assert piped == Path(f"copy-{name}").read_bytes()
    assert np.array_equal(Image.open(io.BytesIO(piped)), pixels)


def test_quiet_prints_nothing_and_verbose_tells_the_reading(copy):
    np.save("a.npy", np.ones((20, 32, 32), np.float32))
    quiet = copy("a.npy", "-o", "b.npy", "-q")
    assert quiet.stdout + quiet.stderr == ""
    assert "read as ZYX" in copy("a.npy", "-o", "b.npy", "-v").stderr
    assert "read as CYX" in copy("a.npy", "-o", "b.npy", "-v", "--axes", "cyx").stderr


def test_format_names_and_writes_a_folder_of_outputs(copy, picture):
    pixels = picture("in/sub/a.1.png")
    picture("in/b.JPG")
    line = ("in", "-o", "out", "--format", "tif", "--skip-existing")
    assert [copy(*line).stdout for _ in range(2)] == ["out/b.tif\nout/sub/a.1.tif\n", ""]
    with Image.open("out/sub/a.1.tif") as image:
        assert image.format == "TIFF" and np.array_equal(image, pixels)
    picture("in/b.png")
    assert "would both be written to out/b.tif" in copy(*line, status=2).stderr
    assert "format is tiff" in copy("in/b.png", "-o", "c.png", "--format", "tif", status=2).stderr
    assert copy("in/b.png", "-o", "-", "--format", "tif").data.startswith(b"II")


def test_names_that_differ_in_case_alone_collide_where_they_are_one(copy, picture, monkeypatch):
    picture("in/A.png"), picture("in/a.jpg")
    monkeypatch.setattr(planning, "IGNORES_CASE", True)
    assert "would both be written" in copy("in", "-o", "out", "--format", "png", status=2).stderr


@pytest.mark.parametrize("line", ["a.zarr/0 -o a.zarr", "a.zarr -o a.zarr/0"])
def test_a_zarr_is_not_overwritten_through_a_part_of_it(copy, picture, line):
    pytest.importorskip("zarr")
    picture("a.png")
    copy("a.png", "-o", "a.zarr")
    before = tree("a.zarr")
    assert "is a part of a.zarr" in copy(*line.split(), status=2).stderr
    assert tree("a.zarr") == before
    assert copy("a.png", "-o", "a.zarr", "--skip-existing").stdout == ""


def test_a_jpeg_quality_that_no_output_uses_gets_a_warning(dictlearn, folder, picture):
    line = "degrade", "in", "-o", "out", "--sigma", 1, "--jpeg-quality", 50
    picture("in/a.png")
    assert "no output is a JPEG" in dictlearn(*line).stderr
    assert dictlearn(*line, "--format", "jpeg").stderr == ""
    assert "no output is a JPEG" in dictlearn("degrade", "in/a.png", "-o", "-", *line[4:]).stderr
    picture("in/b.JPG")
    assert dictlearn(*line).stderr == ""
