import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image

from dictlearn_cli import load_codes
from dictlearn_cli.io.dictionary_file import load_dictionary

IMAGES = Path(__file__).parents[2] / "sample_data/images"
QUICK = ["--atoms", 16, "--steps", 6, "--batch-size", 64]


@pytest.fixture
def picture(folder):
    pixels = np.asarray(Image.open(IMAGES / "camera.png"))[100:164, 200:264]
    Image.fromarray(pixels).save("a.png")
    return pixels


def atoms_of(path="dictionary.h5"):
    with h5py.File(path) as file:
        return file["atoms"][()]


def write_own_file(name, patches):
    with h5py.File(name, "w") as file:
        file["patches"] = patches


def test_the_file_holds_atoms_usage_and_history(dictlearn, folder):
    options = ["--atoms", 64, "--steps", 40, "--evaluate-every", 10, "--max-patches", 9000]
    (record,) = dictlearn("train", "--penalty", "l1", IMAGES, *options, "--json").records
    with h5py.File("dictionary.h5") as file:
        assert dict(file.attrs)["format"] == "dictlearn.dictionary"
        atoms, usage = file["atoms"][()], file["usage"][()]
        history = {name: column[()] for name, column in file["history"].items()}
    assert (atoms.shape, atoms.dtype) == ((64, 8, 8), np.float32)
    np.testing.assert_allclose(np.linalg.norm(atoms, axis=(1, 2)), 1, atol=1e-6)
    assert history["step"].tolist() == [10, 20, 30, 40]
    assert usage.sum() == pytest.approx(history["nonzeros"][-1], rel=0.05)
    for name in ("objective", "held_out_objective", "relative_error", "held_out_relative_error"):
        assert record[name] == history[name][-1] < history[name][0]
    assert load_dictionary("dictionary.h5").coding.lam == pytest.approx(0.15)
    assert [path.name for path in folder.iterdir()] == ["dictionary.h5"]


def test_a_dictionary_of_mixed_images_encodes_both_kinds_as_it_was_trained(dictlearn, folder):
    for name in ("camera", "chelsea"):
        Image.open(IMAGES / f"{name}.png").crop((200, 100, 248, 148)).save(f"{name}.png")
    dictlearn("train", ".", "--lambda", 0.05, "--atoms", 96, "--steps", 20, "--batch-size", 128)
    for name in ("camera", "chelsea"):
        for codes, flags in (("stored.h5", []), ("typed.h5", ["--lambda", 0.05])):
            dictlearn("encode", f"{name}.png", "-d", "dictionary.h5", "-o", codes, *flags)
            dictlearn("reconstruct", codes, "-o", f"{codes}.png")
        original, stored, typed = (
            np.float64(Image.open(f"{stem}.png")) for stem in (name, "stored.h5", "typed.h5")
        )
        np.testing.assert_array_equal(stored, typed)
        assert np.std(stored - original) < 0.25 * np.std(original)


@pytest.mark.parametrize("flags", [[], ["--no-normalize"], ["--penalty", "l0"]], ids=str)
def test_sample_type_and_scale_make_no_difference(dictlearn, picture, flags):
    dictlearn("train", "a.png", *QUICK, *flags)
    for dtype, scale in (("uint16", 16), ("int32", 2048), ("float32", 1 / 256)):
        np.save("scaled.npy", picture.astype(dtype) * scale)
        dictlearn("train", "scaled.npy", *QUICK, *flags, "-o", "scaled.h5")
        np.testing.assert_allclose(atoms_of("scaled.h5"), atoms_of(), atol=1e-4)


def test_a_patch_file_trains_like_its_images(dictlearn, picture):
    dictlearn("extract-patches", "a.png", "--patch-size", "5x7")
    dictlearn("train", "patches.h5", *QUICK, "--threads", 2)
    dictlearn("train", "a.png", *QUICK, "--patch-size", "5X7", "--threads", 1, "-o", "direct.h5")
    np.testing.assert_array_equal(atoms_of(), atoms_of("direct.h5"))


@pytest.mark.parametrize("channels", [2, 3, 4, 5])
@pytest.mark.parametrize("init", ["patches", "DCT", "noise"])
def test_atoms_span_the_channels(dictlearn, picture, channels, init):
    np.save("a.npy", np.stack([np.roll(picture, n) for n in range(channels)], axis=-1))
    dictlearn("train", "a.npy", *QUICK, "--patch-size", 4, "--init", init)
    assert atoms_of().shape == (16, 4, 4, channels)
    assert np.isfinite(atoms_of()).all()


