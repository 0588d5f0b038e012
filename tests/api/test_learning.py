from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.feature_extraction.image import extract_patches_2d

from dictlearn_cli import learn_atoms, sparse_encode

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
    atoms = learn_atoms(signals, 50, steps=400, seed=seed, threads=1, **options)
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
    ],
)
def test_refusals(signals, options, message):
    with pytest.raises(ValueError, match=message):
        learn_atoms(signals, 4, **options)
