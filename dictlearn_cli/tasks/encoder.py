"""The unit of work of `encode`: cut a run of patches from a file, prepare them and code them."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary, describe_patches
from dictlearn_cli.arrays.patches import extract, require_full_cover
from dictlearn_cli.coding.coder import Coder
from dictlearn_cli.io.coded_input import CodedInput, Matrix, Rows
from dictlearn_cli.io.codes_writing import CodedRun
from dictlearn_cli.io.discovery import Input
from dictlearn_cli.io.formats import IMAGE_FORMATS, format_of_contents
from dictlearn_cli.io.images import Slab, open_image
from dictlearn_cli.io.patch_file import read_header, read_rows
from dictlearn_cli.io.streams import input_name, is_standard_stream
from dictlearn_cli.io.vectors import matrix_format, open_vectors
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import VectorSettings, size_text
from dictlearn_cli.tasks.vector_hint import refuse_matrix_file

# A run that touches more planes than this has small ones, which are read all at once.
_KEPT_PARTS = 2


class Cutting(NamedTuple):
    """How the inputs become signals."""

    stride: tuple[int, ...]
    whole: bool  # A picture must be of the atoms' size.
    vectors: VectorSettings
    reading: ReadSettings


class PatchRun(NamedTuple):
    """Some of the `n_patches` patches of input `number`."""

    number: int
    source: Input
    patches: range
    n_patches: int

    def absolute(self) -> "PatchRun":
        """The same run for a process with another working directory."""
        return self._replace(source=Input(self.source.path.absolute(), self.source.name))


class Coded(NamedTuple):
    """A run's result. The first of an input brings its entry, and that of a part its alpha."""

    entry: CodedInput | None
    run: CodedRun


class Encoder:
    """What all runs share. A worker gets the arguments, and builds the rest for itself."""

    def __init__(self, dictionary: Dictionary, cutting: Cutting, device: str) -> None:
        self.dictionary, self.cutting, self.device = dictionary, cutting, device
        self._lock = threading.Lock()
        self._coder: Coder | None = None
        self._recent: _Source | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.dictionary, self.cutting, self.device)

    def survey(self, found: Input) -> CodedInput:
        """Read a header, and check that the dictionary fits it."""
        source = _Source(found, self)
        source.close()
        return source.entry

    def signals(self, run: PatchRun) -> np.ndarray:
        """The rows of a run as the solver sees them."""
        rows = self._cut(run)[1]
        return self.dictionary.preprocessing.apply(rows, self.dictionary.channels)[0]

    def code(self, run: PatchRun, threads: int) -> Coded:
        entry, rows, alphas = self._cut(run)
        signals, means, norms = self.dictionary.preprocessing.apply(rows, self.dictionary.channels)
        with self._lock:
            self._coder = self._coder or Coder(
                self.dictionary.atoms, self.dictionary.coding, self.device
            )
        codes = self._coder.code(signals, threads).csr_arrays(threads)
        coded = CodedRun(Rows(*codes, means, norms), alphas)
        return Coded(None if run.patches.start else entry, coded)

    def close(self) -> None:
        if self._recent is not None:
            self._recent.close()
            self._recent = None

    def _cut(self, run: PatchRun) -> tuple[CodedInput, np.ndarray, dict[int, np.ndarray]]:
        with self._opened(run) as source:
            entry = source.entry
            if entry.n_patches != run.n_patches:
                raise InputError(f"{run.source.path}: it changed during the run; run again")
            parts = source.parts(run.patches)
        alphas, pieces = {}, []
        with np.errstate(over="ignore"):
            for first, (pixels, alpha) in parts.items():
                grid, before = entry.grid.stacked(len(pixels)), first * entry.grid.count
                start = max(run.patches.start - before, 0)
                corners = grid.corners(slice(start, run.patches.stop - before))
                pieces.append(extract(pixels, corners, grid.size))
                begun = int(start > 0)  # An earlier run has stored the alpha of this one.
                if alpha is not None and len(alpha) > begun:
                    alphas[first + begun] = alpha[begun:, ..., 0]
        if entry.layout is None:
            pieces.append(source.rows(np.arange(run.patches.start, run.patches.stop)))
        patches = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        whole_numbers = entry.layout is not None and "int" in entry.layout.dtype
        if not (whole_numbers or np.isfinite(patches).all()):
            raise InputError(
                f"{input_name(run.source.path)}: it holds NaN or infinity, which cannot be coded; "
                "fill those pixels with inpaint first"
            )
        nodata = entry.layout and entry.layout.nodata
        if nodata is not None and (patches == nodata).any():
            warnings.warn(
                f"{input_name(run.source.path)}: its nodata pixels are coded as values, "
                "which spoils their neighbours; fill them with inpaint --find nodata first",
                stacklevel=1,
            )
        return entry, entry.to_rows(patches, self.dictionary), alphas

    @contextmanager
    def _opened(self, run: PatchRun) -> Iterator["_Source"]:
        """A file of many runs stays open between them, so that a plane is decoded only once."""
        if len(run.patches) == run.n_patches:
            with closing(_Source(run.source, self)) as source:
                yield source
            return
        with self._lock:
            if self._recent is None or self._recent.path != run.source.path:
                self.close()
                self._recent = _Source(run.source, self)
            yield self._recent


