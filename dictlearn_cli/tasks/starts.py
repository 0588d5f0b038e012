"""The files that `train`, `tune` and `encode` start from, and the settings that those bring.

This runs before it is known that there is work to do, so a file is opened only if one is named.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from dictlearn_cli.batch.planning import refuse_overwriting
from dictlearn_cli.batch.request import Request
from dictlearn_cli.batch.selection import inputs_of_one_output
from dictlearn_cli.settings.coding import CodingSettings, DeviceSettings
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.patches import ImportSettings, SamplingSettings, size_text
from dictlearn_cli.settings.training import CheckpointSettings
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


def training_inputs(request: Request, init: Path | None) -> list[Path]:
    """The files to train on, or none to stop. Neither output nor checkpoint may replace one."""
    paths = [found.path for found in inputs_of_one_output(request)]
    writes = request.output, checkpoint_path(request.settings(CheckpointSettings), request.output)
    refuse_overwriting(filter(None, writes), [*paths, *request.reads, *filter(None, [init])])
    return paths


def inherit_training(request: Request, path: Path | None, resuming: bool) -> "Dictionary | None":
    """Take defaults from a file: how its patches were cut and coded, or to resume, all."""
    if path is None:
        request.inherit({})
        return None
    from dictlearn_cli.io.dictionary_file import load_dictionary

    earlier = load_dictionary(path, request.settings(SamplingSettings).patch_size)
    stored = resumed_settings(request, earlier.settings) if resuming else {}
    stored |= request.settings(CodingSettings).following(earlier.coding).as_config()
    stored["atoms"] = len(earlier.atoms)
    kept = ("patch_size", "remove_mean", "normalize", "positive_atoms")
    stored |= {key: earlier.settings[key] for key in kept if key in earlier.settings}
    request.inherit(stored)
    return earlier


def inherit_tuning(request: Request, resumed: Path | None) -> None:
    """Take defaults from the run that is resumed, if any."""
    if resumed is None:
        return request.inherit({})
    from dictlearn_cli.io.denoiser_file import load_denoiser

    return request.inherit(resumed_settings(request, load_denoiser(resumed).settings))


def inherit_coding(request: Request) -> "Dictionary":
    """Open `-d`, and take the coding settings that were left out from it."""
    from dictlearn_cli.io.dictionary_file import load_dictionary

    path, size = request.file("dictionary"), request.settings(ImportSettings).patch_size
    dictionary = load_dictionary(path, size)
    if size not in (None, dictionary.patch_size):
        raise SettingsError(
            f"patch-size is {size_text(size or ())}, but {path} has {dictionary.describe()}; "
            "leave patch-size out"
        )
    coding = request.settings(CodingSettings).following(dictionary.coding)
    coding.check_fits(len(dictionary.atoms), request.settings(DeviceSettings).device)
    request.inherit(coding.as_config())
    return dictionary
