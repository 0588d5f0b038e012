"""What a command does to the pixels of one image, in a form that can be shared out.

An edit first surveys the whole image, once, and cuts the work into pieces: runs of planes, or
regions of a huge plane. Threads or Dask workers then edit the pieces, each reading what it needs,
neighbours and margins included. The results are written in the order of the pieces, with a bounded
number in memory. The pieces must not depend on `threads`, or the bytes would.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from dictlearn_cli.batch.planning import Job
from dictlearn_cli.io.images import ImageSource, Layout, Piece, Slab

Finding = dict[str, Any]  # what an edit learned, ready for JSON


@dataclass(frozen=True)
class Survey:
    """How an image is to be edited. It is pickled with each task of a cluster, so keep it small."""

    pieces: Sequence[Any]  # whatever tells the edit which part is meant
    shared: Any = None  # what all pieces need, such as the model of the noise
    found: Finding = field(default_factory=dict)  # for the output's provenance
    # Runs where the file is written, and turns the results of `edit` into `Edited`s. Pieces that
    # overlap are blended here.
    join: Callable[[Iterator[Any]], Iterable["Edited"]] = iter
    one_at_a_time: bool = False  # a piece takes much memory, and uses all the threads itself


class Edited(NamedTuple):
    """One piece, done."""

    slabs: Sequence[Slab | Piece]  # unrounded, as `write_image` takes them
    findings: Sequence[Finding] = ()  # for `--json` and `-v`; those of all pieces are joined


class Edit(Protocol):
    """It is pickled for a cluster, and shared by threads."""

    def survey(self, image: ImageSource, job: Job, threads: int) -> Survey: ...

    def edit(self, image: ImageSource, job: Job, piece: Any, shared: Any, threads: int) -> Any:
        """An `Edited`, or whatever the survey's `join` takes."""


class PlaneEdit(Protocol):
    """An edit that needs no more than the plane or volume at hand."""

    @property
    def volumes(self) -> bool:
        """Whether it takes volumes `(Z, H, W, C)` and not planes `(H, W, C)`."""

    def apply(
        self, pixels: np.ndarray, job: Job, layout: Layout, index: int, threads: int
    ) -> tuple[np.ndarray, Finding]:
        """The new pixels of plane or volume `index`, unrounded."""


@dataclass(frozen=True)
class EachPlane:
    """A `PlaneEdit` as an `Edit`. Alpha passes through."""

    inner: PlaneEdit

    def survey(self, image: ImageSource, job: Job, threads: int) -> Survey:
        layout = image.layout
        return Survey(range(layout.volume_count if self.inner.volumes else layout.plane_count))

    def edit(self, image: ImageSource, job: Job, piece: int, shared: None, threads: int) -> Edited:
        slab = image.volume(piece) if self.inner.volumes else image.plane(piece)
        pixels, finding = self.inner.apply(slab.pixels, job, image.layout, piece, threads)
        return Edited([Slab(pixels, slab.alpha)], [finding])
