"""Proximal operators against brute force, and the solver that needs nothing else."""

import numpy as np
import pytest

from dictlearn_cli import sparse_encode
from dictlearn_cli.coding.penalties import Penalty, penalty_of
from dictlearn_cli.settings.coding import CodingSettings


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"lam": 0.7},
        {"sparsity": 1},
        {"lam": 0.7, "ridge": 2},
        {"lam": 0.7, "group_size": 2, "ridge": 1},
    ],
)
def test_no_point_of_a_grid_beats_the_proximal_operator(rng, options, positive):
    penalty = penalty_of(CodingSettings(**options, positive_codes=positive))
    grid = np.mgrid[0 if positive else -300 : 301, 0 if positive else -300 : 301].reshape(2, -1).T
    grid = grid[(grid != 0).sum(axis=1) <= options.get("sparsity", 2)] / 100

    def cost(codes, point):
        weight = 0.5 * options.get("lam", 0)
        squares = np.square(codes - point) + 0.5 * options.get("ridge", 0) * codes**2
        return squares.sum(axis=1) / 2 + weight * penalty.value(codes).sum(axis=1)

    for point in rng.uniform(-2, 2, (10, 1, 2)):
        best = cost(grid, point).min()
        assert cost(penalty.prox(point, 0.5), point)[0] == pytest.approx(best, abs=1e-4)


def test_a_proximal_operator_alone_solves_the_lasso(problem):
    signals, atoms = problem(n_signals=8)
    found = Penalty.solve(penalty_of(CodingSettings(lam=0.2, coding_tol=1e-4)), signals, atoms)
    exact = sparse_encode(signals, atoms, lam=0.2, solver="active-set").toarray()
    np.testing.assert_allclose(found @ atoms, exact @ atoms, atol=2e-3)