def test_a_volume_is_told_from_colour(dictlearn, picture):
    tifffile.imwrite("a.tif", picture.reshape(16, 16, 16), metadata={"axes": "ZYX"})
    dictlearn("train", "a.tif", *QUICK, "--patch-size", "4x8x3")
    dictionary = load_dictionary("dictionary.h5")
    assert atoms_of().shape == (16, 4, 8, 3)
    assert (dictionary.patch_size, dictionary.channels) == ((4, 8, 3), 1)


def test_plain_vectors_are_taken_as_they_are(dictlearn, folder):
    random = np.random.default_rng(0)
    truth = np.linalg.qr(random.random((10, 10)))[0].T[:4]  # the first has a large mean
    write_own_file("own.h5", random.normal(0, 100, (400, 1)) * truth[random.integers(0, 4, 400)])
    dictlearn("train", "own.h5", "--atoms", 4, "--sparsity", 1, "--steps", 60)
    assert np.abs(truth @ atoms_of().T).max(axis=1).min() > 0.999


@pytest.mark.parametrize(
    ("shape", "flags", "size", "channels"),
    [
        ((6, 5), [], (6, 5), 1),
        ((6, 5, 3), [], (6, 5), 3),
        ((4, 8, 8), [], (4, 8, 8), 1),
        ((4, 4, 4), ["--patch-size", "4x4x4"], (4, 4, 4), 1),
        ((48,), ["--patch-size", 4], (4, 4), 3),
    ],
)
def test_the_shape_of_a_users_own_patches(dictlearn, folder, shape, flags, size, channels):
    write_own_file("own.h5", np.random.default_rng(0).integers(0, 256, (50, *shape), np.uint8))
    dictlearn("train", "own.h5", *QUICK, *flags)
    dictionary = load_dictionary("dictionary.h5")
    assert (dictionary.patch_size, dictionary.channels) == (size, channels)


