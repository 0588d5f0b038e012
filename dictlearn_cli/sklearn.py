"""scikit-learn's two dictionary learners and its `SparseCoder`, on the solvers of this package.

The parameters keep their names, defaults and meanings; `docs/guides/research.md` lists what
differs. All add `ridge`, `group_size` and `refit`, as `sparse_encode` has them.
"""

import math
import warnings
from collections.abc import Callable
from itertools import cycle, islice
from statistics import fmean
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

try:
    from sklearn import decomposition
except ModuleNotFoundError as missing:
    missing.add_note('Run pip install ".[sklearn]" in the dictlearn source folder.')
    raise
from joblib import effective_n_jobs  # type: ignore[import-untyped]
from sklearn.utils import check_array, check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from dictlearn_cli.api.arrays import checked_matrix
from dictlearn_cli.api.coding import sparse_encode
from dictlearn_cli.api.loading import atoms_named
from dictlearn_cli.arrays.preprocessing import row_norms
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.io.cosines import ATOMS_PER_VALUE
from dictlearn_cli.models.dictionary.initialisation import padded_with
from dictlearn_cli.models.dictionary.online import Convergence, OnlineLearner
from dictlearn_cli.settings.coding import CodingSettings
from dictlearn_cli.settings.errors import InputError, SettingsError
from dictlearn_cli.settings.fields import names_dct

__all__ = ["DictionaryLearning", "MiniBatchDictionaryLearning", "SparseCoder"]

_FLOATS = [np.float64, np.float32]
_LASSOS = ("lasso_lars", "lasso_cd")
# The parameters that we add, and those of them that act in `fit`.
_FIT_PARAMETERS = ("ridge", "group_size")
_ADDED_PARAMETERS = (*_FIT_PARAMETERS, "refit")


