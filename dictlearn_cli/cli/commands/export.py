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
    source = call.arguments["dictionary"]
    refuse_overwriting([call.output], [source, *call.reads])

    from dictlearn_cli.io.dictionary_file import load_dictionary
    from dictlearn_cli.io.foreign_atoms import export_atoms, size_to_import

    dictionary = load_dictionary(source)
    export_atoms(call.output, dictionary)
    if size := size_to_import(call.output, dictionary):
        call.report.note(f"rows keep no shape; read these back with --patch-size {size}")
    call.report.result(
        call.output,
        input=source,
        output=call.output,
        status="written",
        n_atoms=len(dictionary.atoms),
        patch_shape=dictionary.patch_shape,
    )
