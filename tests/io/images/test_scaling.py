import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from dictlearn_cli.io.images.scaling import Scaling


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    stored=st.sampled_from(["uint8", "int8", "uint16", "int16", "int32"]),
    slope=st.sampled_from([1, -1, 0.37, 250]),
    intercept=st.sampled_from([0, -128, -1024, 0.5, 32768]),
    bits=st.sampled_from([None, 7]),
)
def test_the_extreme_samples_have_their_values_and_come_back(stored, slope, intercept, bits):
    scaling = Scaling(stored, slope, intercept, bits)
    samples = np.array([scaling.limits], stored)
    values = scaling.to_values(samples)
    assert_allclose(values, slope * samples.astype(float) + intercept, rtol=1e-6)
    assert_array_equal(scaling.to_stored(values), samples, strict=True)
