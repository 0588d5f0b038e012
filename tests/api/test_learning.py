import inspect
from dataclasses import fields
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml
from PIL import Image
from sklearn.feature_extraction.image import extract_patches_2d

from dictlearn_cli import learn_atoms, sparse_encode
from dictlearn_cli.settings.coding import CodingSettings
from dictlearn_cli.settings.training import LearningSettings, OptimiserSettings, StoppingSettings

CAMERA = Path(__file__).parents[2] / "sample_data/images/camera.png"


def planted(seed, count=1500):
    """50 atoms in 20 dimensions, 3 in each signal, at 30 dB."""
    random = np.random.default_rng(seed)
    atoms = random.standard_normal((50, 20))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    chosen = np.argsort(random.random((count, 50)))[:, :3]
    signals = np.einsum("nk,nkm->nm", random.standard_normal((count, 3)), atoms[chosen])
    return signals + random.standard_normal(signals.shape) * signals.std() / 10**1.5, atoms


def photograph_patches(side, count):
    image = np.asarray(Image.open(CAMERA), float)
    patches = extract_patches_2d(image, (side, side), max_patches=count, random_state=0)
    patches = patches.reshape(count, -1) - patches.mean(axis=(1, 2))[:, None]
    patches = patches[patches.any(axis=1)]
    return patches / np.linalg.norm(patches, axis=1, keepdims=True)


def squared_error(signals, atoms, sparsity):
    codes = sparse_encode(signals, atoms, solver="omp", sparsity=sparsity)
    return np.square(signals - codes @ atoms).sum() / np.square(signals).sum()


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "l1", "lam": 0.1},
        {"penalty": "l1"},
        {"solver": "active-set", "lam": 0.2},
        {"penalty": "l0", "sparsity": 3},
        {"solver": "omp", "sparsity": 3},
    ],
    ids=str,
)
def test_recovers_planted_atoms(options, seed):
    signals, truth = planted(seed)
    atoms = learn_atoms(signals, 50, seed=seed, threads=1, **options)
    assert (np.abs(truth @ atoms.T).max(axis=1) > 0.99).mean() >= 0.95


@pytest.mark.parametrize("options", [{"penalty": "l1"}, {"sparsity": 5}], ids=str)
@pytest.mark.parametrize(("side", "n_atoms"), [(5, 32), (8, 1024), (28, 32)])
def test_defaults_beat_the_patches_that_they_start_from(options, side, n_atoms):
    patches = photograph_patches(side, 17000)
    training, held_out = patches[1000:], patches[:1000]
    atoms = learn_atoms(training, n_atoms, steps=30, threads=1, **options)
    assert squared_error(held_out, atoms, 5) < 0.97 * squared_error(held_out, training[:n_atoms], 5)


@pytest.mark.parametrize("penalty", ["l1", "l0"])
def test_one_seed_gives_the_same_bytes_at_any_thread_count(penalty):
    signals = photograph_patches(8, 3000)
    one, two, three, other_seed = (
        learn_atoms(signals, 96, penalty=penalty, steps=22, threads=threads, seed=seed).tobytes()
        for threads, seed in ((1, 0), (2, 0), (3, 0), (1, 1))
    )
    assert one == two == three != other_seed


@pytest.mark.parametrize("penalty", ["l1", "l0"])
@pytest.mark.parametrize("scale", [2.0**-80, 2048, 2.0**80])
def test_the_scale_of_the_data_makes_no_difference(penalty, scale):
    signals = planted(0)[0]
    plain, scaled = (
        learn_atoms(x, 30, penalty=penalty, steps=5) for x in (signals, signals * scale)
    )
    np.testing.assert_allclose(scaled, plain, atol=2e-2)


@pytest.mark.parametrize("penalty", ["l1", "l0"])
@pytest.mark.parametrize(
    ("count", "n_atoms", "batch_size", "steps"),
    [
        (257, 30, 256, 60),
        (10, 30, 512, 300),
        (1, 4, 512, 20),
        (300, 1, 512, 20),
        (1500, 30, 1, 1500),
    ],
)
def test_awkward_sizes_train_soundly(penalty, count, n_atoms, batch_size, steps):
    signals = planted(0, count)[0]
    sparsity = min(3, n_atoms)
    options = {"batch_size": batch_size, "sparsity": sparsity if penalty == "l0" else None}
    first, last = (learn_atoms(signals, n_atoms, steps=n, **options) for n in (1, steps))
    np.testing.assert_allclose(np.linalg.norm(last, axis=1), 1, atol=1e-5)
    assert np.abs(np.triu(last @ last.T, 1)).max() < 0.99
    assert squared_error(signals, last, sparsity) < squared_error(signals, first, sparsity) + 1e-3


