"""Batches, gradients, initialisation and atom replacement, each against its definition."""

import numpy as np
import pytest
from scipy.fft import dctn
from sklearn.decomposition import sparse_encode

from dictlearn_cli.coding.penalties import Penalty, penalty_of
from dictlearn_cli.models.dictionary.atom_replacement import (
    atoms_to_replace,
    normalized,
    replacements,
)
from dictlearn_cli.models.dictionary.batches import Batches
from dictlearn_cli.models.dictionary.fit import dense_fit, sparse_fit
from dictlearn_cli.models.dictionary.initialisation import dct_atoms
from dictlearn_cli.models.dictionary.learner import Learner
from dictlearn_cli.settings.coding import CodingSettings
from dictlearn_cli.settings.training import LearningPlan, LearningSettings, StoppingSettings


def unit_rows(count, length, seed=0):
    return normalized(np.random.default_rng(seed).standard_normal((count, length), "f4"), False)


def learner(signals, coding, n_atoms=16, steps=40):
    plan = LearningPlan(LearningSettings(n_atoms), coding, stopping=StoppingSettings(steps))
    return Learner(signals, plan, threads=1)


def test_each_epoch_is_a_new_shuffle_of_all_but_the_held_out_and_zero_signals():
    batches = Batches(np.arange(101, dtype="f4")[:, None], 32, held_out=0.1, seed=0)
    drawn = [batches.draw(step).ravel() * batches.unit for step in range(6)]
    assert list(map(len, drawn)) == [32, 32, 26] * 2
    first, second = np.concatenate(drawn[:3]), np.concatenate(drawn[3:])
    held_out = batches.held_out.ravel() * batches.unit
    assert sorted([*first, *held_out]) == sorted([*second, *held_out]) == list(range(1, 101))
    assert first.tolist() != second.tolist()
    np.testing.assert_array_equal(batches.draw(1).ravel() * batches.unit, drawn[1])


def test_drawing_ahead_changes_no_batch():
    plain, eager = (Batches(np.arange(101, dtype="f4")[:, None], 32, 0.1, seed=0) for _ in range(2))
    for step in 0, 1, 2, 2, 3, 9, 10, 4:
        np.testing.assert_array_equal(eager.draw(step), plain.draw(step))
        eager.draw_ahead()


def test_the_gradient_is_the_slope_of_the_l1_objective():
    def objective(atoms):
        codes = sparse_encode(np.float64(signals), atoms, algorithm="lasso_lars", alpha=0.1)
        return np.square(signals - codes @ atoms).sum() / 2 + 0.1 * np.abs(codes).sum()

    signals, atoms, nudge = unit_rows(30, 10), unit_rows(16, 10, 1), unit_rows(16, 10, 2)
    exact = CodingSettings(lam=0.1, solver="active-set").resolved(16, 10, 1)
    gradient = sparse_fit(signals, atoms, exact, 1).gradient
    ahead, behind = (objective(atoms + step * np.float64(nudge)) for step in (1e-5, -1e-5))
    assert np.vdot(gradient, nudge) == pytest.approx((ahead - behind) / 2e-5, rel=1e-2)


def test_the_kernel_agrees_with_the_dense_form():
    signals, atoms = unit_rows(50, 20), unit_rows(24, 20, 1)
    settings = CodingSettings(lam=0.2, coding_tol=1e-4).resolved(24, 20, 1)
    fast, plain = sparse_fit(signals, atoms, settings, 1), dense_fit(signals, atoms, settings)
    for name in ("residuals", "gradient", "energy", "magnitude"):
        np.testing.assert_allclose(getattr(fast, name), getattr(plain, name), atol=2e-3)
    assert np.abs(fast.uses - plain.uses).sum() <= 2


@pytest.mark.parametrize("coding", [CodingSettings(lam=0.2), CodingSettings(sparsity=2)])
def test_the_code_that_a_gpu_runs_trains_as_well(coding):
    objectives = []
    for dense in (False, True):
        run = learner(unit_rows(2000, 8), coding, steps=25)
        if dense:
            run.problem.fit = dense_fit
        state = run.start()
        run.training.run(state)
        assert state.weights.dtype == np.float32
        objectives.append(state.history["objective"][-1])
    assert objectives[1] == pytest.approx(objectives[0], rel=0.03)


def test_atoms_have_unit_norm_after_every_step():
    run = learner(unit_rows(300, 8), CodingSettings())
    state = run.start(unit_rows(16, 8) * np.float32([0, 0.1, 10, 1] * 4)[:, None])
    for _ in range(12):
        run.training.step(state)
        np.testing.assert_allclose(np.linalg.norm(state.weights, axis=1), 1, atol=1e-6)


def test_l0_sparsity_falls_to_its_target():
    run = learner(unit_rows(300, 16), CodingSettings(sparsity=4), steps=100)
    state = run.start()
    for _ in range(15):
        run.training.step(state)
    assert [round(count) for count in state.recent["nonzeros"]] == [6] * 5 + [5] * 5 + [4] * 5


