"""The files that `train`, `tune` and `encode` start from, and the settings that those bring.

This runs before it is known that there is work to do, so a file is opened only if one is named.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dictlearn_cli.batch.masks import match_masks
from dictlearn_cli.batch.planning import refuse_overwriting
from dictlearn_cli.batch.request import Request
from dictlearn_cli.batch.selection import inputs_of_one_output
from dictlearn_cli.settings.coding import CodingSettings, DeviceSettings
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.patches import (
    WHOLE,
    SamplingSettings,
    ShapeSettings,
    VectorSettings,
    size_text,
)
from dictlearn_cli.settings.training import CheckpointSettings
from dictlearn_cli.settings.tuning import MBSGD_RATE_NEW, MBSGD_RATE_TRAINED
from dictlearn_cli.tasks.checkpoints import checkpoint_path

if TYPE_CHECKING:
    from dictlearn_cli.arrays.dictionary import Dictionary


def init_file(init: str, starts: tuple[str, ...]) -> Path | None:
    """The file that `--init` names, unless it is one of the built-in `starts`."""
    if init in starts:
        return None
    if init != "-" and not Path(init).exists():
        raise SettingsError(
            f"init is {init!r}, but must be {', '.join(starts)} or an existing file"
        )
    return Path(init)


def resumed_settings(request: Request, stored: dict[str, Any]) -> dict[str, Any]:
    """Those of the earlier run. A length that is typed replaces its steps and its epochs alike."""
    if "steps" in request.typed or "epochs" in request.typed:
        return stored | {"steps": None, "epochs": None}
    return dict(stored)


def refuse_unused(request: Request) -> None:
    """Refuse settings that mean nothing for vectors, or for whole pictures."""
    shape = request.settings(ShapeSettings)
    if request.settings(VectorSettings).vectors:
        cause, unused = "vectors", ["stride", "axes", "nodata", "mask"]
        unused += ["patch-size"] * shape.whole + ["gray", "color"] * (shape.size is None)
    else:
        cause, unused = f"patch-size {WHOLE}", ["stride"] * shape.whole
    for name in unused:
        if request.typed.get(name, False) is not False:
            given = f"{name} {WHOLE}" if name == "patch-size" else name
            raise SettingsError(f"{given} has no effect with {cause}; leave one of them out")


def in_shape(dictionary: "Dictionary", size: tuple[int, ...] | None, path: str) -> "Dictionary":
    """The atoms as patches of `size`, where that was given."""
    shaped = dictionary.shaped(size) if size else dictionary
    if size not in (None, shaped.patch_size):
        raise SettingsError(
            f"patch-size is {size_text(size or ())}, but {path} has {dictionary.describe()}; "
            "leave patch-size out"
        )
    return shaped


def masked_inputs(request: Request, init: Path | None = None) -> dict[Path, Path | None]:
    """The files to cut patches from, each with its mask; or none, to stop.

    Neither the output nor a checkpoint may replace one.
    """
    refuse_unused(request)
    given = request.file("mask")
    inputs = inputs_of_one_output(request, request.settings(VectorSettings).suffixes, given)
    matched = match_masks(inputs, given) if inputs else {}
    masks = {found.path: mask for found, mask in matched.items()}
    writes = request.output, checkpoint_path(request.settings(CheckpointSettings), request.output)
    refuse_overwriting(filter(None, writes), [*masks, *masks.values(), *request.reads, init])
    return masks


def training_inputs(request: Request, init: Path | None) -> list[Path]:
    """The same, for a command that takes no masks."""
    return list(masked_inputs(request, init))


def inherit_training(request: Request, path: Path | None, resuming: bool) -> "Dictionary | None":
    """Take defaults from a file: how its patches were cut and coded, or to resume, all."""
    if path is None:
        request.inherit({})
        return None
    from dictlearn_cli.io.dictionary_file import load_dictionary

    earlier = load_dictionary(path, request.settings(SamplingSettings).size)
    stored = resumed_settings(request, earlier.settings) if resuming else {}
    stored |= request.settings(CodingSettings).following(earlier.coding).as_config()
    stored["atoms"] = len(earlier.atoms)
    kept = ("patch_size", "vectors", "remove_mean", "normalize", "positive_atoms")
    stored |= {key: earlier.settings[key] for key in kept if key in earlier.settings}
    request.inherit(_unless_overruled(request, stored))
    return earlier


def inherit_tuning(request: Request, resumed: Path | None) -> None:
    """Take defaults from the run that is resumed, or else those of the optimiser."""
    if resumed is not None:
        from dictlearn_cli.io.denoiser_file import load_denoiser

        return request.inherit(resumed_settings(request, load_denoiser(resumed).settings))
    if request.typed.get("optimizer") != "mbsgd":
        return request.inherit({})
    rate = MBSGD_RATE_NEW if request.typed.get("init") == "dct" else MBSGD_RATE_TRAINED
    floor = request.typed.get("min-learning-rate") or 0
    return request.inherit({"learning_rate": max(rate, floor)})


def inherit_coding(request: Request) -> "Dictionary":
    """Open `-d`, and take the coding settings that were left out from it."""
    from dictlearn_cli.io.dictionary_file import load_dictionary

    path, size = request.file("dictionary"), request.settings(ShapeSettings).size
    dictionary = in_shape(load_dictionary(path, size), size, path)
    coding = request.settings(CodingSettings).following(dictionary.coding)
    coding.check_fits(len(dictionary.atoms), request.settings(DeviceSettings).device)
    stored = coding.as_config() | {"vectors": dictionary.settings.get("vectors", False)}
    stored |= {"patch_size": WHOLE} if dictionary.whole else {}
    request.inherit(_unless_overruled(request, stored))
    refuse_unused(request)
    if request.settings(VectorSettings).vectors and not (size or dictionary.settings):
        # Imported atoms are taken for patches if they can be, but these code plain vectors.
        from dictlearn_cli.arrays.preprocessing import Preprocessing

        plain = Preprocessing(remove_mean=False, normalize=False)
        length = dictionary.atoms.shape[1:]
        return replace(dictionary, patch_size=length, channels=1, preprocessing=plain)
    return dictionary


def _unless_overruled(request: Request, stored: dict[str, Any]) -> dict[str, Any]:
    """Vectors and whole pictures exclude each other, and the one that is typed wins."""
    if request.typed.get("vectors") and stored.get("patch_size") == WHOLE:
        return stored | {"patch_size": None}
    if request.typed.get("patch-size") == WHOLE:
        return stored | {"vectors": False, "variable": None}
    return stored
