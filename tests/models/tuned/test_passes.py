from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dictlearn_cli.compute.products import FASTEST, FASTEST_FLOATS
from dictlearn_cli.models.tuned import gradient_kernel, kernel, lattice, passes
from dictlearn_cli.models.tuned.model import TunedDenoiser, descriptor_length
from dictlearn_cli.models.tuned.reference import by_the_formula

SCHEDULES = (0, 0, 0), (1, 0, 1), (0, 2, 1, 0)


def random_model(rng, channels, size=4, n_atoms=11, scales=(0, 1, 1, 2, 0, 0, 2)):
    hidden_planes = n_atoms % 3
    columns = 2 * (channels + hidden_planes) * size**2 + n_atoms + descriptor_length(channels) + 1
    weights = rng.normal(0, 0.15, (len(scales), n_atoms, columns))
    model = TunedDenoiser(weights, size, channels, scales=scales, hidden_planes=hidden_planes)
    analysis = model.as_patches(model.matrices(weights).analysis)
    analysis -= analysis.mean(axis=(-2, -1), keepdims=True)
    return model


@pytest.mark.parametrize("channels", [1, 3])
def test_the_forward_pass_is_the_formula(rng, channels):
    model, image = random_model(rng, channels), rng.normal(0, 8, (24, 32, channels))
    descriptor = rng.normal(size=descriptor_length(channels))
    expected = by_the_formula(model, image, descriptor)
    found = passes.forward(model, image, descriptor[:, None])
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("dtype", dict.fromkeys([np.float32, FASTEST]))
@given(st.integers(9, 20), st.integers(9, 20), st.sampled_from([1, 3]), st.integers(1, 13))
def test_the_kernel_is_the_forward_pass_at_any_thread_count(
    dtype, rows, columns, channels, n_atoms
):
    rng = np.random.default_rng(rows * columns)
    model = random_model(rng, channels, rng.choice([2, 4, 16]), n_atoms, SCHEDULES[rows % 3])
    image = rng.normal(0, 8, (model.cell * rows, model.cell * columns, channels)).astype(np.float32)
    descriptor = rng.normal(size=descriptor_length(channels))
    # Images this small would otherwise have at most two runs, which never go in parallel.
    with patch.object(kernel, "_SHORTEST_RUN", kernel.CHUNK):
        alone, shared = (kernel.fast_forward(model, image, descriptor, n, dtype) for n in (1, 3))
    expected = passes.forward(model, image.astype(float), descriptor[:, None])
    np.testing.assert_allclose(alone, expected, atol=2e-3 if dtype == np.float32 else 0.05)
    np.testing.assert_array_equal(alone, shared)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("part", ["analysis", "synthesis", "evidence", "memory"])
def test_the_backward_pass_matches_finite_differences(rng, channels, part):
    model, image = random_model(rng, channels), rng.normal(0, 8, (24, 32, channels))
    descriptors = rng.normal(size=(descriptor_length(channels), 192))
    output_grad, direction = rng.normal(size=image.shape), np.zeros_like(model.weights)
    changed = getattr(model.matrices(direction), part)
    changed[...] = rng.normal(size=changed.shape)

    def loss(step):
        moved = replace(model, weights=model.weights + step * direction)
        return np.sum(output_grad * passes.forward(moved, image, descriptors))

    traces = []
    passes.forward(model, image, descriptors, traces)
    gradient = passes.backward(model, traces, output_grad)
    assert np.sum(gradient * direction) == pytest.approx((loss(1e-7) - loss(-1e-7)) / 2e-7, 1e-5)


@given(st.integers(9, 14), st.integers(9, 14), st.sampled_from([1, 3]), st.integers(4, 13))
def test_the_gradient_kernel_is_both_passes(rows, columns, channels, n_atoms):
    rng = np.random.default_rng(rows * columns)
    model = random_model(rng, channels, int(rng.choice([2, 4, 6])), n_atoms, SCHEDULES[rows % 3])
    shape = model.cell * rows, model.cell * columns, channels
    image, output_grad = rng.normal(0, 8, shape), rng.normal(size=shape)
    descriptors = rng.normal(size=(descriptor_length(channels), image[::2, ::2, 0].size))

    def both(method, dtype, *products):
        own, traces = replace(model, weights=model.weights.astype(dtype)), []
        result = method.forward(
            own, image.astype(dtype), descriptors.astype(dtype), traces, *products
        )
        return result, method.backward(own, traces, output_grad.astype(dtype), *products)

    (result, gradient), expected = (
        both(gradient_kernel, np.float32, np.float32),
        both(passes, float),
    )
    np.testing.assert_allclose(result, expected[0], atol=2e-3)
    np.testing.assert_allclose(gradient, expected[1], atol=1e-4 * np.abs(gradient).max())
    _, quick = both(gradient_kernel, np.float32, FASTEST_FLOATS)
    assert np.linalg.norm(quick - gradient) < 0.1 * np.linalg.norm(gradient)


@given(st.integers(5, 9), st.integers(5, 9), st.sampled_from([1, 3]), st.integers(0, 1))
def test_folding_is_the_adjoint_of_unfolding(rows, columns, channels, iteration):
    rng = np.random.default_rng(rows * columns)
    image = rng.normal(size=(2 * rows, 2 * columns, channels))
    grid, phases = (
        lattice.lattice_of(2 * columns, channels, 6, iteration),
        lattice.split_phases(image),
    )
    cut = grid.unfold(grid.extend(phases))
    patches = rng.normal(size=cut.shape)
    folded = lattice.merge_phases(grid.wrap(grid.fold(patches)), 2 * columns)
    assert np.sum(cut * patches) == pytest.approx(np.sum(image * folded))
    assert (grid.wrap(grid.fold(np.ones_like(cut))) == 9).all()
