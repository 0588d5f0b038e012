"""The dictionaries of `score`. Their objectives compare only if all solve the same problem."""

import math
from collections.abc import Sequence
from dataclasses import replace

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.io.cosines import cosine_dictionary
from dictlearn_cli.io.dictionary_file import load_dictionary
from dictlearn_cli.io.priors import in_shape
from dictlearn_cli.settings.coding import CodingSettings
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.fields import names_dct
from dictlearn_cli.settings.scoring import MAX_DICTIONARIES
from dictlearn_cli.settings.warning import warn


def load_compared(
    given: Sequence[str | Dictionary], size: tuple[int, ...] | None, typed: CodingSettings
) -> tuple[list[Dictionary], CodingSettings]:
    """Dictionaries of equal patches and preprocessing, and the resolved settings for them all.

    What is left open comes from the first that was trained: `dct` takes its patches, and imported
    atoms its preprocessing.
    """
    if not 1 <= len(given) <= MAX_DICTIONARIES:
        raise SettingsError(f"there are {len(given)} dictionaries; give 1 to {MAX_DICTIONARIES}")
    names = [one if isinstance(one, str) else f"dictionary {at}" for at, one in enumerate(given)]
    loaded = {
        at: in_shape(load_dictionary(one, size) if isinstance(one, str) else one, size, names[at])
        for at, one in enumerate(given)
        if not (isinstance(one, str) and names_dct(one))
    }
    lead = min(loaded, key=lambda at: not loaded[at].settings, default=0)
    leader = loaded.get(lead) or cosine_dictionary(size)
    if len(leader.patch_size) == 1:
        raise SettingsError(
            f"{names[lead]} has {leader.describe()}, but score is for images; give --patch-size "
            "if those are patches, or use encode --vectors, which reports their error"
        )
    coding = _shared_coding(typed, leader)
    # An error target is in the image's own units.
    normalize = leader.preprocessing.normalize and coding.max_error is None
    preprocessing, dictionaries = replace(leader.preprocessing, normalize=normalize), []
    for at, name in enumerate(names):
        one = loaded.get(at) or cosine_dictionary(leader.patch_size, leader.channels)
        _check_comparable(one, name, leader, names[lead])
        coding.check_fits(len(one.atoms))
        if one.settings and not _alike(typed.following(one.coding), typed.following(leader.coding)):
            warn(f"it is scored with the coding settings of {names[lead]}, and not its own", name)
        dictionaries.append(replace(one, preprocessing=preprocessing, settings=leader.settings))
    return dictionaries, coding


def _shared_coding(typed: CodingSettings, leader: Dictionary) -> CodingSettings:
    # Refitted codes do not minimise the objective, so that is not inherited.
    coding = replace(typed, refit=bool(typed.refit)).following(leader.coding)
    if coding.follows_data and not leader.preprocessing.normalize:
        raise SettingsError("the patches are not normalised, so lambda has no default; give one")
    n_atoms, length = leader.atoms.shape
    return coding.resolved(n_atoms, length, 1 / math.sqrt(length))


def _alike(one: CodingSettings, other: CodingSettings) -> bool:
    """Whether they minimise the same. A default λ is measured, and so varies by rounding."""
    names = "chosen_penalty", "positive_codes", "sparsity", "max_error", "ridge", "group_size"
    same = all(getattr(one, name) == getattr(other, name) for name in names)
    return same and math.isclose(one.lam or 0, other.lam or 0, rel_tol=1e-4)


def _check_comparable(one: Dictionary, name: str, leader: Dictionary, leader_name: str) -> None:
    if (one.patch_size, one.channels) != (leader.patch_size, leader.channels):
        raise SettingsError(
            f"{leader_name} has {leader.describe()} and {name} has {one.describe()}, whose scores "
            "do not compare; train them with the same patch-size, and gray or color"
        )
    if one.settings and one.preprocessing != leader.preprocessing:
        raise SettingsError(
            f"{leader_name} and {name} differ in remove-mean or normalize, so their scores do not "
            "compare; train them alike"
        )
