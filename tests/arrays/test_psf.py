import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from dictlearn_cli.arrays.psf import at_spacing, drawn_psf, fitted_to, prepared_psf


def prepared(psf):
    return prepared_psf(np.asarray(psf)[..., None])[..., 0]


GAUSSIAN = prepared(drawn_psf("gaussian", [1.2]))


@pytest.mark.parametrize("sigmas", [[1.6], [2, 0.7, 1]])
def test_a_gaussian_is_scipy_s(sigmas):
    psf = drawn_psf("gaussian", sigmas)
    point = np.pad(np.ones((1,) * psf.ndim), [(side // 2,) * 2 for side in psf.shape])
    expected = ndimage.gaussian_filter(point, np.squeeze(sigmas), mode="constant")
    np.testing.assert_allclose(psf / psf.sum(), expected, atol=1e-7)


@pytest.mark.parametrize("radius", [1, 2.5, 7])
def test_a_disk_has_its_area(radius):
    assert drawn_psf("disk", [radius]).sum() == pytest.approx(np.pi * radius**2, rel=0.02)


def test_motion_runs_anticlockwise_from_level():
    np.testing.assert_allclose(drawn_psf("motion", [9]), np.full((1, 9), 1 / 9))
    np.testing.assert_allclose(drawn_psf("motion", [9, 90]), np.full((9, 1), 1 / 9))
    rising = drawn_psf("motion", [9, 45])
    assert np.trace(rising[::-1]) > 3 * np.trace(rising)


@given(st.lists(st.integers(0, 9), min_size=4, max_size=4), st.sampled_from([1e-300, 1, 1e300]))
def test_place_and_scale_do_not_matter(widths, scale):
    moved = prepared(np.pad(GAUSSIAN.astype(float), np.reshape(widths, (2, 2))) * scale)
    np.testing.assert_allclose(moved, GAUSSIAN, atol=1e-4)


def test_the_layout_of_an_fft():
    np.testing.assert_allclose(prepared(np.fft.ifftshift(np.pad(GAUSSIAN, 6))), GAUSSIAN, atol=1e-4)


def test_a_trail_keeps_the_middle_of_its_array():
    trail = np.array([[5, 3, 1, 1, 1, 1, 1]]) / 13
    np.testing.assert_allclose(prepared(trail), trail, rtol=1e-6)


def test_a_bead_loses_the_camera_s_offset(rng):
    found = prepared(
        np.pad(5e4 * GAUSSIAN, (8, 13)) + rng.normal(100, 2, np.add(GAUSSIAN.shape, 21))
    )
    assert found[len(found) // 2, found.shape[1] // 2] == pytest.approx(GAUSSIAN.max(), rel=0.01)


def test_so_does_a_bead_whose_haze_fills_the_volume(rng):
    z, y, x = np.ogrid[-7:8, -12:13, -12:13]
    psf = np.exp(-(y * y + x * x) / (4 + 3 * z * z)) / (4 + 3 * z * z)
    found = prepared(rng.normal(100 + 12000 * psf, 2))
    assert found.max() == pytest.approx(psf.max() / psf.sum(), rel=0.05)


def test_a_box_and_a_cut_gaussian_have_no_offset():
    for psf in np.ones((11, 11)), drawn_psf("gaussian", [4])[11:-11, 11:-11]:
        np.testing.assert_allclose(prepared(psf), psf / psf.sum(), rtol=1e-5)


@pytest.mark.parametrize("zoom", [1 / 3, 0.7, 2])
def test_resampling_scales_the_width(zoom):
    psf = prepared_psf(drawn_psf("gaussian", [3, 3, 1])[..., None])
    found = at_spacing(psf, {"Z": zoom, "Y": zoom, "X": 5}, {"Z": 1, "Y": 1})[..., 0]
    # A plane samples one depth, but a pixel adds the variance of its width, 1/12.
    for axis, variance in enumerate([9 * zoom**2, (9 - 1 / 12) * zoom**2 + 1 / 12, 1]):
        flux = np.moveaxis(found, axis, 0).sum(axis=(1, 2))
        places = np.arange(len(flux)) - len(flux) // 2
        assert flux @ places == pytest.approx(0, abs=1e-3)
        assert flux @ places**2 == pytest.approx(variance, rel=0.01)


def test_only_the_core_has_to_fit():
    assert fitted_to(GAUSSIAN[..., None], (4, 30, 1)).shape == (7, len(GAUSSIAN), 1)
