"""The settings that `train`, `tune` and `encode` take from the file that they start from.

This runs before it is known that there is work to do, so a file is opened only if one is named.
"""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dictlearn_cli.batch.provenance import Provenance
from dictlearn_cli.cli.call import Call
from dictlearn_cli.io.provenance import stored_record
from dictlearn_cli.settings.coding import CodingSettings, DeviceSettings
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.fields import names_dct
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import (
    WHOLE,
    SamplingSettings,
    ShapeSettings,
    VectorSettings,
    is_one_pixel,
    size_text,
)
from dictlearn_cli.settings.training import UPDATE_STEPS, StoppingSettings
from dictlearn_cli.settings.tuning import MBSGD_RATE_NEW, MBSGD_RATE_TRAINED

if TYPE_CHECKING:
    from dictlearn_cli.arrays.dictionary import Dictionary

FIXED_IN_UPDATES = (
    *("atoms", "patch-size", "vectors", "remove-mean", "normalize", "positive-atoms", "penalty"),
    *("lambda", "sparsity", "max-error", "positive-codes", "ridge", "group-size"),
)


def resumed_settings(call: Call, stored: dict[str, Any]) -> dict[str, Any]:
    """The settings of the earlier run. Giving either steps or epochs replaces both."""
    if "steps" in call.typed or "epochs" in call.typed:
        return stored | {"steps": None, "epochs": None}
    return dict(stored)


def refuse_unused(call: Call) -> None:
    """Refuse settings that mean nothing for vectors, or for whole images."""
    shape = call.settings(ShapeSettings)
    if call.settings(VectorSettings).vectors:
        cause, unused = "vectors", ["stride", "axes", "mask"]
        unused += ["patch-size"] * shape.whole + ["gray", "color"] * (shape.size is None)
    else:
        cause, unused = f"patch-size {WHOLE}", ["stride"] * shape.whole
    for name in unused:
        if call.typed.get(name, False) is not False:
            given = f"{name} {WHOLE}" if name == "patch-size" else name
            raise SettingsError(f"{given} has no effect with {cause}; leave one of them out")


def inherit_training(
    call: Call, path: Path | None, resuming: bool
) -> tuple[Call, "Dictionary | None"]:
    """Take defaults from a file: how its patches were cut and coded, or to resume, all."""
    if path is None:
        return call.inheriting({}), None
    from dictlearn_cli.io.dictionary_file import load_dictionary

    earlier = load_dictionary(path, call.settings(SamplingSettings).size)
    stored = resumed_settings(call, earlier.settings) if resuming else {}
    stored |= call.settings(CodingSettings).following(earlier.coding).as_config()
    stored["atoms"] = len(earlier.atoms)
    kept = ("patch_size", "vectors", "remove_mean", "normalize", "positive_atoms")
    stored |= {key: earlier.settings[key] for key in kept if key in earlier.settings}
    return call.inheriting(_unless_overruled(call, stored)), earlier


def inherit_update(call: Call, earlier: "Dictionary") -> Call:
    """Take all defaults from the dictionary that is updated, but for the length of the run."""
    stopping = StoppingSettings().as_config()
    stored = {key: value for key, value in earlier.settings.items() if key not in stopping}
    stored |= {"atoms": len(earlier.atoms)} | asdict(earlier.preprocessing)
    _refuse_another_problem(call, earlier, stored)
    stored |= {} if "epochs" in call.typed else {"steps": UPDATE_STEPS}
    return call.inheriting(stored)


def _refuse_another_problem(call: Call, earlier: "Dictionary", stored: dict[str, Any]) -> None:
    """What an update remembers holds only for the same signals and the same objective."""
    own, typed = earlier.coding, dict(call.typed)
    if (
        penalty := call.settings(CodingSettings).following(own).chosen_penalty
    ) != own.chosen_penalty:
        typed = {"penalty": penalty}  # It may be implied by another setting.
    typed.pop("sparsity" if own.rules.weighted else "lambda", None)  # It has no effect.
    held = {name: stored.get(name.replace("-", "_")) for name in FIXED_IN_UPDATES}
    held["patch-size"] = WHOLE if earlier.whole else earlier.patch_size
    held |= {
        name: earlier.channels == n for name, n in (("gray", 1), ("color", 3)) if typed.get(name)
    }
    for name, value in held.items():
        if name in typed and _as_typed(typed[name] or None) != _as_typed(value or None):
            raise SettingsError(
                f"{name} is {_as_typed(typed[name])}, but {call.output} was trained with {name} "
                f"{_as_typed(value)}, and an update cannot change that; leave it out, or train "
                f"another dictionary with --init {call.output}"
            )


