"""dictlearn replaces only what it wrote and nobody has changed since, through the commands."""

import os
import shutil
import stat
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from dictlearn_cli import inpaint
from dictlearn_cli.batch import selection
from dictlearn_cli.io.truncation import is_cut_short

FIXTURES = Path(__file__).parents[1] / "fixtures"
DEGRADE = "degrade a.png --sigma 3 -o"
TRAIN = "train a.png --steps 1 --atoms 8"
IMAGES = [
    *(f"o.{suffix}" for suffix in ("png", "jpg", "tif", "ome.tif", "webp", "bmp", "gif", "pgm")),
    *("o.npy", "o.nii", "o.nii.gz", "o.h5:/image"),
    *("o.fits", "o.fits.gz", "o.mrc", "o.dcm", "o.avif", "o.heic"),
]
# A command line, and a file that it writes.
WRITERS = [
    *((f"{DEGRADE} {name}", name.partition(":")[0]) for name in IMAGES),
    *((f"{DEGRADE} x.png --missing 0.1 --mask m.{kind}", f"m.{kind}") for kind in ("png", "tif")),
    (f"{TRAIN} -o o.h5", "o.h5"),
    ("extract-patches a.png -o o.h5", "o.h5"),
    ("encode a.png -d dictionary.h5 -o o.h5", "o.h5"),
    ("reconstruct codes.h5 -o o.png", "o.png"),
    *((f"export dictionary.h5 -o o.{kind}", f"o.{kind}") for kind in ("npy", "mat")),
    *((f"export codes.h5 -o o.{kind}", f"o.{kind}") for kind in ("npy", "npz", "mat")),
    ("export codes.h5 -o o.npz", "o.npz.csv"),
    ("show-atoms dictionary.h5 -o o.png", "o.png"),
    ("compare a.png a.png -o o.png", "o.png"),
    ("report dictionary.h5 -o o.html", "o.html"),
]


@pytest.fixture
def run(dictlearn, folder, picture):
    picture("a.png", (48, 48), sigma=9)
    for name in ("dictionary.h5", "codes.h5"):
        shutil.copyfile(FIXTURES / "release-0c5981e" / name, name)
    return lambda line, status=0: dictlearn(*line.split(), status=status)


def contents(path):
    path = Path(path)
    return {str(at): at.read_bytes() for at in [path, *path.rglob("*")] if at.is_file()}


def assert_spared(run, line, name, statuses=(2,)):
    before = contents(name)
    refusal = run(line, status=None)
    assert refusal.status in statuses and name in refusal.stderr and "--overwrite" in refusal.stderr
    assert contents(name) == before


@pytest.mark.parametrize(("line", "name"), WRITERS)
def test_every_output_replaces_its_own_file_and_no_other(run, line, name):
    statuses = (1,) if name.endswith("csv") else (2,)
    Path(name).write_bytes(b"the user's own")
    assert_spared(run, line, name, statuses)
    run(f"{line} --overwrite")
    ours = Path(name).read_bytes()
    Path(name).unlink(), Path(name).write_bytes(ours)  # as a copy is: another inode and date
    run(line)
    Path(name).write_bytes(Path(name).read_bytes() + b" ")
    assert_spared(run, line, name, statuses)
    Path(name).write_bytes(b"")
    run(line)


def test_a_table_is_replaced_by_one_with_other_rows_unless_rows_were_deleted(run):
    run("export codes.h5 -o o.npy --pool max"), run("export codes.h5 -o o.npy")
    rows = Path("o.npy.csv").read_bytes().splitlines(keepends=True)
    Path("o.npy.csv").write_bytes(b"".join(rows[:-1]))
    assert_spared(run, "export codes.h5 -o o.npy", "o.npy.csv", (1,))


def blacken_png(name):
    with Image.open(name) as image:
        text = PngInfo()
        text.add_text("dictlearn", image.text["dictlearn"])
        image.paste(0, (0, 40, 48, 48))
        image.save(name, pnginfo=text)


def recompress_jpeg(name):
    with Image.open(name) as image:
        image.copy().save(name, quality=20, comment=image.info["comment"])


def paint_tiff(name):
    tifffile.memmap(name)[-8:] = 0


def crop_tiff(name):
    with tifffile.TiffFile(name) as file:
        pixels, software = file.asarray(), file.pages[0].software
    tifffile.imwrite(name, pixels[:20], software=f"{software}\n".encode())


