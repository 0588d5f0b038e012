"""The unit of work of `encode`: read consecutive patches of a file, preprocess and code them."""

import threading
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary, describe_patches
from dictlearn_cli.arrays.patches import require_full_cover
from dictlearn_cli.arrays.tally import Tally
from dictlearn_cli.coding.coder import Coder
from dictlearn_cli.coding.patch_codes import code_patches
from dictlearn_cli.io.coded_input import CodedInput, Rows
from dictlearn_cli.io.codes_writing import CodedRun
from dictlearn_cli.io.discovery import Input
from dictlearn_cli.io.formats import IMAGE_FORMATS
from dictlearn_cli.io.streams import input_name, is_standard_stream
from dictlearn_cli.settings.encoding import EncodingPlan
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.patches import size_text
from dictlearn_cli.tasks.patches import Extraction, ImagePatches, StoredPatches, open_patches

Source = ImagePatches | StoredPatches


class Task(NamedTuple):
    """Some of the `n_patches` patches of the input with this `number`."""

    number: int
    found: Input
    mask: Path | None
    patches: range
    n_patches: int


class Coded(NamedTuple):
    """The result of a task. The first task of an input also describes that input."""

    entry: CodedInput | None
    run: CodedRun
    tally: Tally


class Encoder:
    """What all tasks share. It is pickled as its arguments, and a worker rebuilds the rest."""

    def __init__(self, dictionary: Dictionary, plan: EncodingPlan) -> None:
        self.dictionary, self.plan, size = dictionary, plan, dictionary.patch_size
        self._extraction = Extraction(
            size=size if len(size) > 1 else None,
            stride=plan.encoding.strides(size) if len(size) > 1 else 1,
            stored_size=None if plan.vectors.vectors else size,
            reading=plan.reading,
            vectors=plan.vectors,
            nodata=plan.nodata,
        )
        self._lock = threading.Lock()
        self._coder: Coder | None = None
        self._latest: dict[Path, tuple[Source, CodedInput]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.dictionary, self.plan)

    def open(self, found: Input, mask: Path | None) -> tuple[Source, CodedInput]:
        """Read the header of an input, and check that the dictionary fits it."""
        source = open_patches(found.path, self._extraction, mask, cached=True)
        if isinstance(source, ImagePatches):
            return source, self._image_entry(found, source)
        return source, self._rows_entry(found, source)

    def signals(self, task: Task) -> np.ndarray:
        """The rows of a task as the solver sees them."""
        rows = self._read(task, self._open_for(task)[0])
        rows = np.where(np.isfinite(rows), rows, np.nan)
        return self.dictionary.preprocessing.apply(rows, self.dictionary.channels)[0]

    def code(self, task: Task, threads: int) -> Coded:
        dictionary, (source, entry) = self.dictionary, self._open_for(task)
        rows = self._read(task, source)
        with self._lock:
            self._coder = self._coder or Coder(
                dictionary.atoms, dictionary.coding, self.plan.device
            )
        found = code_patches(rows, dictionary, self._coder, threads)
        coded = Rows(*found.codes.csr_arrays(threads), found.means, found.norms)
        run = CodedRun(coded, _alphas(source, task.patches), _as_bits(found.missing, rows.shape))
        return Coded(None if task.patches.start else entry, run, found.tally())

    def _open_for(self, task: Task) -> tuple[Source, CodedInput]:
        """A file of many tasks stays open between them, so that a plane is decoded only once."""
        if len(task.patches) == task.n_patches:
            return self.open(task.found, task.mask)
        with self._lock:
            if task.found.path not in self._latest:
                self._latest = {task.found.path: self.open(task.found, task.mask)}
            return self._latest[task.found.path]

    def _read(self, task: Task, source: Source) -> np.ndarray:
        """The rows of a task. Their invalid values are not finite."""
        if source.count != task.n_patches:
            raise InputError(f"{task.found.path}: it changed during the run; run again")
        patches = source.read(np.arange(task.patches.start, task.patches.stop))
        return self.dictionary.rows_of(patches, source.channels)

    def _image_entry(self, found: Input, source: ImagePatches) -> CodedInput:
        dictionary, layout, name = self.dictionary, source.layout, input_name(found.path)
        if len(dictionary.patch_size) == 1:
            raise InputError(
                f"{name}: the dictionary has {dictionary.describe()}; give --vectors for a matrix "
                "of such rows, or --patch-size for patches or whole pictures of as many values"
            )
        dictionary.check_channels(source.channels)
        size, shape, strides = source.size, source.grid.shape, source.grid.strides
        require_full_cover(size, strides)
        if self.plan.whole and shape != size:
            rows = layout.format == "npy" and layout.width == dictionary.atoms.shape[1]
            raise InputError(
                f"{name}: it is {size_text(shape)}, but the dictionary is for whole pictures of "
                f"{size_text(size)}; {'give --vectors for its rows' if rows else 'resize it'}"
            )
        stored = _stored_name(found, IMAGE_FORMATS[layout.format].suffixes[0])
        return CodedInput(stored, size, source.channels, source.count, layout, strides)

    def _rows_entry(self, found: Input, source: StoredPatches) -> CodedInput:
        matrix, name = source.matrix, input_name(found.path)
        stored = _stored_name(found, f".{matrix.format}" if matrix else ".h5")
        entry = CodedInput(stored, source.size, source.channels, source.count, matrix=matrix)
        if not source.count:
            raise InputError(f"{name}: it holds no patches; give another file")
        if not entry.fits(self.dictionary):
            raise InputError(
                f"{name}: it holds {describe_patches(source.size, source.channels)}, but the "
                f"dictionary has {self.dictionary.describe()}; use one that fits"
            )
        if len(source.size) > 1:
            self.dictionary.check_channels(source.channels)
        return entry


def code_task(task: Task, encoder: Encoder, threads: int) -> Coded:
    """What a runner calls, on a local thread or on a cluster."""
    return encoder.code(task, threads)


def _as_bits(missing: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray:
    if missing is None:
        return np.zeros((shape[0], -(-shape[1] // 8)), np.uint8)
    return np.packbits(missing, axis=1)


def _alphas(source: Source, patches: range) -> dict[int, np.ndarray]:
    """The alpha of the planes or volumes whose first patch is among `patches`."""
    if isinstance(source, StoredPatches) or not source.layout.alpha:
        return {}
    first, stop = (-(-number // source.grid.count) for number in (patches.start, patches.stop))
    return {first: source.alpha(slice(first, stop))} if first < stop else {}


def _stored_name(found: Input, suffix: str) -> str:
    return "stdin" + suffix if is_standard_stream(found.path) else found.name
