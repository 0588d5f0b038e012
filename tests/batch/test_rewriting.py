"""Edits that survey an image and then work in pieces."""

import threading
from pathlib import Path

import numpy as np
import pytest
import tifffile

from dictlearn_cli.batch.edits import Edited, Survey
from dictlearn_cli.batch.planning import Job, as_sequence
from dictlearn_cli.batch.provenance import Provenance
from dictlearn_cli.batch.rewriting import Rewriting, rewrite
from dictlearn_cli.io.images import Piece, Slab
from dictlearn_cli.io.provenance import stored_record
from dictlearn_cli.settings.files import ReadSettings, WriteSettings

HALVES = [(slice(0, 4), slice(0, 6)), (slice(4, 8), slice(0, 6))]


class LessTheDarkest:
    """Subtracts the least value of the whole image, by planes or by regions."""

    def __init__(self, regions, together=1):
        self.regions, self.barrier = regions, threading.Barrier(together, timeout=30)

    def survey(self, image, job, threads):
        darkest = min(slab.pixels.min() for slab in image.parts())
        planes = range(image.layout.plane_count)
        pieces = [(index, region) for index in planes for region in self.regions]
        return Survey(pieces, darkest, {"darkest": darkest})

    def edit(self, image, job, piece, darkest, threads):
        self.barrier.wait()
        index, region = piece
        pixels = image.plane(index, region).pixels - darkest
        return Edited([Piece(index, region, pixels) if region else Slab(pixels)], [{"at": index}])


def run(job, edit, threads=1):
    provenance = Provenance("test", {}, {})
    return rewrite(job, Rewriting(edit, ReadSettings(), WriteSettings(), provenance), threads)


def test_the_regions_of_one_plane_are_edited_on_several_threads_at_once(folder, rng):
    pixels = rng.integers(5, 200, (8, 6), np.uint8)
    tifffile.imwrite("a.tif", pixels)
    run(Job(Path("a.tif"), Path("b.tif"), "a.tif"), LessTheDarkest(HALVES, together=2), threads=2)
    assert np.array_equal(tifffile.imread("b.tif"), pixels - pixels.min())
    assert stored_record("b.tif")["darkest"] == pixels.min()


@pytest.mark.parametrize("regions", [[None], HALVES])
@pytest.mark.parametrize("shape", [(8, 6), (2, 8, 6)])
def test_a_sequence_is_read_as_one_stack_and_written_file_by_file(folder, rng, regions, shape):
    frames = rng.integers(5, 60_000, (3, *shape), np.uint16)
    for number, frame in enumerate(frames):
        tifffile.imwrite(
            f"{number}.tif", frame, imagej=True, metadata={"axes": "ZYX"[-len(shape) :]}
        )
    names = [f"{number}.tif" for number in range(3)]
    job = as_sequence([Job(Path(name), Path("out", name), name) for name in names])
    run(job, LessTheDarkest(regions))
    assert np.array_equal([tifffile.imread(path) for path in job.writes], frames - frames.min())
    provenance = Provenance("test", {}, {})
    assert provenance.is_up_to_date(job.writes, job.reads)
    assert not provenance.is_up_to_date(job.writes[:2], job.reads[:2])