def paint_npy(name):
    np.load(name, mmap_mode="r+")[5] = 0


def resave_nifti(name):
    nibabel = pytest.importorskip("nibabel")
    image = nibabel.load(name)
    nibabel.save(type(image)(np.asarray(image.dataobj) // 2, image.affine, image.header), name)


def paint_dataset(name):
    with h5py.File(name, "r+") as file:
        file["image"][:] = 0


def paint_zarr(name):
    pytest.importorskip("zarr").open(name, mode="r+")["0"][..., 5:] = 7


def annotate_zarr(name):
    Path(name, "notes.txt").write_text("mine")


@pytest.mark.parametrize(
    ("output", "edit"),
    [
        ("o.png", blacken_png),
        ("o.jpg", recompress_jpeg),
        ("o.tif", paint_tiff),
        ("o.tif", crop_tiff),
        ("o.npy", paint_npy),
        ("o.nii.gz", resave_nifti),
        ("o.h5:/image", paint_dataset),
        ("o.zarr", paint_zarr),
        ("o.zarr", annotate_zarr),
    ],
)
def test_an_edit_that_keeps_the_record_is_noticed(run, output, edit):
    line, name = f"{DEGRADE} {output}", output.partition(":")[0]
    run(line), edit(name)
    edited = contents(name)
    assert_spared(run, line, name)
    assert run(f"{line} --skip-existing").stderr == ""
    stale = run(f"{line} --skip-existing --seed 5")
    assert contents(name) == edited
    assert f"{name}: it was changed" in stale.stderr
    run(f"{line} --skip-existing --seed 5 --overwrite")
    assert contents(name) != edited


def test_a_dictionary_may_be_opened_for_writing_but_not_changed(run):
    run(f"{TRAIN} -o o.h5")
    h5py.File("o.h5", "r+").close()
    run(f"{TRAIN} -o o.h5")
    with h5py.File("o.h5", "r+") as file:
        file["atoms"][0] *= -1
    assert_spared(run, f"{TRAIN} -o o.h5", "o.h5")
    assert_spared(run, f"{TRAIN} -o other.h5 --checkpoint o.h5", "o.h5")


@pytest.mark.parametrize("kept", [0.1, 0.5, 0.999])
@pytest.mark.parametrize(
    "line", [*(f"{DEGRADE} {name}" for name in IMAGES), "extract-patches a.png -o o.h5"]
)
def test_an_output_that_is_cut_short_is_done_again(run, line, kept):
    path = Path(line.split()[-1].partition(":")[0])
    run(line)
    whole = path.read_bytes()
    os.truncate(path, int(kept * len(whole)))
    run(f"{line} --skip-existing")
    assert path.read_bytes() == whole


@pytest.mark.parametrize("name", ["denoised.tif", "denoised.jpg", "noisy.png", "codes.h5"])
def test_a_file_of_an_earlier_release_shows_when_it_is_cut_short(folder, name):
    shutil.copyfile(FIXTURES / "release-0c5981e" / name, name)
    assert not is_cut_short(name)
    os.truncate(name, Path(name).stat().st_size - 20)
    assert is_cut_short(name)


def test_a_foreign_picture_that_is_cut_short_is_kept(run, picture):
    picture("o.png", seed=4)
    os.truncate("o.png", 100)
    assert_spared(run, f"{DEGRADE} o.png", "o.png", (1,))


@pytest.mark.parametrize("version", ["zarr-0.4", "zarr-0.5"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda chunk: os.truncate(chunk, 40)])
def test_a_zarr_that_lacks_chunks_is_done_again_unless_it_was_edited(run, version, damage):
    line = f"{DEGRADE} o.zarr --format {version}"
    run(line), run(line)
    whole = contents("o.zarr")
    chunk = Path(max(name for name in whole if name.endswith("0")))
    damage(chunk), run(f"{line} --skip-existing")
    assert contents("o.zarr") == whole
    damage(chunk), annotate_zarr("o.zarr")
    assert_spared(run, line, "o.zarr")


@pytest.mark.parametrize(
    ("version", "array", "root"),
    [("zarr-0.4", "0/.zarray", ".zattrs"), ("zarr-0.5", "0/zarr.json", "zarr.json")],
)
def test_a_zarr_with_an_emptied_document_is_not_passed_over(run, version, array, root):
    line = f"{DEGRADE} o.zarr --format {version} --skip-existing"
    run(line)
    whole = contents("o.zarr")
    os.truncate(f"o.zarr/{array}", 0), run(line)
    assert contents("o.zarr") == whole
    os.truncate(f"o.zarr/{root}", 0)  # The seal is gone, so the folder may be anybody's.
    assert "o.zarr" in run(line).stderr and not Path("o.zarr", root).read_bytes()


def test_a_png_of_an_earlier_release_that_was_saved_again_is_kept(run):
    blacken_png(shutil.copyfile(FIXTURES / "release-0c5981e" / "noisy.png", "o.png"))
    assert_spared(run, f"{DEGRADE} o.png", "o.png")


def test_what_a_private_folder_holds_stays_private(run, picture):
    picture("in/a.png"), picture("in/private/deep/b.png")
    Path("in/private").chmod(0o700)
    run("degrade in --sigma 3 -o out"), run("extract-patches in -o out/p.h5")
    modes = [Path("out", name).stat().st_mode for name in ("a.png", "private/deep/b.png", "p.h5")]
    public = Path("in/a.png").stat().st_mode
    assert modes == [public, public & ~0o077, public & ~0o077]


def test_python_keeps_a_corrected_mask(folder, picture):
    image, mask = picture("a.png"), np.eye(24)
    for _ in range(2):
        inpaint(image, mask, save_mask="m.png")
    picture("m.png")
    with pytest.raises(ValueError, match=r"m\.png exists"):
        inpaint(image, mask, save_mask="m.png")
    assert Path("m.png").read_bytes() == Path("a.png").read_bytes()
    inpaint(image, mask, save_mask="m.png", overwrite=True)
    assert np.array_equal(Image.open("m.png"), 255 * mask)


def test_a_refusal_comes_before_any_work(run, picture):
    picture("in/a.png"), picture("in/b.png"), picture("out/b.png")
    assert_spared(run, "degrade in --sigma 3 -o out", "out/b.png")
    assert_spared(run, "degrade in --sigma 3 -o out --dry-run", "out/b.png")
    assert not Path("out/a.png").exists()
    assert "would overwrite the input" in run(f"{DEGRADE} a.png --overwrite", status=2).stderr


@pytest.mark.parametrize("stored", sorted(FIXTURES.glob("release-*/*.*")), ids=str)
def test_what_earlier_releases_recorded_is_replaced(run, stored):
    if stored.suffix == ".json":
        return
    name = shutil.copyfile(stored, f"o{stored.suffix}")
    line = f"extract-patches a.png -o {name}" if stored.suffix == ".h5" else f"{DEGRADE} {name}"
    if b"dictlearn" in stored.read_bytes():
        run(line)
        assert Path(name).read_bytes() != stored.read_bytes()
    else:
        assert_spared(run, line, name)


@pytest.mark.parametrize("name", ["o.png", "o.zarr"])
@pytest.mark.parametrize(("other_seed", "status"), [(0, 0), (1, 1)])
def test_a_result_that_appears_during_the_run_stays(run, monkeypatch, name, other_seed, status):
    run(f"{DEGRADE} other{name} --seed {other_seed}")
    refuse_streams = selection.refuse_streams_on_cluster

    def after_planning(*arguments):
        refuse_streams(*arguments)
        Path(f"other{name}").rename(name)
        theirs.update(contents(name))

    theirs = {}
    monkeypatch.setattr(selection, "refuse_streams_on_cluster", after_planning)
    run(f"{DEGRADE} {name}", status=status)
    assert contents(name) == theirs


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444])
@pytest.mark.parametrize(
    "line",
    [f"{DEGRADE} o.png", f"{DEGRADE} o.zarr", f"{TRAIN} -o o.h5", "compare a.png a.png -o o.png"],
)
def test_an_output_is_no_more_readable_than_its_input_or_what_it_replaces(run, line, mode):
    def readers():
        path = Path(line.split()[-1])
        return {stat.S_IMODE(at.stat().st_mode) & 0o644 for at in [path, *path.rglob("*")]}

    umask = os.umask(0o022)
    try:
        Path("a.png").chmod(mode), run(line)
        assert readers() == {mode | 0o200}
        Path("a.png").chmod(0o644), run(line)
        assert readers() == {mode | 0o200}
    finally:
        os.umask(umask)
