from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from dictlearn_cli.io.denoiser_file import load_denoiser, save_denoiser
from dictlearn_cli.settings.errors import InputError

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_version_1_works_at_full_size_alone():
    model = load_denoiser(FIXTURES / "denoiser-v1.h5")
    assert model.scales == (0,) * model.iterations


def test_version_2_keeps_its_scales(tmp_path):
    model = load_denoiser(FIXTURES / "denoiser-v2.h5")
    assert (model.scales, model.hidden_planes) == ((0, 2, 1), 0)
    save_denoiser(tmp_path / "again.h5", model)
    again = load_denoiser(tmp_path / "again.h5")
    assert again.scales == model.scales
    np.testing.assert_array_equal(again.weights, model.weights)


def test_version_3_keeps_its_hidden_planes(tmp_path):
    save_denoiser(tmp_path / "again.h5", load_denoiser(FIXTURES / "denoiser-v3.h5"))
    model = load_denoiser(tmp_path / "again.h5")
    assert (model.channels, model.hidden_planes) == (1, 2)
    assert model.as_dictionary().channels == 1


@pytest.mark.parametrize("hidden_planes", [-1, 1, 3])
def test_hidden_planes_that_leave_no_image_are_refused(tmp_path, hidden_planes):
    model = load_denoiser(FIXTURES / "denoiser-v3.h5")
    model = replace(model, channels=model.planes - hidden_planes, hidden_planes=hidden_planes)
    save_denoiser(tmp_path / "bad.h5", model)
    with pytest.raises(InputError, match=r"hidden_planes|no denoiser has"):
        load_denoiser(tmp_path / "bad.h5")


@pytest.mark.parametrize("scales", [(0, 9, 0), (0, 1)])
def test_impossible_scales_are_refused(tmp_path, scales):
    model = replace(load_denoiser(FIXTURES / "denoiser-v2.h5"), scales=scales)
    save_denoiser(tmp_path / "bad.h5", model)
    with pytest.raises(InputError, match="scales"):
        load_denoiser(tmp_path / "bad.h5")