class SparseCoder(decomposition.SparseCoder):
    """Codes samples with a fixed `dictionary`, (n_components, n_features).

    It may also be a file's name or "dct", as in `sparse_encode`.
    Without one the atoms are the unit vectors, so the features themselves are thresholded.
    """

    _parameter_constraints: ClassVar[dict] = decomposition.SparseCoder._parameter_constraints | {
        "dictionary": ["array-like", str, None]
    }

    def __init__(
        self,
        dictionary: ArrayLike | str | None = None,
        *,
        transform_algorithm: str = "omp",
        transform_n_nonzero_coefs: int | None = None,
        transform_alpha: float | None = None,
        split_sign: bool = False,
        n_jobs: int | None = None,
        positive_code: bool = False,
        transform_max_iter: int = 1000,
        ridge: float = 0,
        group_size: int | None = None,
        refit: bool = False,
    ) -> None:
        _store_parameters(**locals())

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Check the parameters and the width of `X`. There is nothing to learn."""
        self._validate_params()
        self.n_components_ = len(self._atoms_for(validate_data(self, X)))
        return self

    def transform(self, X: ArrayLike, y: object = None) -> np.ndarray:
        """Dense codes, (n_samples, n_components), or twice as wide with `split_sign`."""
        samples = validate_data(self, X, dtype=_FLOATS, reset=False)
        return _codes(self, samples, self._atoms_for(samples), 1, ())

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """The samples that the codes `X` stand for."""
        n_atoms = check_array(X).shape[1] // (1 + self.split_sign)
        atoms = self._atoms(n_atoms // ATOMS_PER_VALUE if names_dct(self.dictionary) else n_atoms)
        return decomposition.SparseCoder(atoms, split_sign=self.split_sign).inverse_transform(X)

    def _atoms(self, n_features: int) -> np.ndarray:
        if self.dictionary is None:
            return np.eye(n_features, dtype=np.float32)
        if isinstance(self.dictionary, str):
            return atoms_named(self.dictionary, n_features)
        return check_array(self.dictionary, dtype=_FLOATS, input_name="dictionary")

    def _atoms_for(self, samples: np.ndarray) -> np.ndarray:
        atoms = self._atoms(samples.shape[1])
        if atoms.shape[1] != samples.shape[1]:
            raise InputError(
                "Dictionary and X have different numbers of features: "
                f"their shapes are {atoms.shape} and {samples.shape}"
            )
        return atoms


class MiniBatchDictionaryLearning(decomposition.MiniBatchDictionaryLearning):
    """Learns `components_` of unit norm from mini-batches, by `fit` or by `partial_fit`."""

    components_: np.ndarray
    error_: list[float]  # the objective in each pass of `fit`, as a sum over the samples
    n_steps_: int
    _learner: OnlineLearner

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float = 1,
        max_iter: int = 1000,
        fit_algorithm: str = "lars",
        n_jobs: int | None = None,
        batch_size: int = 256,
        shuffle: bool = True,
        dict_init: np.ndarray | None = None,
        transform_algorithm: str = "omp",
        transform_n_nonzero_coefs: int | None = None,
        transform_alpha: float | None = None,
        verbose: bool | int = False,
        split_sign: bool = False,
        random_state: int | np.random.RandomState | None = None,
        positive_code: bool = False,
        positive_dict: bool = False,
        transform_max_iter: int = 1000,
        callback: Callable[[dict[str, Any]], object] | None = None,
        tol: float = 1e-3,
        max_no_improvement: int | None = 10,
        ridge: float = 0,
        group_size: int | None = None,
        refit: bool = False,
    ) -> None:
        _store_parameters(**locals())

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn afresh, for `max_iter` passes over `X` or until a stopping rule is met."""
        self._validate_params()
        samples = validate_data(self, X, dtype=_FLOATS)
        signals, random = checked_matrix(samples, "X"), check_random_state(self.random_state)
        self._start(samples, signals, random)
        order = random.permutation(len(signals)) if self.shuffle else np.arange(len(signals))
        batches = [order[rows] for rows in gen_batches(len(signals), self.batch_size)]
        convergence = Convergence(len(signals), self.tol, self.max_no_improvement)
        n_steps = self.max_iter * len(batches)
        costs: list[float] = []
        with single_threaded_blas():
            for step, rows in enumerate(islice(cycle(batches), n_steps)):
                before = self._learner.atoms
                cost = self._step(signals[rows])
                costs.append(cost)
                if self.verbose:
                    print(f"step {step + 1} of at most {n_steps}: objective {cost:.6g}")
                if convergence.is_reached(len(rows), cost, self._learner.atoms - before):
                    break
                if self.callback is not None:
                    state = {"dictionary": self.components_, "i": step, "batch_cost": cost}
                    self.callback(state | {"self": self, "X": samples, "n_steps": n_steps})
        self._learner.drop_signals()
        epochs = [
            costs[first : first + len(batches)] for first in range(0, len(costs), len(batches))
        ]
        self.error_ = [fmean(epoch) * len(signals) for epoch in epochs]
        self.n_iter_ = len(epochs)
        return self

    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Take one step, with all of `X` as its batch."""
        self._validate_params()
        first = not hasattr(self, "components_")
        samples = validate_data(self, X, dtype=_FLOATS, reset=first)
        signals = checked_matrix(samples, "X")
        if first:
            self._start(samples, signals, check_random_state(self.random_state))
        elif not np.array_equal(self.components_, self._learner.atoms):  # They were set by hand.
            atoms = padded_with(
                checked_matrix(self.components_, "components_"), self._learner.atoms
            )
            self._learner = OnlineLearner(atoms, self.positive_dict)
        with single_threaded_blas():
            self._step(signals)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Dense codes, (n_samples, n_components), or twice as wide with `split_sign`."""
        check_is_fitted(self)
        samples = validate_data(self, X, dtype=_FLOATS, reset=False)
        return _codes(self, samples, self.components_, self.alpha, _FIT_PARAMETERS)

    def _start(
        self, samples: np.ndarray, signals: np.ndarray, random: np.random.RandomState
    ) -> None:
        count, n_features = self.n_components or signals.shape[1], signals.shape[1]
        self._coding(count, n_features)  # Wrong settings are refused before any work.
        if self.alpha >= row_norms(signals).max() * math.sqrt(self.group_size or 1) > 0:
            warnings.warn(
                f"alpha is {self.alpha:g}, but no sample has a larger norm, so every code is zero "
                "and nothing is learned; lower alpha",
                stacklevel=3,
            )
        atoms = random.standard_normal((count, n_features)).astype(samples.dtype)
        atoms = padded_with(samples[random.permutation(len(samples))[:count]], atoms)
        if self.dict_init is not None:
            given = check_array(self.dict_init, input_name="dict_init")[:count]
            if given.shape[1] != n_features:
                raise InputError(f"dict_init has {given.shape[1]} features, but X has {n_features}")
            atoms = padded_with(given, atoms)
        self._learner = OnlineLearner(checked_matrix(atoms, "dict_init"), self.positive_dict)
        unlearned = self._learner.atoms if self.dict_init is None else atoms
        self.components_, self.n_steps_ = unlearned.astype(samples.dtype), 0

    def _step(self, signals: np.ndarray) -> float:
        coding = self._coding(*self.components_.shape)
        cost = self._learner.step(signals, coding, effective_n_jobs(self.n_jobs))
        self.components_ = self._learner.atoms.astype(self.components_.dtype)
        self.n_steps_ += 1
        return cost

    def _coding(self, n_atoms: int, n_features: int) -> CodingSettings:
        added = {name: getattr(self, name) for name in _FIT_PARAMETERS}
        settings = CodingSettings(lam=self.alpha, positive_codes=self.positive_code, **added)
        return settings.resolved(n_atoms, n_features, 0)


