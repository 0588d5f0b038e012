"""`train --update`: what counts as new, what is remembered, and what an update must not change."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from PIL import Image

from dictlearn_cli import load_dictionary
from dictlearn_cli.io import fingerprints, temporary
from dictlearn_cli.optimise.loop import Training
from dictlearn_cli.tasks import sampling

FIXTURES = Path(__file__).parents[1] / "fixtures"
SMALL = "--atoms", 8, "--patch-size", 4


@pytest.fixture
def update(dictlearn, folder, picture):
    """Trains `d.h5` on `in/a.png`. Calling it updates that, and gives the last JSON record."""

    def run(*flags, inputs="in", status=0):
        line = "train", inputs, "-o", "d.h5", "--update", "--steps", 4, "--json"
        result = dictlearn(*line, *flags, status=status)
        return result.records[-1] if result.records else result.stderr

    picture("in/a.png", sigma=9)
    assert run(*SMALL)["lambda"] == pytest.approx(0.3)
    return run


def stored():
    return Path("d.h5").read_bytes(), Path("d.h5").stat().st_mtime_ns


def test_renamed_copied_touched_and_removed_files_are_not_new(update):
    before = stored()
    Path("in/a.png").rename("in/b.png")
    shutil.copy("in/b.png", "in/c.png")
    assert update("--forget", 0.5)["status"] == "skipped"
    shutil.rmtree("in")
    Path("in").mkdir()
    assert update()["status"] == "skipped" and stored() == before


def test_masks_among_the_images_are_never_new(update, picture):
    picture("in/b.png", seed=1, sigma=9)
    for name in "ab":
        Image.fromarray(np.eye(24, dtype=bool)).save(f"in/{name}_mask.png")
    assert update("--mask", "in", "--dry-run")["inputs"] == ["in/b.png"]
    Path("in/b.png").unlink(), Path("in/b_mask.png").unlink()
    assert update("--mask", "in")["status"] == "skipped"


def test_a_file_replaced_with_its_size_and_time_is_new(update, rng):
    values = rng.random((128, 128))
    for row in (None, 30):  # The change is far from the start, the middle and the end.
        values[row] /= 2
        np.save("in/b.npy", values)
        os.utime("in/b.npy", (0, 0))
        assert update()["n_inputs"] == 1


def test_the_weight_of_an_input_is_its_patches_drawn_or_not(update, picture):
    picture("in/b.png", (24, 66), seed=1, sigma=9)
    assert update("--max-patches", 100)["new_share"] == pytest.approx(63 / (21 + 63))
    picture("in/c.png", seed=2, sigma=9)
    assert update("--forget", 0.75)["new_share"] == pytest.approx(0.5)


def test_old_files_are_not_read_and_leave_no_name(update, picture, monkeypatch):
    picture("in/secret.png", seed=1, sigma=9)
    update(inputs=Path("in").absolute())
    picture("in/c.png", seed=2, sigma=9)
    hashed, real = [], fingerprints._file_sha256
    monkeypatch.setattr(fingerprints, "_file_sha256", lambda at: hashed.append(at.path) or real(at))
    size = len(stored()[0])
    assert update()["updates"] == 2
    assert {Path(path).name for path in hashed} == {"c.png"}
    assert b"secret" not in stored()[0] and len(stored()[0]) < size + 100


def test_a_half_copied_file_fails_alone_and_is_learned_when_whole(update, picture):
    picture("whole.png", (64, 64), seed=1, sigma=9)
    Path("in/b.png").write_bytes(Path("whole.png").read_bytes()[:2000])
    before = stored()
    assert update(status=1)["status"] == "failed" and stored() == before
    picture("in/c.png", seed=2, sigma=9)
    assert update(status=1)["n_inputs"] == 1
    shutil.copy("whole.png", "in/b.png")
    assert update()["n_inputs"] == 1


def test_a_stack_that_fails_half_way_teaches_nothing(update, rng, monkeypatch):
    tifffile.imwrite("in/b.tif", rng.random((130, 8, 8), "f4"), photometric="minisblack")
    real, before = sampling.read_draw, stored()

    def failing_later(task, *others):
        if task[1].first:
            raise OSError("the disk is gone")
        return real(task, *others)

    monkeypatch.setattr(sampling, "read_draw", failing_later)
    assert update(status=1)["status"] == "failed" and stored() == before


def test_flat_and_tiny_pictures_change_nothing_and_fail_nothing(update, picture):
    before = stored()
    for name, side in (("tiny", 2), ("black", 24)):
        Image.new("L", (side, side)).save(f"in/{name}.png")
        assert "stays as it is" in update()["warnings"][-1] and stored() == before
    picture("in/b.png", seed=1, sigma=9)
    update()
    assert "warnings" not in update()


@pytest.mark.parametrize(
    "flags",
    ["--atoms 9", "--patch-size 5", "--lambda 0.2", "--sparsity 2", "--no-normalize", "--color"],
)
def test_settings_that_change_the_problem_are_refused(update, flags):
    assert "an update cannot change" in update(*flags.split(), status=2)


def test_the_lambda_that_info_shows_is_the_same_problem(update, picture):
    picture("in/b.png", seed=1, sigma=9)
    assert update("--lambda", 0.3)["status"] == "written"


def test_the_first_nights_line_serves_every_night(dictlearn, folder, picture):
    dictlearn("export", "dct", "-o", "first.npy")
    line = "train in --update --resume --init first.npy --sparsity 3 --gray --refit --steps 2"
    for night in range(2):
        picture(f"in/{night}.png", seed=night, sigma=9)
        assert dictlearn(*line.split(), "--json").records[0]["n_inputs"] == 1
        Path("first.npy").unlink(missing_ok=True)
    assert "--update" in dictlearn("train", "in", "--resume", status=2).stderr
    assert "--update" in dictlearn("train", "in", "--forget", 0.1, status=2).stderr


def test_an_interrupted_update_changes_nothing_and_is_done_again(update, picture, monkeypatch):
    picture("in/b.png", seed=1, sigma=9)
    before = stored()
    with monkeypatch.context() as patch:
        patch.setattr(Training, "step", lambda *_: (_ for _ in ()).throw(MemoryError))
        update(status=1)
    assert stored() == before and {path.name for path in Path().iterdir()} == {"d.h5", "in"}
    assert update()["n_inputs"] == 1


def test_an_update_waits_its_turn_and_goes_on_from_the_other(update, picture, monkeypatch):
    shutil.copy("d.h5", "first.h5")
    picture("in/b.png", seed=1, sigma=9)
    update()
    Path("d.h5").rename("result.h5")
    Path("first.h5").rename("d.h5")
    picture("in/c.png", seed=2, sigma=9)
    with ExitStack() as other:
        other.enter_context(temporary.one_at_a_time(Path.cwd(), "update of d.h5"))
        other.callback(Path("result.h5").replace, "d.h5")
        monkeypatch.setattr(temporary.time, "sleep", lambda _: other.close())
        record = update()
    assert (record["updates"], record["n_inputs"]) == (2, 1)


@pytest.mark.parametrize("name", ["dictionary-v1.h5", "dictionary-v2.h5"])
def test_every_version_is_updated(dictlearn, folder, picture, name):
    shutil.copy(FIXTURES / name, "dictionary.h5")
    picture("a.png", (6, 6), seed=5, sigma=9)
    line = "train", "a.png", "--update", "--steps", 4, "--json"
    assert 0 < dictlearn(*line).records[0]["new_share"] < 0.5
    assert dictlearn(*line).records[0]["status"] == "skipped"
    old, new = load_dictionary(FIXTURES / name), load_dictionary("dictionary.h5")
    assert 0.9 < (old.atoms * new.atoms).sum(axis=1).min() < 1


def test_an_earlier_release_knows_its_own_inputs(dictlearn, folder):
    shutil.copytree(FIXTURES / "release-0c5981e", folder, dirs_exist_ok=True)
    assert dictlearn("train", "patches.h5", "--update", "--json").records[0]["status"] == "skipped"


@pytest.mark.parametrize("member", ["energy", "seen", "reference"])
def test_damaged_statistics_are_refused(dictlearn, folder, member):
    shutil.copy(FIXTURES / "dictionary-v2.h5", "dictionary.h5")
    with h5py.File("dictionary.h5", "r+") as file:
        values = file["update"].pop(member)[()]
        file["update"][member] = values * np.nan
    assert "update holds" in dictlearn("train", ".", "--update", status=1).stderr


@pytest.mark.parametrize("penalty", [("--lambda", 3), ("--sparsity", 1)], ids=["l1", "l0"])
@pytest.mark.parametrize(("forget", "expected"), [(0, (0, 10)), (1, (19, 21))])
def test_planted_atoms_are_remembered_or_forgotten(
    dictlearn, folder, rng, penalty, forget, expected
):
    """Eight directions turn by 20° in the new rows, which are a ninth of all."""
    old, other = np.split(np.eye(16), 2)
    turned = np.cos(np.radians(20)) * old + np.sin(np.radians(20)) * other
    np.save("start.npy", old)
    for name, atoms, count in (("a.npy", old, 2000), ("b.npy", turned, 250)):
        np.save(name, rng.normal(0, 30, (count, 1)) * atoms[rng.integers(8, size=count)])
        flags = "--vectors", "--init", "start.npy", "--steps", 30, "--forget", forget
        dictlearn("train", name, "--update", *flags, *penalty)
    atoms = load_dictionary("dictionary.h5").atoms
    angles = np.degrees(np.arctan2((atoms * other).sum(axis=1), (atoms * old).sum(axis=1)))
    assert_allclose(angles, np.mean(expected), atol=np.ptp(expected) / 2 - 0.5)
