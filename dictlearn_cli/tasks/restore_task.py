"""What a command that restores images does to each file, and how it opens one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from dictlearn_cli.batch.planning import Job
from dictlearn_cli.io import images
from dictlearn_cli.io.images import Layout
from dictlearn_cli.io.images.file_image import FileImage
from dictlearn_cli.restore.pipeline import Restorer
from dictlearn_cli.settings.files import ReadSettings, WriteSettings


@dataclass(frozen=True)
class Task:
    """What is done to every file of a run."""

    restorer: Restorer
    reading: ReadSettings
    writing: WriteSettings
    nodata: float | None = None
    dither: bool = False  # where rounding to integers would move flux
    masks_mark_missing: bool = False  # rather than invalid pixels
    integers_need_mask: bool = False  # since they cannot mark missing pixels by NaN
    saves_2d_mask: bool = False  # one plane, which applies to every plane of the image
    # For results that are maps: their layout, given the image's.
    map_layout: Callable[[Layout], Layout] | None = None
    writes: bool = True  # Otherwise only the reports are wanted.


@contextmanager
def opened(job: Job, task: Task) -> Iterator[FileImage]:
    if job.frames:
        source = images.open_sequence([frame.source for frame in job.frames], task.reading)
    else:
        source = images.open_image(job.source, task.reading)
    with source:
        masks = job.masks_read
        yield FileImage(source, task.reading, task.nodata, masks, task.masks_mark_missing, job.name)
