import numpy as np
import pytest

from dictlearn_cli.noise.curves import PoissonGaussian
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.restore.flux import with_flux_of

# Photon counts around a typical 100.
COUNTS = Noise(np.array([100.0]), np.array([10.0]), (PoissonGaussian(0.1),), np.ones((1, 64)))


@pytest.mark.parametrize("slope", [0, 0.7])
@pytest.mark.parametrize("loser", ["dark", "bright"])
def test_flux_returns_to_its_own_side_of_an_edge(slope, loser):
    rows, columns = np.indices((61, 70, 1))[:2]
    is_dark = columns < 19 + slope * rows
    truth = np.where(is_dark, 2.0, 200.0)
    lost = np.where(is_dark == (loser == "dark"), 0.2 * truth, 0)
    result = with_flux_of(truth - lost, truth, np.zeros_like(is_dark), COUNTS)
    for side in is_dark, ~is_dark:
        assert result[side].sum() == pytest.approx(truth[side].sum(), rel=1e-4)
    np.testing.assert_allclose(result[lost == 0], truth[lost == 0], atol=1e-4)
