import pytest

from dictlearn_cli.settings.coding import CodingSettings
from dictlearn_cli.settings.errors import SettingsError


def essence(settings):
    resolved = settings.resolved(n_atoms=256, n_features=64, rms=1 / 8)
    return resolved.penalty, resolved.solver, resolved.lam, resolved.sparsity, resolved.max_error


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, ("l1", "fista", 0.15, None, None)),
        ({"penalty": "L0"}, ("l0", "iht", None, 10, None)),
        ({"sparsity": "3"}, ("l0", "iht", None, 3, None)),
        ({"solver": "omp"}, ("l0", "omp", None, 10, None)),
        ({"solver": "Active_Set", "lam": "1e-2"}, ("l1", "active-set", 0.01, None, None)),
        ({"max_error": 2}, ("l0", "omp", None, None, 2)),
    ],
)
def test_what_is_left_out_is_implied(given, expected):
    assert essence(CodingSettings(**given)) == expected


@pytest.mark.parametrize(
    ("stored", "given", "expected"),
    [
        ({"lam": 0.05}, {}, ("l1", "fista", 0.05, None, None)),
        ({"lam": 0.05}, {"solver": "active-set"}, ("l1", "active-set", 0.05, None, None)),
        ({"lam": 0.05}, {"solver": "omp"}, ("l0", "omp", None, 10, None)),
        ({"sparsity": 4}, {"solver": "omp"}, ("l0", "omp", None, 4, None)),
        ({"sparsity": 4}, {"lam": 0.3}, ("l1", "fista", 0.3, None, None)),
        ({"sparsity": 4}, {"max_error": 2}, ("l0", "omp", None, None, 2)),
        ({"max_error": 2}, {}, ("l0", "omp", None, None, 2)),
        ({"max_error": 2}, {"sparsity": 4}, ("l0", "omp", None, 4, None)),
        ({"max_error": 2}, {"solver": "iht"}, ("l0", "iht", None, 10, None)),
    ],
)
def test_a_dictionary_fills_in_what_still_applies(stored, given, expected):
    stored = CodingSettings(**stored).resolved(256, 64, 1.0)
    assert essence(CodingSettings(**given).following(stored)) == expected


@pytest.mark.parametrize(
    "given",
    [
        {"penalty": "l1", "solver": "omp"},
        {"penalty": "l1", "max_error": 1},
        {"solver": "iht", "max_error": 1},
        {"solver": "active-set", "group_size": 2},
        {"penalty": "l1", "group_size": 2},
        {"sparsity": 3, "ridge": 0.1},
    ],
)
def test_contradictions_name_both_settings(given):
    with pytest.raises(SettingsError) as refusal:
        CodingSettings(**given)
    assert all(name.replace("_", "-") in str(refusal.value) for name in given)


def test_a_setting_of_the_other_penalty_is_pointed_out():
    with pytest.warns(UserWarning, match="sparsity has no effect"):
        assert essence(CodingSettings(penalty="l1", sparsity=3))[3] is None


def test_the_default_sparsity_always_fits():
    assert CodingSettings(penalty="l0").resolved(4, 64, 1.0).sparsity == 4
    assert CodingSettings(penalty="l0").resolved(256, 2, 1.0).sparsity == 1


def test_only_the_dense_solvers_run_on_a_gpu():
    with pytest.raises(SettingsError, match="omp does not run on device cuda"):
        CodingSettings(solver="omp").check_fits(256, "cuda")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, ("group", 0.05, 0.2, 4)),
        ({"lam": 0.3, "solver": "fista"}, ("group", 0.3, 0.2, 4)),
        ({"ridge": 0, "group_size": 2}, ("group", 0.05, 0, 2)),
        ({"penalty": "l1"}, ("l1", 1.2, 0, None)),
        ({"sparsity": 3}, ("l0", None, None, None)),
    ],
)
def test_a_dictionary_passes_on_its_groups_and_its_ridge(given, expected):
    stored = CodingSettings(lam=0.05, ridge=0.2, group_size=4, refit=True).resolved(256, 64, 1.0)
    found = CodingSettings(**given).following(stored).resolved(256, 64, 1.0)
    assert (found.penalty, found.lam, found.ridge, found.group_size) == expected and found.refit


@pytest.mark.parametrize(
    ("given", "message"),
    [({"penalty": "group"}, "no group-size"), ({"group_size": 3}, "not divide the 256 atoms")],
)
def test_groups_must_divide_the_atoms(given, message):
    with pytest.raises(SettingsError, match=message):
        CodingSettings(**given).check_fits(256)
