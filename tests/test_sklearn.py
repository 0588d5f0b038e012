"""The estimators, against scikit-learn's own checks and its classes of the same names."""

import inspect
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import check_estimator

from dictlearn_cli import sparse_encode
from dictlearn_cli.sklearn import DictionaryLearning, MiniBatchDictionaryLearning, SparseCoder


@pytest.fixture
def planted(rng):
    atoms = rng.standard_normal((24, 16))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    codes = rng.normal(0, 3, (2000, 24)) * (np.argsort(rng.random((2000, 24))) < 2)
    return codes @ atoms + rng.normal(0, 0.02, (2000, 16)), atoms


def recovered(model, atoms):
    return (np.abs(atoms @ model.components_.T).max(axis=1) > 0.99).mean()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [DictionaryLearning(max_iter=5), SparseCoder()], ids=str)
def test_check_estimator(estimator):
    statuses = [result["status"] for result in check_estimator(estimator)]
    assert statuses.count("passed") > 40


@pytest.mark.parametrize("ours", [DictionaryLearning, MiniBatchDictionaryLearning, SparseCoder])
def test_the_parameters_and_defaults_are_scikit_learns(ours):
    offered = inspect.signature(ours).parameters
    for name, theirs in inspect.signature(getattr(decomposition, ours.__name__)).parameters.items():
        assert offered[name].kind == theirs.kind
        assert theirs.default in (theirs.empty, offered[name].default)


@pytest.mark.parametrize("algorithm", ["lasso_lars", "lasso_cd", "lars", "threshold", "omp"])
@pytest.mark.parametrize("split_sign", [False, True])
def test_codes_are_scikit_learns(planted, algorithm, split_sign):
    samples, atoms = planted[0][:20], planted[1]
    if algorithm == "omp":  # The two ways of choosing an atom agree for orthogonal ones.
        atoms = np.linalg.qr(atoms.T)[0].T
    options = {"transform_algorithm": algorithm, "transform_alpha": 0.3, "split_sign": split_sign}
    ours, theirs = (
        kind(atoms, transform_n_nonzero_coefs=2, **options)
        for kind in (SparseCoder, decomposition.SparseCoder)
    )
    codes = ours.transform(samples)
    assert_allclose(codes, theirs.transform(samples), atol=1e-4)
    assert_allclose(ours.inverse_transform(codes), theirs.inverse_transform(codes))


def test_fit_with_its_own_stopping_recovers_planted_atoms(planted):
    samples, atoms = planted
    calls = []
    model = DictionaryLearning(24, alpha=0.3, random_state=0, callback=calls.append).fit(samples)
    assert recovered(model, atoms) >= 0.9
    assert [call["i"] for call in calls] == list(range(model.n_steps_ - 1))
    assert model.n_iter_ < 100


def test_partial_fit_is_fit_a_batch_at_a_time_and_survives_pickling(planted):
    samples, atoms = planted
    options = {"alpha": 0.3, "dict_init": samples[:24], "batch_size": 200, "shuffle": False}
    whole = DictionaryLearning(24, max_iter=15, tol=0, max_no_improvement=None, **options)
    stepped = DictionaryLearning(24, n_jobs=2, **options)
    for batch in np.split(samples, 10) * 15:
        stepped = pickle.loads(pickle.dumps(stepped.partial_fit(batch)))
    assert_array_equal(stepped.components_, whole.fit(samples).components_)
    assert recovered(stepped, atoms) >= 0.9


def test_small_batches_learn_as_much_as_large_ones(planted):
    samples, atoms = planted
    scores = []
    for size in (8, 200):
        model = MiniBatchDictionaryLearning(24, alpha=0.3, random_state=0)
        for batch in np.split(samples, len(samples) // size):
            model.partial_fit(batch)
        scores.append(np.abs(atoms @ model.components_.T).max(axis=1).mean())
    assert scores[0] >= max(scores[1], 0.97)


def test_the_full_batch_class_takes_its_start_and_reports_its_objective(planted):
    samples, atoms = planted[0][:300], planted[1]
    start = {"dict_init": atoms, "code_init": np.zeros((300, 24))}
    model = DictionaryLearning(24, alpha=0.3, max_iter=4, transform_algorithm="lasso_cd", **start)
    codes = model.fit(samples).transform(samples)
    objective = np.square(samples - codes @ model.components_).sum() / 2 + 0.3 * abs(codes).sum()
    assert len(model.error_) == model.n_iter_ == 4
    assert model.error_[-1] == pytest.approx(objective, rel=0.1)


def test_the_coder_takes_cosines(rng):
    samples, coder = rng.random((3, 10)), SparseCoder("dct", transform_n_nonzero_coefs=10)
    assert_allclose(coder.inverse_transform(coder.transform(samples)), samples, atol=1e-2)


def test_partial_fit_takes_zeros_and_atoms_set_by_hand(planted):
    samples, atoms = planted
    model = DictionaryLearning(24, alpha=0.3).partial_fit(np.zeros((3, 16)))
    assert_allclose(np.linalg.norm(model.components_, axis=1), 1, rtol=1e-5)
    model.components_ = atoms
    assert recovered(model.partial_fit(samples), atoms) == 1


@pytest.mark.parametrize("added", [{"ridge": 0.5}, {"group_size": 4}, {"refit": True}], ids=str)
def test_the_added_parameters_reach_the_solver(planted, added):
    samples = planted[0][:200]
    options = {"alpha": 0.3, "max_iter": 3, "transform_algorithm": "lasso_cd", "random_state": 0}
    model, plain = (DictionaryLearning(24, **options, **more).fit(samples) for more in (added, {}))
    solver = "fista" if "group_size" in added else "active-set"
    codes = sparse_encode(samples, model.components_, lam=0.3, solver=solver, **added)
    assert_allclose(model.transform(samples), codes.toarray(), atol=1e-4)
    assert np.array_equal(model.components_, plain.components_) == ("refit" in added)
    with pytest.raises(ValueError, match="no effect with transform_algorithm 'omp'"):
        SparseCoder(model.components_, **added).transform(samples)
    model.set_params(transform_algorithm="omp", refit=False)
    assert np.count_nonzero(model.transform(samples)) == len(samples)


def test_refusals_and_an_alpha_that_leaves_nothing(planted):
    samples = planted[0][:20]
    with pytest.raises(ValueError, match="does not divide"):
        DictionaryLearning(10, group_size=4).fit(samples)
    with pytest.raises(ValueError, match="dict_init has 3 features"):
        DictionaryLearning(dict_init=np.eye(3)).fit(samples)
    with pytest.raises(ValueError, match="different numbers of features"):
        SparseCoder(np.eye(3)).transform(samples)
    with pytest.warns(UserWarning, match="lower alpha"):
        DictionaryLearning(alpha=1000).fit(samples)


def test_the_python_examples_of_the_guide_run(dictlearn, folder):
    np.save("digits.npy", load_digits().images[:300])
    flags = ["--patch-size", "whole", "--atoms", 128, "--steps", 2]
    dictlearn("train", "digits.npy", *flags, "-o", "l1.h5")
    dictlearn("encode", "digits.npy", "-d", "l1.h5", "-o", "l1-codes.h5")
    text = (Path(__file__).parents[1] / "docs/guides/research.md").read_text("utf-8")
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)), names := {})
    assert names["codes"].shape == (300, 64) and len(names["steps"]) == 2
