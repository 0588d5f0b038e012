"""FISTA and IHT as whole-matrix formulas, for NumPy and CuPy alike.

These are what a GPU runs, and what the kernels are tested against. Signals X, atoms D and codes A
are rows, so the gradient of ½‖X − AD‖² is −(X − AD)Dᵀ.
"""

from dictlearn_cli.devices import Array, namespace_of
from dictlearn_cli.settings.coding import CodingSettings


def dense_codes(signals: Array, atoms: Array, settings: CodingSettings) -> Array:
    """Float32 codes (n_signals, n_atoms) on the device of the arrays, for resolved settings."""
    xp = namespace_of(signals)
    codes = ahead = xp.zeros((len(signals), len(atoms)), xp.float32)
    step = 1 / float(xp.linalg.eigvalsh(atoms.T @ atoms)[-1])
    for i in range(100):
        moved = ahead + step * ((signals - ahead @ atoms) @ atoms.T)
        if settings.lam is None:
            k = settings.sparsity or 10
            new = moved * (abs(moved) >= xp.sort(abs(moved), axis=1)[:, -k, None])
        else:
            new = moved - moved.clip(-step * settings.lam, step * settings.lam)
        codes, ahead = new, new + i / (i + 3) * (new - codes)
    return codes
