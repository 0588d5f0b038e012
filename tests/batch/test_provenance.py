"""What an output records, and what `--skip-existing` makes of it."""

import hashlib
import os
import shutil
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import tifffile

from dictlearn_cli.batch.provenance import Provenance
from dictlearn_cli.io.images import write_picture
from dictlearn_cli.tasks import restore_outputs

LONG_AGO = (10**9, 10**9)


@pytest.fixture
def run(dictlearn, folder, picture):
    """Adds noise to `in`, where it is due, and gives the names of what was written."""
    picture("in/a.png"), picture("in/b.png", seed=1)

    def run_due(*flags, line="degrade --sigma 3"):
        done = dictlearn(*line.split(), "in", "-o", "out", "--skip-existing", *flags)
        return [Path(path).name for path in done.stdout.split()]

    return run_due


def next_tick():
    """File times move in steps of a few milliseconds."""
    time.sleep(0.02)


def test_info_shows_the_version_settings_noise_and_dictionary(dictlearn, folder, picture, cosines):
    picture("a.png", (64, 64), sigma=10)
    np.save("atoms.npy", cosines)
    dictlearn("denoise", "a.png", "-o", "b.png", "-d", "atoms.npy", "--quality", "fast")
    record = dictlearn("info", "b.png", "--json").records[0]["provenance"]
    assert (record["version"], record["command"]) == (version("dictlearn-cli"), "denoise")
    assert record["settings"]["quality"] == "fast"
    assert not {"threads", "output", "json", "skip_existing"} & set(record["settings"])
    assert record["dictionary_sha256"] == hashlib.sha256(Path("atoms.npy").read_bytes()).hexdigest()
    assert record["input"]["sha256"] == hashlib.sha256(Path("a.png").read_bytes()).hexdigest()
    assert record["noise"]["sigma"] == pytest.approx([10], rel=0.2)
    assert "quality: fast" in dictlearn("info", "b.png").stdout


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp", "bmp", "gif", "pgm", "npy"])
def test_equal_runs_give_equal_bytes_and_other_settings_show(dictlearn, folder, picture, suffix):
    picture("a.png")
    Path("elsewhere").mkdir()
    os.utime(shutil.copy("a.png", "elsewhere"), LONG_AGO)
    one, two = f"one.{suffix}", f"two.{suffix}"
    dictlearn("degrade", "a.png", "--sigma", 3, "-o", one, "--threads", 1)
    dictlearn("degrade", "elsewhere/a.png", "--sigma", 3, "-o", two, "--threads", 2, "-v")
    assert Path(one).read_bytes() == Path(two).read_bytes()
    line = ("degrade", "a.png", "-o", one, "--skip-existing", "--sigma")
    assert [dictlearn(*line, sigma).stdout for sigma in (3, 4, 4)] == ["", f"{one}\n", ""]


def test_only_what_shapes_an_output_redoes_it(run):
    assert run() == ["a.png", "b.png"]
    assert run("--threads", 1, "-v", "--max-pixels", 10**6, "--seed", 0) == []
    assert run("--seed", 1) == run("--seed", 1, "--dtype", "uint16") == ["a.png", "b.png"]
    assert run(line="denoise --sigma 0") == ["a.png", "b.png"]


def test_an_empty_output_is_done_again(run):
    run()
    os.truncate("out/b.png", 0)
    assert run() == ["b.png"]


def test_an_older_file_copied_over_an_input_is_seen_by_one_changed_pixel(run):
    pixels = np.zeros((200, 200), np.uint8)
    tifffile.imwrite("in/c.tif", pixels)
    pixels[50, 0] = 255  # Neither the size nor the partial hash tells.
    tifffile.imwrite("other.tif", pixels)
    os.utime("other.tif", LONG_AGO)
    run()
    shutil.copy2("other.tif", "in/c.tif")
    Path("in/a.png").chmod(0o600)  # This too changes a time of the file, but not its contents.
    assert [run(), run()] == [["c.tif"], []]


def test_another_folder_of_older_inputs_is_seen(run, picture):
    picture("other/a.png"), picture("other/b.png", seed=2)
    next_tick()
    run()
    Path("in").rename("former")
    Path("other").rename("in")
    assert run() == ["b.png"]