def code_run(run: PatchRun, encoder: Encoder, threads: int) -> Coded:
    """The per-run function, the same on local threads and on a cluster."""
    return encoder.code(run, threads)


class _Source:
    """An open image, patch file or matrix. All but an image have `rows`."""

    rows: Callable[[np.ndarray], np.ndarray]

    def __init__(self, found: Input, encoder: Encoder) -> None:
        self.path: Path = found.path
        self._cleanup = ExitStack()
        self._parts: dict[int, Slab] = {}
        dictionary, cutting = encoder.dictionary, encoder.cutting
        if format_of_contents(found.path) == "hdf5":
            count, size, channels = read_header(found.path, dictionary.patch_size)
            self.entry = CodedInput(_stored_name(found, ".h5"), size, channels, count)
            self.rows = partial(read_rows, found.path)
        elif cutting.vectors.vectors:
            vectors = open_vectors(found.path, cutting.vectors.variable)
            dtype = "uint8" if vectors.matrix.dtype == bool else vectors.matrix.dtype.name
            matrix = Matrix(matrix_format(found.path) or "", dtype, vectors.variable)
            name = _stored_name(found, f".{matrix.format}")
            self.entry = CodedInput(name, *vectors.geometry(None), len(vectors), matrix=matrix)
            self.rows = vectors.rows
        else:
            self._open_image(found, dictionary, cutting)
        if not self.entry.n_patches:
            raise InputError(f"{input_name(found.path)}: it holds no patches; give another file")
        if self.entry.layout is None and not self.entry.fits(dictionary):
            held = describe_patches(self.entry.patch_size, self.entry.channels)
            raise InputError(
                f"{input_name(found.path)}: it holds {held}, but the dictionary has "
                f"{dictionary.describe()}; use one that fits"
            )

    def parts(self, patches: range) -> dict[int, Slab]:
        """The planes or volumes that a run touches, padded to hold a patch.

        They come in stacks along a new first axis, each under the number of its first.
        """
        entry = self.entry
        if entry.layout is None:
            return {}
        numbers = range(patches.start // entry.grid.count, -(-patches.stop // entry.grid.count))
        if len(numbers) <= _KEPT_PARTS or len(entry.patch_size) == 3:
            return {index: self._part(index) for index in numbers}
        pixels, alpha = self._image.planes(np.array(numbers))
        return {numbers.start: Slab(entry.grid.stacked(len(numbers)).pad(pixels), alpha)}

    def close(self) -> None:
        self._cleanup.close()

    def _open_image(self, found: Input, dictionary: Dictionary, cutting: Cutting) -> None:
        size, name = dictionary.patch_size, input_name(found.path)
        if len(size) == 1:
            raise InputError(
                f"{name}: the dictionary has {dictionary.describe()}; give --vectors for a matrix "
                "of such rows, or --patch-size for patches or whole pictures of as many values"
            )
        refuse_matrix_file(found.path)
        require_full_cover(size, cutting.stride)
        self._image = self._cleanup.enter_context(open_image(found.path, cutting.reading))
        layout = self._image.layout
        stored = _stored_name(found, IMAGE_FORMATS[layout.format].suffixes[0])
        self.entry = CodedInput.of_image(stored, layout, size, cutting.stride)
        if cutting.whole and (shape := self.entry.grid.shape) != size:
            self.close()
            rows = layout.format == "npy" and layout.width == dictionary.atoms.shape[1]
            raise InputError(
                f"{name}: it is {size_text(shape)}, but the dictionary is for whole pictures of "
                f"{size_text(size)}; {'give --vectors for its rows' if rows else 'resize it'}"
            )

    def _part(self, index: int) -> Slab:
        """Runs come nearly in order, so a large part is kept with its neighbour."""
        if index not in self._parts:
            self._parts = {at: part for at, part in self._parts.items() if abs(at - index) == 1}
            read = self._image.volume if len(self.entry.patch_size) == 3 else self._image.plane
            pixels, alpha = read(index)
            padded = self.entry.grid.pad(pixels)
            self._parts[index] = Slab(padded[None], None if alpha is None else alpha[None])
        return self._parts[index]


def _stored_name(found: Input, suffix: str) -> str:
    return "stdin" + suffix if is_standard_stream(found.path) else found.name
