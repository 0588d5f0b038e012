"""A quick look at every page of a TIFF. Having tifffile parse them takes several times as long."""

import struct
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tifffile import FILETYPE, TiffFile

from dictlearn_cli.io.fingerprints import FileState, file_states
from dictlearn_cli.io.images.directories import Directories, Entry, Tag

SUBFILE_TYPE = 254
# The kind of page, its size, bits, compression, photometric, orientation, samples, strips,
# predictor, palette, tiles and the kinds of samples.
READING_TAGS = frozenset(
    [SUBFILE_TYPE, 256, 257, 258, 259, 262, 274, 277, 278, 284, 317, 320, 322, 323, 338, 339]
)


class Survey(NamedTuple):
    alike: bool  # whether all pages can be read by the tags of the first
    images: list[int]  # the numbers of the pages at full resolution
    masks: list[int]  # and of the masks at full resolution


def survey(file: TiffFile) -> Survey:
    (state,) = file_states([file.filehandle.path])
    return _survey(state)


def subfile_type(file: Directories, entries: list[Entry]) -> int:
    """The flags that say whether a page is a mask or a reduced copy."""
    tags = (Tag(*one[:3], file.value(one)) for one in entries if one.code == SUBFILE_TYPE)
    return sum(int(sum(tag.numbers(file.order))) for tag in tags)


@lru_cache(maxsize=4)  # The mask of a stack is opened again for each plane.
def _survey(state: FileState) -> Survey:
    kinds, images, masks = set(), list[int](), list[int]()
    # A broken page is reported when it is read.
    with Path(state.path).open("rb") as stream, suppress(struct.error):
        file = Directories(stream)
        for number, (_, entries) in enumerate(file.pages()):
            tags = [Tag(*one[:3], file.value(one)) for one in entries if one.code in READING_TAGS]
            kinds.add(hash(tuple(tags)))
            flags = subfile_type(file, entries)
            if not flags & FILETYPE.REDUCEDIMAGE:
                (masks if flags & FILETYPE.MASK else images).append(number)
    return Survey(len(kinds) == 1, images, masks)