def _as_typed(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:g}"  # As `info` shows it: a default λ of 0.15 is stored as 0.149999997.
    if isinstance(value, bool) or value is None:
        return "on" if value else "off"
    return size_text(value) if isinstance(value, tuple) else str(value)


def training_provenance(call: Call, resumed: Path | None) -> Provenance:
    """What `train` records. In a resumed run, a setting that was not typed again is as before."""
    provenance = call.run.provenance
    before = (stored_record(resumed) or {}).get("settings") if resumed else None
    if not isinstance(before, dict):
        return provenance
    untyped = (key for key in provenance.settings if key.replace("_", "-") not in call.typed)
    kept = {key: before[key] for key in untyped if key in before}
    return replace(provenance, settings=provenance.settings | kept)


def inherit_tuning(call: Call, resumed: Path | None) -> Call:
    """Take defaults from the run that is resumed, or else those of the optimiser."""
    if resumed is not None:
        from dictlearn_cli.io.denoiser_file import load_denoiser

        stored = resumed_settings(call, load_denoiser(resumed).settings)
        if stored.get("optimizer") == "adam":  # SOAP, in the files of earlier releases
            stored["optimizer"] = "soap"
        return call.inheriting(stored)
    if call.typed.get("optimizer") != "mbsgd":
        return call.inheriting({})
    rate = MBSGD_RATE_NEW if call.typed.get("init") == "dct" else MBSGD_RATE_TRAINED
    floor = call.typed.get("min-learning-rate") or 0
    return call.inheriting({"learning_rate": max(rate, floor)})


def inherit_coding(call: Call) -> tuple[Call, "Dictionary"]:
    """Open `-d`, and take the coding settings that were left out from it."""
    from dictlearn_cli.io.dictionary_file import load_dictionary
    from dictlearn_cli.io.priors import in_shape

    path, size = call.file("dictionary"), call.settings(ShapeSettings).size
    dictionary = in_shape(load_dictionary(path, _size_of_cosines(call, path) or size), size, path)
    coding = call.settings(CodingSettings).following(dictionary.coding)
    coding.check_fits(len(dictionary.atoms), call.settings(DeviceSettings).device)
    stored = coding.as_config() | {"vectors": dictionary.settings.get("vectors", False)}
    stored |= {"patch_size": WHOLE} if dictionary.whole else {}
    if is_one_pixel(dictionary.patch_size):  # An array seldom says which axis is the spectrum.
        stored["axes"] = dictionary.settings.get("axes")
    call = call.inheriting(_unless_overruled(call, stored))
    refuse_unused(call)
    if call.settings(VectorSettings).vectors and not (size or dictionary.settings):
        # Imported atoms are read as square patches where possible. With --vectors they are not.
        from dictlearn_cli.arrays.preprocessing import Preprocessing

        plain = Preprocessing(remove_mean=False, normalize=False)
        length = dictionary.atoms.shape[1:]
        dictionary = replace(dictionary, patch_size=length, channels=1, preprocessing=plain)
    return call, dictionary


def _size_of_cosines(call: Call, dictionary: str) -> tuple[int, ...] | None:
    """For vectors, spectra and whole pictures, `-d dct` takes their size from the first input."""
    vectors, shape = call.settings(VectorSettings), call.settings(ShapeSettings)
    spectra = is_one_pixel(shape.size or ())
    follows_input = spectra or shape.whole or (vectors.vectors and shape.size is None)
    if not (names_dct(dictionary) and follows_input) or call.printing_config:
        return None
    from dictlearn_cli.tasks.patches import Extraction, open_patches

    extraction = Extraction(None, 1, shape.size, call.settings(ReadSettings), vectors)
    if not (inputs := call.inputs.find(vectors.suffixes)):
        return None
    first = open_patches(inputs[0].path, extraction)
    return (first.channels,) if spectra else first.size


def _unless_overruled(call: Call, stored: dict[str, Any]) -> dict[str, Any]:
    """Vectors and whole images exclude each other, and the one that is typed wins."""
    if call.typed.get("vectors") and stored.get("patch_size") == WHOLE:
        return stored | {"patch_size": None}
    if call.typed.get("patch-size") == WHOLE:
        return stored | {"vectors": False, "variable": None}
    return stored