def test_memory_follows_the_sample_and_not_the_patch_file(dictlearn, picture):
    dictlearn("train", "a.png", *QUICK)  # so that compiling is not counted
    write_own_file("own.h5", np.random.default_rng(0).random((250_000, 64), np.float32))
    tracemalloc.start()
    dictlearn("train", "own.h5", *QUICK, "--max-patches", 2000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Path("own.h5").stat().st_size / 4


@pytest.mark.parametrize("name", ["first.h5", "first.npy", "first.mat"])
def test_starting_from_a_dictionary(dictlearn, picture, name):
    dictlearn("train", "a.png", *QUICK, "--patch-size", 5, "--sparsity", 3, "-o", "first.h5")
    if name != "first.h5":
        dictlearn("export", "first.h5", "-o", name)
    dictlearn("train", "a.png", "--init", name, "--steps", 1, "--learning-rate", "1e-9")
    np.testing.assert_allclose(atoms_of(), atoms_of("first.h5"), atol=1e-6)
    assert load_dictionary("dictionary.h5").coding.sparsity == (3 if name == "first.h5" else None)
    dictlearn("train", "a.png", "--init", name, "--steps", 1, "--atoms", 20, "--penalty", "l1")
    assert atoms_of().shape == (20, 5, 5)
    mismatch = dictlearn("train", "a.png", "--init", name, "--patch-size", 6, status=None)
    assert mismatch.status
    assert name in mismatch.stderr


def test_an_error_target_is_in_the_images_units(dictlearn, picture):
    options = ["--atoms", 128, "--steps", 3, "--json"]
    loose, tight = (
        dictlearn("train", "a.png", *options, "--max-error", e).records[0] for e in (9, 3)
    )
    assert 64 * 3**2 < loose["objective"] <= 64 * 9**2
    assert tight["objective"] <= 64 * 3**2
    assert tight["nonzeros"] > loose["nonzeros"]


def test_positive_atoms_keep_the_mean(dictlearn, picture):
    dictlearn("train", "a.png", *QUICK, "--positive-atoms", "--positive-codes")
    assert atoms_of().min() >= 0
    assert not load_dictionary("dictionary.h5").preprocessing.remove_mean


@pytest.mark.parametrize("flags", [[], ["--resume"]], ids=str)
def test_skipping_follows_the_settings_and_the_mask(dictlearn, picture, flags):
    def status(*more):
        line = "a.png", *QUICK, "--mask", "m.png", "--skip-existing", "--json", *more
        return dictlearn("train", *line).records[0]["status"]

    Image.fromarray(picture > 250).save("m.png")
    statuses = [
        status(),
        status(*flags),
        status(*flags, "--steps", 7),
        status(*flags, "--steps", 7),
    ]
    Image.fromarray(picture > 150).save("m.png")
    assert [*statuses, status("--steps", 7)] == ["written", "skipped"] * 2 + ["written"]


def test_the_penalty_of_a_dictionary_reaches_its_codes(dictlearn, picture):
    dictlearn("train", "a.png", *QUICK, "--penalty", "group", "--group-size", 4, "--ridge", 0.1)
    errors = []
    for flags in (["--no-refit"], []):
        (record,) = dictlearn("encode", "a.png", "-d", "dictionary.h5", "--json", *flags).records
        used = load_codes("codes.h5").codes.toarray().reshape(-1, 4) != 0
        assert record["settings"]["ridge"] == 0.1 and 0 < used.mean() < 1
        assert (used.all(axis=1) == used.any(axis=1)).all()
        dictlearn("reconstruct", "codes.h5", "-o", "b.png")
        errors.append(np.std(np.float64(Image.open("b.png")) - picture))
    assert errors[1] < 0.95 * errors[0]


def test_small_images_are_skipped_with_a_warning(dictlearn, picture):
    Image.fromarray(picture[:5, :40]).save("b.png")
    assert "warning: b.png: it is smaller than a patch" in dictlearn("train", ".", *QUICK).stderr
    assert dictlearn("train", ".", *QUICK, "-q").stderr == ""


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("flat.png", 1, "every patch is flat"),
        ("empty", 1, "no images found"),
        ("missing.png", 1, "missing.png"),
        ("notes.txt", 1, "not an image"),
        ("old.h5", 1, "a dictionary file"),
        ("a.png --patch-size 99", 1, "smaller than a patch of 99x99"),
        ("a.png --patch-size 4x8x8", 1, "smaller than a patch of 4x8x8"),
        ("a.png --patch-size 8x", 2, "patch-size"),
        ("a.png --atoms 4 --sparsity 10", 2, "sparsity is 10, but there are only 4 atoms"),
        ("a.png --min-gain 2 --max-gain 1.5", 2, "min-gain (2) is above max-gain (1.5)"),
        ("a.png --lambda nan", 2, "lambda"),
        ("a.png --lambda 3", 2, "every code would be zero"),
        ("a.png --gray --color", 2, "choose one"),
        ("a.png --init dtc", 2, "patches, dct, noise"),
        ("a.png --init dictionary.h5", 2, "would overwrite the input"),
        ("a.png --checkpoint a.png", 2, "would overwrite the input"),
        ("a.png -o empty", 2, "is a folder"),
        ("a.png --device cuda --solver omp", 2, "does not run on device cuda"),
        (
            "a.png --atoms 32 --learning-rate 1 --momentum 0.99 --max-gain 1e3",
            1,
            "diverged at step",
        ),
    ],
)
def test_bad_input_gets_one_line_and_loses_nothing(dictlearn, picture, arguments, status, message):
    Image.new("L", (20, 20), 77).save("flat.png")
    Path("empty").mkdir()
    Path("notes.txt").write_text("notes")
    dictlearn("train", "a.png", *QUICK)
    Path("old.h5").write_bytes(older := Path("dictionary.h5").read_bytes())
    result = dictlearn("train", *arguments.split(), status=status)
    assert message in result.stderr
    assert (result.stderr.count("\n"), result.stdout) == (1, "")
    assert Path("dictionary.h5").read_bytes() == older


@pytest.mark.parametrize(
    "flags", ["--lambda 1", "--lambda 0.9 --init noise", "--lambda 0.9", "--max-error 1000"]
)
def test_a_run_whose_codes_are_all_zero_fails(dictlearn, folder, rng, flags):
    np.save("noise.npy", rng.random((60, 60)))
    refusal = dictlearn("train", "noise.npy", "--atoms", 8, "--steps", 3, *flags.split(), status=2)
    assert f"lower {flags.split()[0][2:]}" in refusal.stderr
    assert not (folder / "dictionary.h5").exists()
