"""All the codes of a file as one matrix, with a table of where each row came from."""

import csv
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.io.coded_input import Rows, joined
from dictlearn_cli.io.codes_file import CodesReader, RowsReader
from dictlearn_cli.io.matrices import mat_bytes, write_npy
from dictlearn_cli.settings.errors import SettingsError

# The input; its plane, volume or row; the patch's first pixel; its channel, if coded apart.
ORIGIN = np.dtype(
    [("name", object), *((at, np.int64) for at in ("index", "z", "y", "x", "channel"))]
)
POOLED_ORIGIN = np.dtype([("name", object), ("index", np.int64)])
# Round figures, which bound the memory at some tens of megabytes.
_PATCHES_PER_READ = 2**15
_VALUES_PER_BLOCK = 2**22
# A sparse matrix of MATLAB's takes 12 bytes for a non-zero, and a variable has less than 2 GiB.
_MAX_MAT_NONZEROS = 2**31 // 13
# A spreadsheet might take a name for a formula, a number or a date, unless it begins with a letter
# or a digit and has a suffix.
_PLAINLY_TEXT = re.compile(r"(?s)\w.*\.[A-Za-z][A-Za-z0-9]+(:.*)?")


class Gathered(NamedTuple):
    """A patch is `norm * (code @ atoms) + mean`. Pooled codes have no means and no norms."""

    codes: csr_array
    origins: np.ndarray
    means: np.ndarray | None = None
    norms: np.ndarray | None = None


def gather_codes(codes: CodesReader, pool: str | None) -> Gathered:
    """Every row, or with `pool` one for each plane, volume, matrix or patch file."""
    runs, origins = [], []
    for stored in codes.groups():
        if pool is None:
            runs += [stored.rows(patches) for patches in _runs(0, stored.n_patches)]
            origins.append(_origins(stored, codes.dictionary))
        else:
            runs += _pooled(stored, len(codes.dictionary.atoms), pool)
            origins.append(_of_inputs(stored, stored.entry.part_count, POOLED_ORIGIN))
            origins[-1]["index"] = np.arange(stored.entry.part_count)
    rows = joined(runs)
    matrix = rows.to_csr(len(codes.dictionary.atoms))
    table = np.concatenate([origin.ravel() for origin in origins])
    return Gathered(matrix, table) if pool else Gathered(matrix, table, rows.means, rows.norms)


def write_codes_matrix(path: Path, format: str, codes: csr_array) -> None:
    """Codes as rows: sparse in `npz` and, as the variable `codes`, in `mat`; dense in `npy`."""
    if format == "npz":
        from scipy.sparse import save_npz

        with path.open("wb") as file:
            save_npz(file, codes, compressed=False)
    elif format == "mat":
        if codes.nnz > _MAX_MAT_NONZEROS:
            raise SettingsError(f"{codes.nnz:,} non-zeros are too many for .mat; export to .npz")
        path.write_bytes(mat_bytes({"codes": codes.astype(np.float64)}))  # MATLAB has no other.
    else:
        length = max(_VALUES_PER_BLOCK // codes.shape[1], 1)
        blocks = (codes[at : at + length].toarray() for at in range(0, codes.shape[0], length))
        write_npy(path, tuple(map(int, codes.shape)), "float32", blocks)  # type: ignore[arg-type]


def write_table(path: Path, gathered: Gathered) -> None:
    """A CSV file with a line for each row. The name comes first and in quotes, so that it stays
    one cell even where a spreadsheet splits at semicolons."""
    columns = {name: gathered.origins[name] for name in gathered.origins.dtype.names or ()}
    if gathered.means is not None and gathered.norms is not None:
        several = gathered.means.shape[1] > 1
        columns |= {f"mean_{at}" if several else "mean": m for at, m in enumerate(gathered.means.T)}
        columns["norm"] = gathered.norms
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerow(columns)
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        for run in _runs(0, len(gathered.origins)):
            names, *numbers = (column[run.start : run.stop].tolist() for column in columns.values())
            writer.writerows(zip(map(_as_text, names), *numbers, strict=True))


@lru_cache(1)
def _as_text(name: str) -> str:
    """A name that no spreadsheet takes for a formula. It is a relative path, so `./` is safe."""
    printable = os.fsencode(name).decode(errors="backslashreplace")
    return printable if _PLAINLY_TEXT.fullmatch(printable) else f"./{printable}"


def _runs(start: int, stop: int, length: int | None = None) -> Iterator[range]:
    length = length or _PATCHES_PER_READ
    return (range(first, min(first + length, stop)) for first in range(start, stop, length))


def _of_inputs(stored: RowsReader, each: int, kind: np.dtype) -> np.ndarray:
    """A table (inputs, each) with the names filled in."""
    table = np.zeros((len(stored.names), each), kind)
    table["name"] = np.array(stored.names, object)[:, None]
    return table


def _origins(stored: RowsReader, dictionary: Dictionary) -> np.ndarray:
    entry, apart = stored.entry, stored.entry.rows_per_patch(dictionary)
    table = _of_inputs(stored, entry.n_patches * apart, ORIGIN)
    patches, table["channel"] = np.divmod(np.arange(entry.n_patches * apart), apart)
    if entry.layout is None:
        table["index"] = patches
        return table
    table["index"], numbers = np.divmod(patches, entry.grid.count)
    for axis, starts in zip("xyz", entry.grid.corners(numbers).T[::-1], strict=False):
        table[axis] = starts
    return table


def _pooled(stored: RowsReader, n_atoms: int, pool: str) -> Iterator[Rows]:
    """Pool the absolute values, since an edge and its negative would cancel (Yang et al. 2009)."""
    count = len(stored.names) * stored.entry.part_count
    patches, rows = stored.n_patches // count, stored.n_rows // count  # of each
    combine = np.maximum if pool == "max" else np.add
    at_once = max(min(_PATCHES_PER_READ // patches, _VALUES_PER_BLOCK // n_atoms), 1)
    for parts in _runs(0, count, at_once):
        totals, done = np.zeros((len(parts), n_atoms)), 0
        for run in map(stored.rows, _runs(parts.start * patches, parts.stop * patches)):
            owners = np.repeat((done + np.arange(len(run.norms))) // rows, np.diff(run.indptr))
            combine.at(
                totals.ravel(), owners * n_atoms + run.indices, np.abs(run.data, dtype=float)
            )
            done += len(run.norms)
        features = csr_array((totals / (rows if pool == "mean" else 1)).astype(np.float32))
        unused = np.empty(0)
        yield Rows(features.data, features.indices, features.indptr, unused, unused)
