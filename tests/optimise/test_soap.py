import numpy as np

from dictlearn_cli.optimise.soap import SOAP


def test_it_solves_a_badly_conditioned_problem_whose_axes_are_turned():
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(8, 8)))[0]
    curvature = turn @ np.diag(np.logspace(0, 4, 8)) @ turn.T
    best, weights = rng.normal(size=(2, 5, 8)), np.zeros((2, 5, 8))
    soap = SOAP((slice(None),), (1,))
    state = soap.start(weights)
    for step in range(600):
        change, state = soap.update(
            (weights - best) @ curvature, state, 0.1 * (1 - step / 600), 0.9
        )
        weights += change
    np.testing.assert_allclose(weights, best, atol=0.02)


def test_a_steady_gradient_of_any_size_gives_steps_of_the_rate():
    for size in 1e-3, 1e3:
        soap, gradient = SOAP((slice(None),), (1,)), np.full((1, 1), size)
        state = soap.start(gradient)
        for _ in range(60):
            change, state = soap.update(gradient, state, 0.01, 0.9)
        np.testing.assert_allclose(change, -0.01, rtol=1e-5)
