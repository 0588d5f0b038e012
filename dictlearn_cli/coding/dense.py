"""FISTA (Beck and Teboulle 2009) and IHT (Blumensath and Davies 2009) on whole matrices.

    FISTA:  A′ = shrink(Y + s (X − YD)Dᵀ, sλ),   Y′ = A′ + β (A′ − A)
    IHT:    A′ = Hₖ(A + (X − AD)Dᵀ),   then least squares on the k entries that Hₖ keeps

Signals X, atoms D and codes A are rows, and X and D are scaled to unit norm first. A GPU runs this
code through CuPy, and the compiled kernels are tested against it.
"""

import itertools
from collections.abc import Callable, Iterable

from dictlearn_cli.compute.devices import Array, batch_length, elementwise, namespace_of
from dictlearn_cli.settings.coding import CodingSettings

# A shorter vector counts as zero, since float32 ends at 3.4e38 and must hold the inverse.
SMALLEST_NORM = 1e-36
# The next four are round multiples of float32's epsilon, 1.2e-7, for vectors of unit norm.
CORRELATION_TOL = 2e-6  # A smaller correlation is rounding error.
RIDGE = 1e-6  # Added to the diagonal of a Gram block, which rounding could leave singular.
DEPENDENCE_TOL = 2e-5  # An atom with less energy outside a span is linearly dependent on it.
MIN_COEFFICIENT = 5 * CORRELATION_TOL  # IHT drops smaller entries.
# IHT stops when the error falls by less than this share. A round figure: time against accuracy.
MIN_IMPROVEMENT = 0.01
# A convergence test makes the GPU wait, so FISTA runs one only this often. A round figure.
ITERATIONS_PER_TEST = 16


def in_unit_rows(
    solve: Callable[[Array, Array, tuple[Array, Array]], Array],
    signals: Array,
    atoms: Array,
    settings: CodingSettings,
) -> Array:
    """Scale signals and atoms to unit norm, `solve` in batches, and scale the codes back."""
    xp = namespace_of(signals)
    signals, signal_scales = _unit_rows(signals)
    atoms, atom_scales = _unit_rows(atoms, settings.ridge or 0)
    codes = xp.zeros((len(signals), len(atoms)), xp.float32)
    length = rows_per_batch(atoms, settings)
    for start in range(0, len(signals), length):
        rows = slice(start, start + length)
        found = solve(signals[rows], atoms, (signal_scales[rows, None], atom_scales))
        codes[rows] = found * atom_scales / xp.maximum(signal_scales[rows, None], 1e-300)
    return codes


def rows_per_batch(atoms: Array, settings: CodingSettings) -> int:
    """How many signals the device has the memory to code at once."""
    level = 0 if settings.sparsity is None else max_graded_sparsity(settings.sparsity)
    blocks = 8 * level**2 + level * len(atoms)
    return batch_length(namespace_of(atoms), 4 * (16 * len(atoms) + 4 * atoms.shape[1] + blocks))


def fista(
    signals: Array,
    atoms: Array,
    penalties: Array,
    ridges: Array,
    positive: bool,
    tolerance: float,
    max_iterations: int,
) -> Array:
    """Minimise ½‖x − aD‖² + Σ λⱼ|aⱼ| + ½ Σ ρⱼaⱼ² (Beck and Teboulle 2009)."""
    xp = namespace_of(signals)
    smaller_gram = atoms.T @ atoms if len(atoms) > atoms.shape[1] else atoms @ atoms.T
    step = xp.float32(1 / max(float(xp.linalg.eigvalsh(smaller_gram)[-1] + ridges.max()), 1))
    negative = xp.float32(not positive)
    result, rows = xp.zeros_like(penalties), xp.arange(len(signals))
    codes = extrapolated = xp.zeros_like(penalties)
    t = xp.ones((len(signals), 1), xp.float32)

    def negative_gradient(codes: Array) -> Array:
        return (signals - codes @ atoms) @ atoms.T - ridges * codes

    for iteration in range(1, max_iterations + 1):
        correlations = negative_gradient(extrapolated)
        codes, move, uphill = _proximal_step(
            extrapolated, codes, correlations, penalties, step, negative
        )
        # The momentum restarts where it points uphill (O'Donoghue and Candès 2015).
        t = xp.where(uphill.sum(axis=1, keepdims=True) > 0, xp.float32(1), t)
        next_t = (1 + xp.sqrt(1 + 4 * t * t)) / 2
        extrapolated, t = _extrapolate(codes, move, (t - 1) / next_t), next_t
        if iteration % ITERATIONS_PER_TEST == 0 or iteration == max_iterations:
            result[rows] = codes
            violations = _violations(negative_gradient(codes), codes, penalties, positive)
            left = xp.flatnonzero(
                (violations > tolerance * penalties + CORRELATION_TOL).any(axis=1)
            )
            if len(left) == 0:
                break
            state = rows, signals, penalties, codes, extrapolated, t
            rows, signals, penalties, codes, extrapolated, t = (array[left] for array in state)
    return result


