"""Coding signals with missing values, against the optimality conditions and plain NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from dictlearn_cli.coding import reference
from dictlearn_cli.coding.coder import Coder
from dictlearn_cli.coding.penalties.l1 import Lasso
from dictlearn_cli.settings.coding import CodingSettings

CASES = {
    "fista": CodingSettings(lam=0.05, coding_tol=1e-4),
    "active-set": CodingSettings(solver="active-set", lam=0.05, ridge=0.1),
    "refit": CodingSettings(lam=0.2, refit=True),
    "group": CodingSettings(lam=0.2, group_size=5, ridge=0.01, coding_tol=1e-4),
    "iht": CodingSettings(sparsity=3),
    "positive iht": CodingSettings(sparsity=3, positive_codes=True),
    "omp": CodingSettings(max_error=0.05),
    "positive omp": CodingSettings(max_error=0.05, positive_codes=True),
}
every_case = pytest.mark.parametrize("coding", CASES.values(), ids=CASES)


def coded(signals, atoms, coding, known=None, free_means=0, threads=1):
    holed = signals if known is None else np.where(known, signals, np.nan)
    return Coder(atoms, coding).code(holed, threads, known, free_means).to_csr().toarray()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 99),
    st.floats(0.05, 0.95),
    st.sampled_from([0, 1, 3]),
    st.sampled_from(["fista", "active-set", "group"]),
)
def test_codes_meet_the_optimality_condition(problem, seed, share, free_means, name):
    coding, random = CASES[name], np.random.default_rng(seed)
    signals, atoms = problem(20, 70, 24, seed)
    atoms = atoms * random.uniform(0.5, 2, (70, 1))
    known = random.random(signals.shape) < share
    known[:, 0] = False
    codes = coded(signals, atoms, coding, known, free_means)
    residuals = np.where(known, signals - codes @ atoms, 0)
    for channel in range(free_means):
        part, counted = residuals[:, channel::free_means], known[:, channel::free_means]
        part -= counted * (part.sum(axis=1) / counted.sum(axis=1).clip(1))[:, None]
    weights = 24 / known.sum(axis=1, keepdims=True).clip(1)
    slopes = weights * residuals @ atoms.T - (coding.ridge or 0) * codes
    slopes, codes = (array.reshape(-1, coding.group_size or 1) for array in (slopes, codes))
    lengths = np.linalg.norm(codes, axis=1, keepdims=True)
    used = lengths[:, 0] > 0
    assert_allclose(slopes[used], coding.lam * codes[used] / lengths[used], atol=2e-4)
    assert np.linalg.norm(slopes[~used], axis=1).max() <= coding.lam + 2e-4


@every_case
@pytest.mark.parametrize("free_means", [0, 2])
def test_a_code_is_that_of_the_restricted_problem(problem, coding, free_means):
    signals, atoms = problem(19, 70, 40)
    known = np.random.default_rng(1).random(signals.shape) < 0.6
    codes = coded(signals, atoms, coding, known, free_means)
    assert codes.any()
    for signal, mask, code in zip(signals, known, codes, strict=True):
        both = (reference.restricted(rows, mask, free_means) for rows in (signal[None], atoms))
        assert_allclose(code, coded(*both, coding)[0], atol=2e-3)


@every_case
def test_a_mask_changes_no_other_signal_and_threads_change_nothing(problem, coding):
    signals, atoms = problem(300)
    known = np.random.default_rng(1).random(signals.shape) < 0.5
    known[::3], known[1] = True, False
    codes = coded(signals, atoms, coding, known)
    assert_array_equal(codes[::3], coded(signals[::3], atoms, coding))
    assert_array_equal(codes[::-1], coded(signals[::-1], atoms, coding, known[::-1], threads=2))
    assert not codes[1].any()


def test_planted_codes_are_found_from_half_of_the_values():
    random = np.random.default_rng(0)
    atoms, planted = random.normal(size=(100, 80)), np.zeros((50, 100))
    for code in planted:
        code[random.choice(100, 3, replace=False)] = random.uniform(1, 2, 3)
    known = random.random((50, 80)) < 0.5
    codes = coded(planted @ atoms + 7, atoms, CASES["iht"], known, free_means=1)
    assert_allclose(codes, planted, atol=1e-4)


def test_the_error_target_counts_the_known_values(problem):
    signals, atoms = problem()
    known = np.random.default_rng(1).random(signals.shape) < 0.5
    residuals = known * (signals - coded(signals, atoms, CASES["omp"], known) @ atoms)
    assert 0.045 < np.sqrt((residuals**2).sum(axis=1) / known.sum(axis=1)).max() <= 0.05001


def test_a_penalty_without_a_kernel_takes_masks(problem, monkeypatch):
    signals, atoms = problem(5)
    known = np.random.default_rng(1).random(signals.shape) < 0.7
    expected = coded(signals, atoms, CASES["fista"], known, 1)
    monkeypatch.setattr(Lasso, "kernel", None)
    assert_allclose(coded(signals, atoms, CASES["fista"], known, 1), expected, atol=2e-3)
