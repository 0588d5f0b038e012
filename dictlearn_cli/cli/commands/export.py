"""`dictlearn export`."""

from pathlib import Path

from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command
from dictlearn_cli.io.streams import is_standard_stream
from dictlearn_cli.settings.encoding import ExportSettings
from dictlearn_cli.settings.errors import SettingsError


@command(
    "FILE",
    example="dictlearn export dictionary.h5 -o atoms.npy\n"
    "dictlearn export codes.h5 --pool max -o features.npy",
    files={
        "output": File(
            "A .npy or .mat file, for codes also .npz; or - for .npy on standard output.",
            required=True,
        ),
        "table": File("The CSV table of the codes' rows. If left out, the output with .csv added."),
    },
    groups=[ExportSettings],
)
def export(call: Call) -> None:
    """Write a dictionary's atoms, or codes, for other programs.

    Atoms are rows in .npy, as scikit-learn has them, and the columns of D in .mat, as SPAMS and
    KSVD-Box have them. Codes are rows: sparse in .npz and .mat, and dense in .npy. A table beside
    them says where each row came from.
    """
    source, table = call.arguments["file"], call.file("table")
    if table and (
        is_standard_stream(table) or Path(table).resolve() == Path(call.output).resolve()
    ):
        raise SettingsError(f"table is {table}, but needs a file of its own; name one")
    call.run.claim_output(source)
    from dictlearn_cli.tasks.export import export_file

    export_file(call.run, source, table, call.settings(ExportSettings).pool)
