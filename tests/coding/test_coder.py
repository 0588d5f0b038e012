import os
import subprocess
import sys

import numpy as np
import pytest

from dictlearn_cli.coding import coder as coder_module
from dictlearn_cli.coding.coder import Coder
from dictlearn_cli.coding.codes import SparseCodes
from dictlearn_cli.settings.coding import CodingSettings

CASES = {
    "fista": CodingSettings(lam=0.05),
    "active-set": CodingSettings(solver="active-set", lam=0.05),
    "group": CodingSettings(lam=0.2, group_size=5, ridge=0.01, refit=True),
    "positive iht": CodingSettings(sparsity=5, positive_codes=True),
    "iht": CodingSettings(sparsity=5),
    "omp": CodingSettings(max_error=0.03),
    "positive omp": CodingSettings(max_error=0.03, positive_codes=True),
}
every_case = pytest.mark.parametrize("settings", CASES.values(), ids=CASES)


def dense(codes):
    return codes.to_csr().toarray()


@every_case
def test_a_code_depends_on_neither_threads_nor_neighbours(problem, settings):
    signals, atoms = problem(n_signals=9001)
    coder = Coder(atoms, settings)
    whole = dense(coder.code(signals))
    assert whole.tobytes() == dense(coder.code(signals, threads=3)).tobytes()
    assert whole[::-7].tobytes() == dense(coder.code(signals[::-7])).tobytes()


@pytest.mark.parametrize("name", [name for name in CASES if "iht" not in name])  # k is its width.
def test_codes_that_outgrow_their_rows_are_unchanged(problem, name, monkeypatch):
    settings = CASES[name]
    signals, atoms = problem()
    signals[::2] *= 0.2
    roomy = Coder(atoms, settings).code(signals)
    monkeypatch.setattr(coder_module, "INITIAL_WIDTH", 1)
    tight = Coder(atoms, settings).code(signals)
    assert tight.width != roomy.width
    np.testing.assert_array_equal(dense(tight), dense(roomy))
    unused = np.arange(tight.width) >= tight.counts[:, None]
    assert not tight.values[unused].any() and not tight.indices[unused].any()


@every_case
def test_zero_signals_and_zero_atoms_give_empty_codes(problem, settings):
    signals, atoms = problem()
    assert not Coder(atoms, settings).code(0 * signals).counts.any()
    assert not Coder(0 * atoms, settings).code(signals).counts.any()


def test_shapes_that_do_not_fit_never_reach_a_kernel(problem):
    signals, atoms = problem()
    with pytest.raises(ValueError, match="25 features"):
        Coder(atoms, CASES["omp"]).code(signals[:, 1:])
    with pytest.raises(ValueError, match="mask"):
        Coder(atoms, CASES["omp"]).code(signals, known=np.ones((1, 25), bool))


def test_sparse_codes_act_as_their_dense_matrix(problem):
    _, atoms = problem()
    random = np.random.default_rng(0)
    matrix = np.float32(random.normal(size=(30, 70)) * (random.random((30, 70)) < 0.05))
    codes = SparseCodes.from_dense(matrix)
    np.testing.assert_array_equal(dense(codes), matrix)
    np.testing.assert_allclose(codes.times(atoms), matrix @ atoms, atol=1e-6)


@pytest.mark.parametrize("name", ["fista", "iht"])
def test_the_gpu_path_agrees_with_the_kernels_when_numpy_runs_it(problem, name, monkeypatch):
    monkeypatch.setattr(coder_module, "namespace_for", lambda device: np)
    monkeypatch.setattr(coder_module, "rows_per_batch", lambda atoms, settings: 7)
    assert_devices_agree(*problem(), CASES[name])


@pytest.mark.parametrize("name", ["fista", "iht"])
def test_the_gpu_agrees_with_the_kernels(problem, name):
    if not pytest.importorskip("cupy").cuda.is_available():
        pytest.skip("there is no GPU")
    assert_devices_agree(*problem(), CASES[name])


def assert_devices_agree(signals, atoms, settings):
    cpu, gpu = (Coder(atoms, settings, on).code(signals).times(atoms) for on in ("cpu", "cuda"))
    assert np.mean(abs(cpu - gpu).max(axis=1) < 0.01) > 0.95


NARROW = """
import sys, numpy as np
from dictlearn_cli.compute import simd
from dictlearn_cli import sparse_encode
assert simd.LANES == 8
with np.load(sys.argv[1]) as saved:
    signals, atoms = saved.values()
for options in {"lam": 0.05}, {"max_error": 0.03}:
    print(np.square(signals - sparse_encode(signals, atoms, **options) @ atoms).sum())
"""


def test_kernels_agree_on_a_cpu_without_wide_vectors(problem, tmp_path):
    signals, atoms = problem()
    np.savez(tmp_path / "problem.npz", signals, atoms)
    command = [sys.executable, "-c", NARROW, tmp_path / "problem.npz"]
    printed = subprocess.check_output(command, env={**os.environ, "NUMBA_CPU_NAME": "generic"})
    found = (Coder(atoms, CASES[name]).code(signals).times(atoms) for name in ("fista", "omp"))
    expected = [np.square(signals - rebuilt).sum() for rebuilt in found]
    assert [float(word) for word in printed.split()] == pytest.approx(expected, rel=0.01)
