import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dictlearn_cli.arrays.chunks import MAX_SAMPLES, Stitcher
from dictlearn_cli.arrays.windows import LENGTH, separate_stacks, windows


def cross_fade(chunks, results):
    stitcher = Stitcher(chunks)
    planes = [at for pair in zip(chunks, results, strict=True) for at in stitcher.add(*pair)]
    return sorted((plane.number, plane.values) for plane in planes)


@given(st.integers(1, 40), st.integers(1, 60), st.booleans(), st.sampled_from([1, 2**22, 2**27]))
def test_windows_are_chains_of_neighbours_that_cover_the_stack(times, depth, closer, samples):
    [stack] = separate_stacks({"T": times, "Z": depth})
    every, totals = windows(stack, samples, closer), np.zeros(stack.size)
    for planes, _, _, weights in every:
        steps = np.abs(np.diff(np.unravel_index(planes, stack.shape))).sum(axis=0)
        assert (steps == 1).all()
        assert len(planes) <= max(min(LENGTH, MAX_SAMPLES // samples), 1)
        totals[planes] += weights
    assert totals == pytest.approx(1)
    values = np.c_[np.arange(stack.size) / 7, np.full((stack.size, 2), [np.nan, np.inf])][:, None]
    numbers, planes = zip(*cross_fade(every, (values[one.planes] for one in every)), strict=True)
    assert numbers == tuple(range(stack.size))
    assert np.array_equal(planes, values, equal_nan=True)


def test_one_window_fades_evenly_into_the_next():
    every = windows(np.arange(44)[None], 1)
    faded = [
        plane.item() for _, plane in cross_fade(every, [np.zeros((24, 1, 1)), np.ones((24, 1, 1))])
    ]
    assert faded == pytest.approx([0] * 20 + [0.2, 0.4, 0.6, 0.8] + [1] * 20)


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ({}, [[[0]]]),
        ({"R": 2}, [[[0]], [[1]]]),
        ({"I": 3, "Z": 1}, [[[0, 1, 2]]]),
        ({"Q": 2, "T": 2}, [[[0, 1]], [[2, 3]]]),
        ({"T": 2, "R": 2}, [[[0, 2]], [[1, 3]]]),
        ({"Z": 2, "T": 2}, [[[0, 1], [2, 3]]]),
    ],
)
def test_series_and_positions_are_separate_stacks(sizes, expected):
    assert separate_stacks(sizes).tolist() == expected
