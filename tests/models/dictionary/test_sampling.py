import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dictlearn_cli.arrays.colour import with_channels
from dictlearn_cli.models.dictionary.sampling import Draw, share_out


@given(st.lists(st.integers(1, 10**12), min_size=1), st.integers(1, 3000), st.integers(1, 9))
def test_a_sample_is_exact_distinct_and_in_proportion(counts, wanted, parts):
    draws = share_out(counts, wanted)
    taken = min(wanted, sum(counts))
    assert sum(draw.quota for draw in draws) == taken
    for draw, count in zip(draws, counts, strict=True):
        assert abs(draw.quota - taken * count / sum(counts)) <= 1
        shares = draw.split(min(parts, count))
        numbers = [number for one in shares for number in one.numbers(0).tolist()]
        assert numbers == sorted(set(numbers))
        assert len(numbers) == draw.quota
        assert all(0 <= number < count for number in numbers)


def test_every_patch_has_the_same_chance():
    drawn = np.concatenate([Draw(0, 0, 40, 10).numbers(seed) for seed in range(400)])
    assert np.abs(np.bincount(drawn) - 100).max() < 35


def test_colour_becomes_the_grey_that_pillow_gives():
    pixels = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)
    grey = with_channels(np.float32(pixels).reshape(6, 30), 3, 1)
    np.testing.assert_allclose(grey, Image.fromarray(pixels).convert("L"), atol=0.51)
