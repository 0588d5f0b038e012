"""`dictlearn encode`."""

from collections.abc import Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from dictlearn_cli.batch.selection import inputs_of_one_output
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command
from dictlearn_cli.settings.coding import CodingSettings, DeviceSettings
from dictlearn_cli.settings.encoding import EncodeSettings
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import ImportSettings, size_text
from dictlearn_cli.settings.run import BatchSettings, ClusterSettings

if TYPE_CHECKING:
    from dictlearn_cli.models.dictionary.model import Dictionary
    from dictlearn_cli.tasks.encoder import Encoder, Task


class _NothingCoded(Exception):
    """Every input failed, so an older output must stay."""


@command(
    "INPUT...",
    example="dictlearn encode photos/ -d dictionary.h5 -o codes.h5",
    files={
        "dictionary": File("A dictionary file, or atoms as .npy or .mat.", required=True),
        "output": File("The codes file, or - for standard output.", default="codes.h5"),
    },
    groups=[
        EncodeSettings,
        CodingSettings,
        ImportSettings,
        ReadSettings,
        DeviceSettings,
        BatchSettings,
        ClusterSettings,
    ],
    inherits=True,
)
def encode(call: Call) -> None:
    """Code images or patch files with a dictionary.

    All inputs go into one file, with the atoms and all else that `reconstruct` needs. Settings
    that are left out are those that the dictionary was trained with.
    """
    coding, cutting = call.settings(CodingSettings), call.settings(EncodeSettings)
    if call.file("dictionary") is None:
        call.inherit({})  # Only --print-config gets here, and this ends it.
    dictionary = _load_dictionary(call.file("dictionary"), call.settings(ImportSettings).patch_size)
    coding, device = coding.following(dictionary.coding), call.settings(DeviceSettings).device
    coding.check_fits(len(dictionary.atoms), device)
    call.inherit(coding.as_config())
    inputs = inputs_of_one_output(call)

    from dictlearn_cli.tasks.encode import plan_tasks, resolve_coding
    from dictlearn_cli.tasks.encoder import Encoder

    shared = cutting.strides(dictionary.patch_size), call.settings(ReadSettings), device
    with closing(Encoder(dictionary, *shared)) as surveyor:
        tasks = plan_tasks(inputs, surveyor, call.report.failure)
        if not tasks:
            return
        dictionary = resolve_coding(coding, surveyor, tasks)
    with closing(Encoder(dictionary, *shared)) as encoder, suppress(_NothingCoded):
        _write(call, tasks, encoder)


def _load_dictionary(path: str, size: tuple[int, ...] | None) -> "Dictionary":
    from dictlearn_cli.io.dictionary_file import load_dictionary

    dictionary = load_dictionary(path, size)
    if size not in (None, dictionary.patch_size):
        raise SettingsError(
            f"patch-size is {size_text(size or ())}, but {path} has {dictionary.describe()}; "
            "leave patch-size out"
        )
    return dictionary


def _write(call: Call, tasks: Sequence["Task"], encoder: "Encoder") -> None:
    from dictlearn_cli.batch.runner import open_runner
    from dictlearn_cli.io.codes_file import create_codes
    from dictlearn_cli.tasks.encode import encode_tasks

    paths = [task.source.path for task in tasks if task.patches.start == 0]
    n_rows = nonzeros = 0
    with (
        open_runner(call.threads, call.settings(ClusterSettings).scheduler, reads=paths) as runner,
        call.report.progress(sum(len(task.patches) for task in tasks), "patch") as bar,
        create_codes(call.output, encoder.dictionary) as writer,
    ):
        for outcome in encode_tasks(tasks, encoder, runner, writer, bar.update):
            if outcome.error is not None:
                call.report.failure(outcome.item, outcome.error)
                continue
            stored = outcome.value
            n_rows, nonzeros = n_rows + stored.n_rows, nonzeros + stored.nonzeros
            call.report.detail(
                f"{outcome.item}: {stored.reading}; {stored.n_rows} codes with "
                f"{stored.nonzeros / stored.n_rows:.1f} non-zeros each"
            )
        if not writer.count:
            raise _NothingCoded
    call.report.result(
        call.output,
        output=call.output,
        status="written",
        n_images=writer.count,
        n_codes=n_rows,
        nonzeros=nonzeros / n_rows,
        settings=encoder.dictionary.settings,
    )