@elementwise
def _proximal_step(
    extrapolated: Array,
    codes: Array,
    correlations: Array,
    penalties: Array,
    step: float,
    negative: float,
) -> tuple[Array, Array, Array]:
    moved, threshold = extrapolated + step * correlations, step * penalties
    above, below = moved - threshold, moved + threshold
    shrunk = above * (above > 0) + below * (below < 0) * negative
    move = shrunk - codes
    return shrunk, move, (extrapolated - shrunk) * move


@elementwise
def _extrapolate(codes: Array, move: Array, momentum: Array) -> Array:
    return codes + momentum * move


def _violations(correlations: Array, codes: Array, penalties: Array, positive: bool) -> Array:
    """How far each entry is from the optimality condition."""
    xp = namespace_of(codes)
    unused = (correlations if positive else abs(correlations)) - penalties
    return xp.where(codes == 0, unused, abs(correlations - penalties * xp.sign(codes)))


def max_graded_sparsity(sparsity: int) -> int:
    """The most non-zeros that graded IHT reaches before it goes back down to `sparsity`."""
    return sparsity + max(2, sparsity // 4)


def iht(signals: Array, atoms: Array, sparsity: int, positive: bool, max_iterations: int) -> Array:
    """Minimise ‖x − aD‖² by a′ = Hₖ(a + (x − aD)Dᵀ) and least squares.

    Signed codes start from OMP's. Non-negative ones start from zero, with k graded.
    """
    xp = namespace_of(signals)
    gram, correlations = atoms.astype(xp.float64) @ atoms.T, signals @ atoms.T
    codes, best = xp.zeros_like(correlations), xp.zeros_like(correlations)
    rows = xp.arange(len(signals))[:, None]
    least_error, improving = xp.full(len(signals), xp.inf), xp.ones(len(signals), bool)
    top = max_graded_sparsity(sparsity)
    sweep = [*range(sparsity + 1, top), *range(top, sparsity - 1, -1)]
    levels: Iterable[int] = itertools.chain(range(1, sparsity + 1), itertools.cycle(sweep))
    if not positive:
        levels = itertools.repeat(sparsity)
    for number, level in enumerate(itertools.islice(levels, max(max_iterations + 1, sparsity))):
        moved = codes + (signals - codes @ atoms) @ atoms.T
        sizes = moved if positive else abs(moved)
        if number == 0 and not positive:
            sizes = _omp_gains(correlations, gram.astype(xp.float32), sparsity)
        kept = xp.argsort(sizes, axis=1)[:, -level:]
        block, used = gram[kept[:, :, None], kept[:, None, :]], sizes[rows, kept] > MIN_COEFFICIENT
        codes = xp.zeros_like(codes)
        codes[rows, kept] = _least_squares(block, correlations[rows, kept], used, positive)
        if level == sparsity:
            error = ((signals - codes @ atoms) ** 2).sum(axis=1)
            best = xp.where((improving & (error < least_error))[:, None], codes, best)
            improving &= error < (1 - MIN_IMPROVEMENT) * least_error
            least_error = error
            if not improving.any():
                break
    return best


def _omp_gains(correlations: Array, gram: Array, sparsity: int) -> Array:
    """Run OMP. For each chosen atom, the root of the squared error that it removes; else 0."""
    xp = namespace_of(gram)
    rows, gains = xp.arange(len(correlations)), xp.zeros_like(correlations)
    outside = xp.ones_like(correlations)  # ‖d⊥‖²
    basis: list[Array] = []  # ⟨q, d⟩, for an orthonormal basis q of the chosen atoms
    for _ in range(sparsity):
        lengths = xp.sqrt(xp.where(outside > DEPENDENCE_TOL, outside, xp.inf))
        atom = (abs(correlations) / lengths).argmax(axis=1)
        products = gram[atom] - sum(earlier * earlier[rows, atom, None] for earlier in basis)
        basis.append(products / lengths[rows, atom, None])
        weight = correlations[rows, atom] / lengths[rows, atom]
        correlations = correlations - weight[:, None] * basis[-1]
        outside = outside - basis[-1] ** 2
        gains[rows, atom] += abs(weight)
    return gains


def _least_squares(blocks: Array, correlations: Array, used: Array, positive: bool) -> Array:
    """Solve each Gram block on its `used` entries. If `positive`, those that turn negative go."""
    xp = namespace_of(blocks)
    ridge = RIDGE * xp.eye(blocks.shape[1])
    while True:
        matrices = blocks * (used[:, :, None] & used[:, None, :]) + ridge
        right = (correlations * used)[:, :, None].astype(xp.float64)
        values = xp.linalg.solve(matrices, right)[:, :, 0]
        if not (positive and (values < 0).any()):
            return values.astype(xp.float32)
        used = used & (values > 0)


def _unit_rows(rows: Array, ridge: float = 0) -> tuple[Array, Array]:
    """The rows scaled to unit norm, and the float64 factors that did it. A zero row has 0."""
    xp = namespace_of(rows)
    norms = xp.sqrt((rows.astype(xp.float64) ** 2).sum(axis=1) + ridge)
    scales = (norms > SMALLEST_NORM) / xp.maximum(norms, SMALLEST_NORM)
    return (rows * scales[:, None]).astype(xp.float32), scales