class DictionaryLearning(MiniBatchDictionaryLearning):
    """The same learner, which also takes the parameters of scikit-learn's full-batch class.

    `code_init` changes nothing: the codes of given atoms solve a convex problem from any start.
    """

    _parameter_constraints: ClassVar[dict] = MiniBatchDictionaryLearning._parameter_constraints | {
        "code_init": [np.ndarray, None]
    }
    code_init: np.ndarray | None = None  # for a model that an earlier release pickled

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float = 1,
        max_iter: int = 1000,
        fit_algorithm: str = "lars",
        n_jobs: int | None = None,
        batch_size: int = 256,
        shuffle: bool = True,
        code_init: np.ndarray | None = None,
        dict_init: np.ndarray | None = None,
        transform_algorithm: str = "omp",
        transform_n_nonzero_coefs: int | None = None,
        transform_alpha: float | None = None,
        verbose: bool | int = False,
        split_sign: bool = False,
        random_state: int | np.random.RandomState | None = None,
        positive_code: bool = False,
        positive_dict: bool = False,
        transform_max_iter: int = 1000,
        callback: Callable[[dict[str, Any]], object] | None = None,
        tol: float = 1e-8,
        max_no_improvement: int | None = 10,
        ridge: float = 0,
        group_size: int | None = None,
        refit: bool = False,
    ) -> None:
        _store_parameters(**locals())


def _store_parameters(self: object, **parameters: object) -> None:
    """scikit-learn requires that a constructor only stores its parameters."""
    for name, value in parameters.items():
        setattr(self, name, value)


def _codes(
    model: Any, samples: np.ndarray, atoms: np.ndarray, default_alpha: float, used: tuple[str, ...]
) -> np.ndarray:
    """`used` names the added parameters that `fit` has used, so `transform` may ignore them."""
    model._validate_params()  # `set_params` checks nothing, and `fit` may not have run.
    algorithm, sparsity = model.transform_algorithm, model.transform_n_nonzero_coefs
    alpha = default_alpha if model.transform_alpha is None else model.transform_alpha
    added = {name: getattr(model, name) for name in _ADDED_PARAMETERS if getattr(model, name)}
    if algorithm not in _LASSOS and (ignored := [name for name in added if name not in used]):
        raise SettingsError(
            f"{' and '.join(ignored)} would have no effect with transform_algorithm {algorithm!r}; "
            "choose 'lasso_lars'"
        )

    def by_scikit_learn(rows: np.ndarray) -> np.ndarray:
        limits = {"alpha": alpha, "n_nonzero_coefs": sparsity, "max_iter": model.transform_max_iter}
        return decomposition.sparse_encode(
            rows, atoms, algorithm=algorithm, positive=model.positive_code, **limits
        )

    def by_us(**settings: Any) -> np.ndarray:
        settings["positive_codes"] = model.positive_code
        threads = effective_n_jobs(model.n_jobs)
        return sparse_encode(samples, atoms, threads=threads, **settings).toarray()

    if algorithm == "omp":
        codes = by_us(solver="omp", sparsity=sparsity or min(atoms.shape[1] // 10 or 1, len(atoms)))
    elif algorithm in _LASSOS:
        codes = by_us(solver="fista" if model.group_size else "active-set", lam=alpha, **added)
        # LARS takes a step for each non-zero. Codes that `transform_max_iter` would cut short are
        # left to scikit-learn, so that they agree with its own.
        cut_short = np.count_nonzero(codes, axis=1) > model.transform_max_iter
        if cut_short.any() and not added:
            codes[cut_short] = by_scikit_learn(samples[cut_short])
    else:
        codes = by_scikit_learn(samples)
    codes = codes.astype(samples.dtype, copy=False)
    return np.hstack([codes.clip(0), (-codes).clip(0)]) if model.split_sign else codes