def test_an_input_replaced_in_mid_run_is_done_again(dictlearn, folder, monkeypatch):
    pixels, write = np.zeros((200, 200), np.uint8), restore_outputs.write_image
    tifffile.imwrite("a.tif", pixels)
    pixels[50, 0] = 255
    tifffile.imwrite("new.tif", pixels)
    os.utime("new.tif", LONG_AGO)

    def replace_and_write(*arguments, **options):
        if Path("new.tif").exists():
            Path("new.tif").replace("a.tif")
            next_tick()
        write(*arguments, **options)

    monkeypatch.setattr(restore_outputs, "write_image", replace_and_write)
    line = ("degrade", "a.tif", "--sigma", 0, "-o", "b.tif", "--skip-existing")
    assert "a.tif: it changed while it was read" in dictlearn(*line).stderr
    assert [dictlearn(*line).stdout for _ in range(2)] == ["b.tif\n", ""]
    assert np.array_equal(tifffile.imread("b.tif"), pixels)


def test_a_dictionary_counts_by_its_contents(run, cosines):
    np.save("one.npy", cosines), np.save("two.npy", cosines)
    line = "denoise --sigma 0"
    assert run("-d", "one.npy", line=line) == ["a.png", "b.png"]
    assert run("-d", "two.npy", line=line) == []
    np.save("two.npy", cosines[:100])
    assert run("-d", "two.npy", line=line) == ["a.png", "b.png"]


def test_an_output_without_a_record_stays_unless_it_is_older_and_may_be_overwritten(run, picture):
    picture("out/a.png", seed=5), picture("out/b.png", seed=5)
    os.utime("out/b.png", LONG_AGO)
    Path("in/a.png").chmod(0o600)
    assert (run(), run("--overwrite")) == ([], ["b.png"])


@pytest.mark.parametrize(("later", "current"), [(0, True), (1, False)])
def test_a_setting_that_a_record_does_not_know_was_at_its_default(dictlearn, run, later, current):
    run()
    settings = dictlearn("info", "out/a.png", "--json").records[0]["provenance"]["settings"]
    upgraded = Provenance("degrade", settings | {"later": later}, {"later": 0})
    assert upgraded.is_up_to_date(["out/a.png"], ["in/a.png"]) == current


@pytest.mark.parametrize("line", ["extract-patches", "encode -d atoms.npy"])
def test_one_output_of_many_inputs(dictlearn, run, cosines, line):
    np.save("atoms.npy", cosines)

    def status(stride):
        words = (*line.split(), "in", "-o", "all.h5", "--skip-existing", "--stride", stride)
        return dictlearn(*words, "--json").records[-1]["status"]

    assert [status(4), status(4), status(8)] == ["written", "skipped", "written"]
    Path("in/b.png").unlink()
    assert [status(8), status(8)] == ["written", "skipped"]
    record = dictlearn("info", "all.h5", "--json").records[0]["provenance"]
    assert record["settings"]["stride"] in (8, [8], [8, 8])


def test_images_rebuilt_from_other_codes(dictlearn, run, cosines):
    np.save("atoms.npy", cosines)
    for name, stride in ("codes.h5", 4), ("older.h5", 8):
        dictlearn("encode", "in", "-d", "atoms.npy", "--stride", stride, "-o", name)
    line = ("reconstruct", "codes.h5", "-o", "out", "--skip-existing")
    assert [len(dictlearn(*line).stdout.split()) for _ in range(2)] == [2, 0]
    shutil.copy2("older.h5", "codes.h5")
    assert [len(dictlearn(*line).stdout.split()) for _ in range(2)] == [2, 0]


@pytest.mark.parametrize("line", ["extract-patches", "encode -d atoms.npy"])
def test_one_output_that_lacks_a_failed_input_is_done_again(dictlearn, run, cosines, line):
    np.save("atoms.npy", cosines)
    os.truncate("in/b.png", 60)
    for _ in range(2):
        done = dictlearn(*line.split(), "in", "-o", "all.h5", "--skip-existing", status=1)
        assert done.stdout == "all.h5\n"


def test_the_masks_of_a_sample_count_by_their_contents(dictlearn, run):
    def status(column):
        mask = np.zeros((24, 24), np.uint8)
        mask[:, column] = 255
        for name in "ab":
            write_picture(f"masks/{name}.png", mask)
        line = "extract-patches in --mask masks --skip-existing --json"
        return dictlearn(*line.split()).records[-1]["status"]

    assert [status(1), status(1), status(2)] == ["written", "skipped", "written"]