@pytest.mark.parametrize("coding", [CodingSettings(lam=0.1), CodingSettings(sparsity=3)])
def test_nearly_equal_atoms_spread_out(coding):
    run = learner(unit_rows(3000, 16), coding, n_atoms=256, steps=150)
    state = run.start(unit_rows(1, 16) + 1e-3 * unit_rows(256, 16))
    run.training.run(state)
    assert np.abs(np.triu(state.weights @ state.weights.T, 1)).max() < 0.99
    assert run.statistics(state.weights, 3000).usage.min() > 0


def test_dead_atoms_and_the_less_used_of_two_duplicates_are_replaced():
    atoms = np.float32([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.995, 0.1, 0], [0, -1, 0]])
    uses = np.float32([80, 100, 1, 90, 70])
    assert atoms_to_replace(atoms, uses, signed=True).tolist() == [0, 2, 4]
    assert atoms_to_replace(atoms, uses, signed=False).tolist() == [0, 2]


def test_replacements_are_the_worst_represented_signals_that_are_new():
    signals = np.float32([[0, 2, 0], [9, 0, 0], [0, 0, 3]])
    residuals = np.float32([[0, 1, 0], [5, 0, 0], [0, 0, 2]])
    fresh = replacements(signals, residuals, np.float32([[1, 0, 0]]), True, False)
    assert fresh.tolist() == [[0, 0, 1], [0, 1, 0]]


def test_a_complete_dct_is_scipys():
    atoms = normalized(dct_atoms(24, (4, 6), 1), False).reshape(24, 4, 6)
    spectra = dctn(atoms, axes=(1, 2), norm="ortho").reshape(24, 24)
    np.testing.assert_allclose(spectra.max(axis=0), 1, atol=1e-6)


@pytest.mark.parametrize(
    ("count", "size", "channels"),
    [(256, (8, 8), 1), (200, (5, 5), 3), (100, (2, 4, 4), 1), (50, (20,), 1), (30, (1, 9), 1)],
)
def test_an_overcomplete_dct_spans_the_space_with_distinct_atoms(count, size, channels):
    atoms = normalized(dct_atoms(count, size, channels), False)
    assert atoms.shape == (count, np.prod(size) * channels)
    assert np.linalg.matrix_rank(atoms) == atoms.shape[1]
    assert np.abs(np.triu(atoms @ atoms.T, 1)).max() < 0.9999


@pytest.mark.parametrize("options", [{"ridge": 0.3}, {"group_size": 4, "ridge": 0.1}])
def test_the_reported_objective_has_every_term_and_its_slope_is_the_gradient(options):
    def objective(atoms):
        codes = Penalty.solve(penalty_of(settings), np.float64(signals), atoms)
        lengths = np.linalg.norm(codes.reshape(30, -1, options.get("group_size", 1)), axis=2)
        squares = np.square(signals - codes @ atoms).sum() + options["ridge"] * np.vdot(
            codes, codes
        )
        return squares / 2 + 0.1 * lengths.sum()

    signals, atoms, nudge = unit_rows(30, 40), unit_rows(16, 40, 1), unit_rows(16, 40, 2)
    settings = CodingSettings(lam=0.1, coding_tol=1e-4, **options).resolved(16, 40, 1)
    problem = learner(signals, settings).problem
    problem.batches.held_out = signals
    assert 30 * problem.evaluate(atoms)["objective"] == pytest.approx(objective(atoms), rel=1e-4)
    ahead, behind = (objective(atoms + step * np.float64(nudge)) for step in (1e-2, -1e-2))
    gradient = sparse_fit(signals, atoms, settings, 1).gradient
    assert np.vdot(gradient, nudge) == pytest.approx((ahead - behind) / 2e-2, rel=2e-2)


def test_groups_find_planted_planes_if_some_are_spare(rng):
    planes = np.linalg.qr(rng.normal(size=(6, 20, 2)))[0].swapaxes(1, 2)
    signals = np.einsum("nk,nkm->nm", rng.normal(size=(3000, 2)), planes[np.arange(3000) % 6])
    run = learner(np.float32(signals), CodingSettings(group_size=2), n_atoms=20, steps=150)
    state = run.start()
    run.training.run(state)
    inside = np.square(np.einsum("pkm,gjm->pgjk", planes, state.weights.reshape(-1, 2, 20))).sum(3)
    assert inside.min(axis=2).max(axis=1).min() > 0.98


def test_a_group_is_replaced_as_a_whole_and_its_atoms_may_be_similar():
    atoms = np.float32([[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1], [0, 1, 0]])
    uses = np.float32([80, 80, 100, 100, 90, 90])
    assert atoms_to_replace(atoms, uses, signed=True, group_size=2).tolist() == [4, 5]
