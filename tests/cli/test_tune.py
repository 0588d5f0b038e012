import signal
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from dictlearn_cli import denoise
from dictlearn_cli.io.denoiser_file import load_denoiser
from dictlearn_cli.io.shipped import FOLDER
from dictlearn_cli.optimise.loop import Training

TINY = ["--init=dct", "--iterations=2", "--atoms=16", "--patch-size=4", "--batch-size=3"]
FIXTURE = Path(__file__).parents[1] / "fixtures" / "denoiser-v1.h5"


@pytest.fixture
def clean(folder, picture):
    return picture("clean/a.png", (64, 70)).astype(float)


def error_with(dictionary, clean):
    noisy = clean + np.random.default_rng(0).normal(0, 20, clean.shape)
    return np.std(denoise(noisy, sigma=20, dictionary=dictionary, quality="fast") - clean)


@pytest.mark.parametrize("optimiser", ["soap", "mbsgd"])
def test_a_new_denoiser_learns(dictlearn, clean, optimiser):
    for name, steps in ("start.h5", 1), ("end.h5", 120):
        options = f"--steps={steps}", "--learning-rate=0.005", f"--optimizer={optimiser}"
        dictlearn("tune", "clean", "-o", name, *TINY, *options)
    assert error_with("end.h5", clean) < 0.8 * error_with("start.h5", clean)


def test_the_shipped_one_improves_on_a_special_kind_of_image(dictlearn, folder):
    rows, columns = np.indices((60, 60))
    weave = (128 + 12 * ((rows // 2 + columns // 3) % 2)).astype(np.uint8)
    Image.fromarray(weave).save("weave.png")
    sigmas = "--min-sigma=18", "--max-sigma=22", "--correlated=0"
    dictlearn("tune", "weave.png", "--steps=90", "--batch-size=1", "--learning-rate=4e-3", *sigmas)
    assert error_with("denoiser.h5", weave) < 0.9 * error_with(None, weave)


@pytest.mark.parametrize(("rate", "spoiled"), [([], False), (["--learning-rate=5e-4"], True)])
def test_mbsgd_does_not_spoil_the_shipped_one_unsaid(dictlearn, clean, rate, spoiled):
    result = dictlearn("tune", "clean", "--optimizer=mbsgd", "--steps=12", "--batch-size=2", *rate)
    assert ("lower --learning-rate" in result.stderr) == spoiled
    assert (error_with("denoiser.h5", clean) > 1.02 * error_with(None, clean)) == spoiled


def test_other_commands_take_the_result(dictlearn, folder, picture):
    picture("clean/a.png", (50, 50, 3))
    assert dictlearn("tune", "clean", *TINY, "--steps=2", "--json").records[0]["channels"] == 3
    assert "denoiser" in dictlearn("info", "denoiser.h5").stdout
    dictlearn("show-atoms", "denoiser.h5")
    assert Image.open("atoms.png").mode == "RGB"
    dictlearn("denoise", "clean", "-o", "out", "-d", "denoiser.h5", "--sigma=3")
    picture("grey.png")
    failed = dictlearn("denoise", "grey.png", "-o", "out.png", "-d", "denoiser.h5", status=1)
    assert "3 channels" in failed.stderr


def test_resuming_and_threads_change_no_byte(dictlearn, clean, monkeypatch):
    dictlearn("tune", "clean", "-o", "whole.h5", *TINY, "--steps=30", "--threads=1")
    step = Training.step

    def step_until_killed(self, state):
        if state.step == 12:
            signal.raise_signal(signal.SIGTERM)
        return step(self, state)

    with monkeypatch.context() as patch:
        patch.setattr(Training, "step", step_until_killed)
        dictlearn("tune", "clean", *TINY, "--steps=30", status=143)
    dictlearn("tune", "clean", "--resume", "--threads=2")
    np.testing.assert_array_equal(
        load_denoiser("denoiser.h5").weights, load_denoiser("whole.h5").weights
    )


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["clean", "--atoms=9"], 2, "init to dct"),
        (["clean", "--min-sigma=9"], 2, "both or neither"),
        (["clean", "--init", FOLDER / "colour.h5"], 2, "grey denoiser"),
        (["small.png"], 1, "48x48"),
    ],
)
def test_refusals(dictlearn, clean, picture, options, status, words):
    picture("small.png")
    assert words in dictlearn("tune", *options, status=status).stderr
    assert not Path("denoiser.h5").exists()


def test_format_version_1_still_opens():
    model = load_denoiser(FIXTURE)
    assert (model.iterations, model.n_atoms, model.patch_size, model.channels) == (2, 3, 2, 1)
    with h5py.File(FIXTURE) as file:
        np.testing.assert_array_equal(model.weights[..., :4].ravel(), file["analysis"][()].ravel())


@pytest.mark.parametrize("name", ["analysis", "synthesis", "evidence", "memory"])
@pytest.mark.parametrize("damage", [lambda a: a[:, 1:], lambda a: a * np.nan, lambda a: a.ravel()])
def test_a_damaged_file_is_refused(folder, name, damage):
    Path("bad.h5").write_bytes(FIXTURE.read_bytes())
    with h5py.File("bad.h5", "r+") as file:
        file[name] = damage(file.pop(name)[()])
    with pytest.raises(ValueError, match=r"bad\.h5"):
        load_denoiser("bad.h5")


def test_the_shipped_files_are_small():
    sizes = {path.name: path.stat().st_size for path in FOLDER.glob("*.h5")}
    assert sum(sizes.values()) < 5_000_000
