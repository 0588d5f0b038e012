"""The work of `export`: atoms or codes, in the files of other programs."""

from contextlib import ExitStack
from pathlib import Path

from dictlearn_cli.batch.planning import refuse_overwriting
from dictlearn_cli.batch.run import Run
from dictlearn_cli.io.atomic import atomic_output
from dictlearn_cli.io.dictionary_file import load_dictionary
from dictlearn_cli.io.fingerprints import file_states, sha256
from dictlearn_cli.io.foreign_atoms import export_atoms, size_to_import
from dictlearn_cli.io.formats import format_of_contents
from dictlearn_cli.io.hdf5 import hdf5_kind
from dictlearn_cli.io.ownership import claim, ends_of
from dictlearn_cli.io.stored_provenance import add_blank_seal
from dictlearn_cli.io.streams import input_name, is_standard_stream
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.fields import names_dct
from dictlearn_cli.settings.patches import MATRIX_SUFFIXES


def export_file(run: Run, source: str, table: str | None, pool: str | None) -> None:
    """`table` is where the origins of the rows go, if the file holds codes."""
    if (
        not names_dct(source)
        and format_of_contents(source) == "hdf5"
        and hdf5_kind(source) == "codes"
    ):
        return _export_codes(run, source, table, pool)
    if pool or table:
        raise SettingsError(
            f"pool and table are for a codes file, and {input_name(source)} is none; leave them out"
        )
    dictionary = load_dictionary(source)
    export_atoms(run.output, dictionary)
    if size := size_to_import(run.output, dictionary):
        run.report.note(f"rows keep no shape; read these back with --patch-size {size}")
    return run.report.result(
        run.output,
        input=source,
        output=run.output,
        status="written",
        n_atoms=len(dictionary.atoms),
        patch_shape=dictionary.patch_shape,
    )


def _export_codes(run: Run, source: str, table: str | None, pool: str | None) -> None:
    from dictlearn_cli.io.codes_file import open_codes
    from dictlearn_cli.io.codes_table import gather_codes, write_codes_matrix, write_table

    output = run.output
    if table is None and not is_standard_stream(output):
        table = f"{output}.csv"
    if table is not None:
        _claim_table(run, table, source)
    suffix = ".npy" if is_standard_stream(output) else Path(output).suffix.lower()
    if suffix not in MATRIX_SUFFIXES:
        raise SettingsError(
            f"{output}: codes are exported as .npz, .npy or .mat; end the name in one"
        )
    with open_codes(source) as codes:
        gathered = gather_codes(codes, pool)
    with ExitStack() as outputs:  # Neither is renamed until both are written.
        matrix = outputs.enter_context(atomic_output(output))
        write_codes_matrix(matrix, suffix[1:], gathered.codes)
        if table is not None:
            write_table(rows := outputs.enter_context(atomic_output(table)), gathered)
            add_blank_seal(matrix, note=_hash_of(rows))
    n_rows, n_atoms = gathered.codes.shape
    run.report.result(
        output if table is None else f"{output}\n{table}",
        input=source,
        output=output,
        table=table,
        status="written",
        n_rows=n_rows,
        n_atoms=n_atoms,
        pool=pool,
    )


def _claim_table(run: Run, table: str, source: str) -> None:
    """A CSV file has no room for a seal, so the matrix that was written with it holds its hash."""
    refuse_overwriting([table], [source, *run.reads])
    matrix, older = Path(run.output), Path(table)
    is_ours = matrix.is_file() and older.is_file() and _hash_of(older).encode() in ends_of(matrix)
    claim([table], [source], overwrite=run.overwrite or is_ours, if_repeated=True)


def _hash_of(table: Path) -> str:
    return sha256(file_states([table]))[:16]