@pytest.mark.parametrize("options", [{"lam": 0.05}, {"sparsity": 2}], ids=str)
def test_recovers_non_negative_parts(options):
    random = np.random.default_rng(0)
    parts = np.kron(np.eye(8), np.ones(4) / 2)
    codes = random.random((1000, 8)) * (np.argsort(random.random((1000, 8))) < 2)
    atoms = learn_atoms(
        codes @ parts, 8, positive_atoms=True, positive_codes=True, steps=150, **options
    )
    assert atoms.min() >= 0
    assert (parts @ atoms.T).max(axis=1).min() > 0.99


@pytest.mark.parametrize(
    "convert", [np.int16, np.float32, np.float64, np.asfortranarray, np.ndarray.tolist]
)
def test_any_array_is_accepted_and_left_unchanged(convert):
    whole = np.rint(planted(0, 100)[0] * 100)
    signals = convert(whole)
    if isinstance(signals, np.ndarray):
        signals.flags.writeable = False
    np.testing.assert_array_equal(learn_atoms(signals, 8, steps=3), learn_atoms(whole, 8, steps=3))
    np.testing.assert_array_equal(signals, whole)


@pytest.mark.parametrize(
    ("signals", "options", "message"),
    [
        (np.zeros((9, 4)), {}, "nothing to learn"),
        (np.zeros((0, 4)), {}, "nothing to learn"),
        (np.full((9, 4), np.nan), {}, "NaN"),
        (np.ones((9, 4)), {"sparsity": 10}, "sparsity is 10, but there are only 4 atoms"),
        (np.ones((9, 4)), {"lam": 2.5}, "every code would be zero"),
        (np.ones((9, 4)), {"steps": 0}, "steps"),
        (np.ones((9, 4)), {"seed": -1}, "seed"),
        (np.ones((9, 4)), {"group_size": 3}, "does not divide"),
        (np.ones((9, 4)), {"init": np.ones((4, 5))}, "pass 4 atoms of 4 values"),
        (np.ones((9, 4)), {"init": np.full((4, 4), np.nan)}, "init holds NaN"),
        (np.ones((9, 4)), {"init": "dtc"}, "patches, dct, noise"),
        (np.ones((9, 4)), {"min_gain": 2}, "above max-gain"),
    ],
)
def test_refusals(signals, options, message):
    with pytest.raises(ValueError, match=message):
        learn_atoms(signals, 4, **options)


def test_it_takes_every_setting_of_training():
    groups = OptimiserSettings, StoppingSettings, LearningSettings, CodingSettings
    names = {entry.name for group in groups for entry in fields(group)} - {"atoms", "refit"}
    assert names <= inspect.signature(learn_atoms).parameters.keys()


def test_the_same_settings_give_the_atoms_of_the_command(dictlearn, folder):
    signals = planted(0, 300)[0].astype(np.float32)
    options = {"epochs": 4, "batch_size": 64, "learning_rate": 0.2, "learning_rate_decay": 0.9}
    options |= {"momentum": 0.5, "momentum_gain": 0.01, "nesterov": True, "max_gain": 3}
    options |= {"ridge": 0.1, "group_size": 2, "held_out": 0.1, "init": "noise", "seed": 3}
    with h5py.File("signals.h5", "w") as file:
        file["patches"] = signals
    Path("c.yaml").write_text(yaml.safe_dump(options))
    dictlearn("train", "signals.h5", "--atoms", 8, "-c", "c.yaml")
    with h5py.File("dictionary.h5") as file:
        np.testing.assert_array_equal(learn_atoms(signals, 8, **options), file["atoms"])
    again = learn_atoms(signals, 8, init="dictionary.h5", steps=1, learning_rate=1e-9)
    np.testing.assert_allclose(again, learn_atoms(signals, 8, **options), atol=1e-6)


def test_init_is_the_start_and_is_left_unchanged():
    signals, truth = planted(0)
    start = 7 * truth
    atoms = learn_atoms(signals, 50, sparsity=3, init=start, steps=3)
    assert (atoms * truth).sum(axis=1).min() > 0.98
    np.testing.assert_array_equal(start, 7 * truth)


def test_a_callback_sees_each_step_and_can_end_the_run():
    signals, seen = planted(0)[0], []
    atoms = learn_atoms(signals, 30, steps=9, callback=seen.append)
    np.testing.assert_array_equal(atoms, learn_atoms(signals, 30, steps=9))
    np.testing.assert_array_equal(atoms, seen[-1].atoms)
    assert [(at.step, at.steps) for at in seen] == [(step, 9) for step in range(1, 10)]
    assert max(at.measures["objective"] for at in seen[4:]) < seen[0].measures["objective"]

    def stop(progress):
        assert progress.steps == 3 * 2000  # The default number of steps does not cap the epochs.
        if progress.step == 2:
            raise StopIteration

    stopped = learn_atoms(signals, 30, epochs=2000, callback=stop)
    np.testing.assert_allclose(stopped, seen[1].atoms, atol=0.1)
