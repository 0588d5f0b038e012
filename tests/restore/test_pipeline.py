"""The chunk pipeline, with a restorer whose result is known exactly."""

import threading
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from dictlearn_cli.arrays import chunks
from dictlearn_cli.arrays.chunks import Chunk, chunks_of_plane
from dictlearn_cli.arrays.image import ArrayImage, Pixels
from dictlearn_cli.batch.planning import Job, as_sequence
from dictlearn_cli.batch.provenance import Provenance
from dictlearn_cli.batch.run import Run
from dictlearn_cli.cli.reporter import Reporter
from dictlearn_cli.restore.pipeline import Report, Restored, Step, restore, restore_on_threads
from dictlearn_cli.settings.files import ReadSettings, WriteSettings
from dictlearn_cli.settings.run import RunSettings
from dictlearn_cli.tasks.restore import restore_files
from dictlearn_cli.tasks.restore_task import Task

PROVENANCE = Provenance("test", {}, {})
HALVES = [(slice(0, 4), slice(0, 6)), (slice(4, 8), slice(0, 6))]


class LessTheDarkest:
    """Subtracts the least value of the whole image, in the chunks that it is given."""

    def __init__(self, chunks, together=1, failing_at=None):
        self.chunks, self.failing_at = chunks, failing_at
        self.barrier = threading.Barrier(together, timeout=30)

    def plan(self, image):
        every = Chunk(range(np.prod(list(image.sizes.values()), dtype=int)))
        return [Step(chunk, image.read(every).values.min()) for chunk in self.chunks]

    def apply(self, pixels, step, image, threads):
        self.barrier.wait()
        if step.chunk.planes[0] == self.failing_at:
            raise MemoryError
        kept = pixels.values[0][step.chunk.core]
        return Restored(pixels.values - step.context, Report(missing=kept.size))


def run(job, restorer, threads=1):
    """The number of failures."""
    report = Reporter(RunSettings(quiet=True))
    task = Task(restorer, ReadSettings(), WriteSettings())
    restore_files(Run(str(job.target), threads, None, PROVENANCE, report), [job], task)
    return report.failures


def save_frames(frames):
    names = [f"{number}.tif" for number in range(len(frames))]
    for name, frame in zip(names, frames, strict=True):
        tifffile.imwrite(name, frame, imagej=True, metadata={"axes": "ZYX"[-frame.ndim :]})
    return as_sequence([Job(Path(name), Path("out", name), name) for name in names])


@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 3))
def test_regions_cover_each_pixel_once(height, width, threads):
    values = np.random.default_rng(0).integers(5, 200, (1, height, width, 2))
    image, out = ArrayImage(Pixels(values), {}, False), np.zeros_like(values)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "LARGEST_PLANE", 1), patch.setattr(chunks, "SIDE", 50)
        restorer = LessTheDarkest(chunks_of_plane(0, image.shape, margin=8))
    plan = restorer.plan(image)
    assert len(plan) > 1 or max(height, width) <= 52

    def write(plane, _):
        out[plane.number, *plane.region] += plane.values

    reports = restore(plan, restore_on_threads(image, restorer, None, plan, threads), write)
    assert np.array_equal(out, values - values.min())
    assert reports == {0: Report(missing=values.size)}


def test_small_planes_are_restored_side_by_side(folder, rng):
    pixels = rng.integers(5, 200, (2, 8, 9), np.uint8)
    tifffile.imwrite("a.tif", pixels)
    restorer = LessTheDarkest([Chunk([0]), Chunk([1])], together=2)
    assert run(Job(Path("a.tif"), Path("b.tif"), "a.tif"), restorer, threads=2) == 0
    assert np.array_equal(tifffile.imread("b.tif"), pixels - pixels.min())


@pytest.mark.parametrize("regions", [[chunks.WHOLE], HALVES])
@pytest.mark.parametrize("shape", [(3, 8, 6), (3, 2, 8, 6)])
def test_a_sequence_is_one_stack_whose_planes_may_come_in_any_order(folder, rng, regions, shape):
    frames = rng.integers(5, 60_000, shape, np.uint16)
    job, numbers = save_frames(frames), rng.permutation(np.prod(shape[:-2])).tolist()
    assert run(job, LessTheDarkest([Chunk([at], it) for it in regions for at in numbers])) == 0
    assert np.array_equal([tifffile.imread(path) for path in job.writes], frames - frames.min())
    assert PROVENANCE.is_up_to_date(job.writes, job.reads)
    assert not PROVENANCE.is_up_to_date(job.writes[:2], job.reads[:2])


def test_a_failure_leaves_no_partial_file_and_no_thread(folder, rng):
    job = save_frames(rng.integers(5, 200, (3, 2, 8, 6), np.uint8))
    threads = threading.active_count()
    assert run(job, LessTheDarkest([Chunk([at]) for at in (0, 2, 4, 5)], failing_at=5)) == 1
    assert (list(Path("out").iterdir()), threading.active_count()) == ([], threads)
