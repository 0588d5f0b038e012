"""`dictlearn export`."""

from dictlearn_cli.batch.planning import refuse_overwriting
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command


@command(
    "DICTIONARY",
    example="dictlearn export dictionary.h5 -o atoms.npy",
    files={"output": File("A .npy or .mat file, or - for .npy on standard output.", required=True)},
)
def export(call: Call) -> None:
    """Write the atoms for other programs.

    A .npy file has them as rows, as scikit-learn does. A .mat file has them as the columns of D,
    as SPAMS and KSVD-Box do.
    """
    refuse_overwriting([call.output], [call.arguments["dictionary"], *call.reads])
    from dictlearn_cli.tasks.viewing import export_file

    export_file(call, call.arguments["dictionary"])
