"""The constraint that keeps the atoms of an update in their places."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from dictlearn_cli.models.dictionary.atom_replacement import normalized
from dictlearn_cli.models.dictionary.update import within_cones


def degrees_between(left, right):
    return np.degrees(np.arccos((left * right).sum(axis=1).clip(-1, 1)))


@given(st.integers(0, 99), st.integers(1, 40), st.floats(0.05, 3), st.booleans())
def test_atoms_turn_back_by_the_shortest_way_but_for_the_farthest(seed, count, spread, positive):
    random = np.random.default_rng(seed)
    reference = normalized(random.normal(size=(count, 6)), positive)
    atoms = normalized(reference + random.normal(0, spread, reference.shape), positive)
    before, held = degrees_between(atoms, reference), within_cones(atoms.copy(), reference)
    free, others = np.split(np.argsort(-before), [count * 15 // 100])
    assert_array_equal(held[free], atoms[free])
    assert_allclose(degrees_between(held, reference)[others], before[others].clip(0, 25), atol=1e-4)
    assert_allclose(degrees_between(held, atoms)[others], (before[others] - 25).clip(0), atol=1e-4)
    assert not positive or held.min() >= 0
