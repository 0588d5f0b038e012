"""The unit of work of `encode`: cut a run of patches from a file, prepare them and code them."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary, describe_patches
from dictlearn_cli.arrays.patches import extract, require_full_cover
from dictlearn_cli.coding.coder import Coder
from dictlearn_cli.io.coded_input import CodedInput, Rows
from dictlearn_cli.io.discovery import Input
from dictlearn_cli.io.formats import IMAGE_FORMATS, format_of_contents
from dictlearn_cli.io.images import Slab, open_image
from dictlearn_cli.io.patch_file import read_header, read_rows
from dictlearn_cli.io.streams import input_name, is_standard_stream
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings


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
    rows: Rows
    alphas: dict[int, np.ndarray]


class Encoder:
    """What all runs share. A worker gets the arguments, and builds the rest for itself."""

    def __init__(
        self, dictionary: Dictionary, stride: tuple[int, ...], reading: ReadSettings, device: str
    ) -> None:
        self.dictionary, self.stride, self.reading, self.device = (
            dictionary,
            stride,
            reading,
            device,
        )
        self._lock = threading.Lock()
        self._coder: Coder | None = None
        self._recent: _Source | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.dictionary, self.stride, self.reading, self.device)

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
        return Coded(None if run.patches.start else entry, Rows(*codes, means, norms), alphas)

    def close(self) -> None:
        if self._recent is not None:
            self._recent.close()
            self._recent = None

    def _cut(self, run: PatchRun) -> tuple[CodedInput, np.ndarray, dict[int, np.ndarray]]:
        with self._opened(run) as source:
            entry = source.entry
            if entry.n_patches != run.n_patches:
                raise InputError(f"{run.source.path}: it changed during the run; run again")
            spans = list(entry.within_parts(run.patches)) if entry.layout else []
            parts = [source.part(index) for index, _ in spans]
        alphas, pieces = {}, []
        with np.errstate(over="ignore"):
            for (index, span), (pixels, alpha) in zip(spans, parts, strict=True):
                pieces.append(extract(pixels, entry.grid.corners(span), entry.patch_size))
                if alpha is not None and span.start == 0:
                    alphas[index] = alpha
        if entry.layout is None:
            pieces.append(
                read_rows(run.source.path, np.arange(run.patches.start, run.patches.stop))
            )
        patches = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        whole_numbers = entry.layout is not None and "int" in entry.layout.dtype
        if not (whole_numbers or np.isfinite(patches).all()):
            raise InputError(
                f"{input_name(run.source.path)}: it holds NaN or infinity, which cannot be coded; "
                "fill those pixels with inpaint first"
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
    """An open image or patch file."""

    def __init__(self, found: Input, encoder: Encoder) -> None:
        self.path: Path = found.path
        self._cleanup = ExitStack()
        self._parts: dict[int, Slab] = {}
        if format_of_contents(found.path) == "hdf5":
            self.entry = _patch_file_entry(found, encoder.dictionary)
            return
        size = encoder.dictionary.patch_size
        if len(size) == 1:
            raise InputError(
                f"{input_name(found.path)}: the dictionary has {encoder.dictionary.describe()}, "
                "not for images; encode a patch file, or give --patch-size with .npy or .mat atoms"
            )
        require_full_cover(size, encoder.stride)
        self._image = self._cleanup.enter_context(open_image(found.path, encoder.reading))
        layout = self._image.layout
        name = _stored_name(found, IMAGE_FORMATS[layout.format].suffixes[0])
        self.entry = CodedInput.of_image(name, layout, size, encoder.stride)

    def part(self, index: int) -> Slab:
        """A plane or volume, padded to hold a patch. Runs come nearly in order: two are kept."""
        if index not in self._parts:
            self._parts = {at: part for at, part in self._parts.items() if abs(at - index) == 1}
            read = self._image.volume if len(self.entry.patch_size) == 3 else self._image.plane
            pixels, alpha = read(index)
            self._parts[index] = Slab(self.entry.grid.pad(pixels), alpha)
        return self._parts[index]

    def close(self) -> None:
        self._cleanup.close()


def _patch_file_entry(found: Input, dictionary: Dictionary) -> CodedInput:
    count, size, channels = read_header(found.path, dictionary.patch_size)
    entry = CodedInput(_stored_name(found, ".h5"), size, channels, count)
    if not count:
        raise InputError(f"{input_name(found.path)}: it holds no patches; give another file")
    if not entry.fits(dictionary):
        raise InputError(
            f"{input_name(found.path)}: it holds {describe_patches(size, channels)}, but the "
            f"dictionary has {dictionary.describe()}; use one that fits"
        )
    return entry


def _stored_name(found: Input, suffix: str) -> str:
    return "stdin" + suffix if is_standard_stream(found.path) else found.name
