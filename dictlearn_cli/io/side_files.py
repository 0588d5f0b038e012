"""The files beside an image that place it on a map. Each is copied beside the image's output.

They have no room for a seal, since programs read them to their end. The output's provenance lists
their hashes instead, so a side file is ours if the image beside it says so.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from dictlearn_cli.io import ownership
from dictlearn_cli.io.atomic import write_bytes
from dictlearn_cli.io.damage import reporting_damage
from dictlearn_cli.io.formats import IMAGE_FORMATS, format_of_name, split_dataset
from dictlearn_cli.io.provenance import stored_record
from dictlearn_cli.io.seal import State
from dictlearn_cli.settings.errors import DictlearnError

KEY = "side_files"  # in the provenance
# The names that GDAL looks for: a world file in three spellings, MapInfo's, a projection, its own
# notes and mask, and a satellite's RPC coefficients and data. `.tif` has the `short` form `.tf`.
PATTERNS = (
    *("{stem}{short}w", "{name}w", "{stem}.wld", "{stem}.tab", "{stem}.prj"),
    *("{name}.aux.xml", "{name}.msk", "{stem}.rpb", "{stem}_rpc.txt", "{stem}.imd"),
)
_ENDINGS = tuple(pattern.rpartition("}")[2] for pattern in PATTERNS)
_STATISTICS = re.compile(
    rb'\s*(<MDI key="STATISTICS_[^>]*>[^<]*</MDI>|<Histograms>.*?</Histograms>)', re.DOTALL
)
_BANDS = re.compile(rb"\s*<PAMRasterBand\b[^>]*?(/>|>.*?</PAMRasterBand>)", re.DOTALL)
_EMPTY_ELEMENTS = re.compile(rb"\s|</?(PAMDataset|PAMRasterBand|Metadata)\b[^>]*>|<\?.*?\?>")


class SideFile(NamedTuple):
    source: Path
    pattern: str
    for_map: bool = False  # The output lies where the image does, but has other values.

    def contents(self) -> bytes:
        """What stays true. GDAL's statistics are those of the old pixels.

        The scale, nodata value and colours of the bands would falsify a map of scores.
        """
        return (_BANDS if self.for_map else _STATISTICS).sub(b"", self.source.read_bytes())

    def beside(self, image: Path) -> Path:
        return _named(self.pattern, image)


class SideFileFinder:
    """It lists each folder once, as asking for every possible name would slow a large batch."""

    def __init__(self, *, for_maps: bool) -> None:
        self._for_maps = for_maps
        self._folders: dict[str, dict[str, str]] = {}

    def __call__(self, image: Path) -> tuple[SideFile, ...]:
        if ":" in str(image):  # They place the first image of a container.
            file, part = split_dataset(image)
            image = file if part == "/0" else image
        folder = os.path.dirname(image)  # noqa: PTH120  (quicker)
        if folder not in self._folders:
            self._folders[folder] = {}
            with suppress(OSError):
                names = os.listdir(folder or ".")  # noqa: PTH208  (quicker)
                self._folders[folder] = {
                    n.lower(): n for n in names if n.lower().endswith(_ENDINGS)
                }
        if not (present := self._folders[folder]) or not can_have_side_files(image):
            return ()
        wanted = {pattern: _named(pattern, image).name.lower() for pattern in PATTERNS}
        found = [
            SideFile(image.with_name(present[name]), pattern, self._for_maps)
            for pattern, name in wanted.items()
            if name in present
        ]
        return tuple(filter(_says_something, found))


def can_have_side_files(image: Path) -> bool:
    """Whether programs for maps look for them beside a file of this name."""
    format = format_of_name(image.name)
    return format == "tiff" or bool(format and IMAGE_FORMATS[format].capacity)


def claim_side_files(
    sides: Mapping[Path, SideFile], image: Path, inputs: Sequence[Path | str], *, overwrite: bool
) -> None:
    """As `ownership.claim`, for the side files of the output `image`, given by their targets."""
    listed = _listed(image) if sides else {}
    for target, side in sides.items():
        harmless = (None, _digest_of(b""), listed.get(target), _digest(side.contents))
        if not overwrite and _digest(target.read_bytes) not in harmless:
            raise ownership.NotOurs(target, State.CHANGED if target in listed else State.FOREIGN)
        ownership.claim([target], inputs, overwrite=True)


@contextmanager
def writing_side_files(
    sides: Mapping[Path, SideFile], image: Path, inputs: Sequence[Path]
) -> Iterator[dict[str, Any]]:
    """Gives what the provenance of `image` has to say, and copies them once it is written.

    Those that an earlier run wrote and the input no longer has would misplace it, and are removed.
    """
    listed, contents = _listed(image), {}
    for target, side in sides.items():
        with reporting_damage(side.source):
            contents[target] = side.contents()
    hashes = {sides[target].pattern: _digest_of(text) for target, text in contents.items()}
    yield {KEY: hashes} if hashes else {}
    for target, text in contents.items():
        write_bytes(target, text)
    for path in listed.keys() - sides.keys():
        if _digest(path.read_bytes) == listed[path] and not any(
            map(path.samefile, filter(Path.exists, inputs))
        ):
            path.unlink()


def _listed(image: Path) -> dict[Path, str]:
    with suppress(DictlearnError, KeyError, TypeError):  # There is no such image, or no list.
        hashes = (stored_record(image) or {})[KEY] if image.is_file() else {}
        return {
            _named(pattern, image): hashes[pattern] for pattern in PATTERNS if pattern in hashes
        }
    return {}


def _named(pattern: str, image: Path) -> Path:
    short = (image.suffix[:2] + image.suffix[-1:]).lower()
    return image.with_name(pattern.format(stem=image.stem, name=image.name, short=short))


def _says_something(side: SideFile) -> bool:
    """A viewer leaves an `.aux.xml` of statistics alone beside any image that it has shown."""
    try:
        return bool(_EMPTY_ELEMENTS.sub(b"", side.contents()))
    except OSError:
        return side.source.is_file()  # Its image then fails with the cause.


def _digest(read: Callable[[], bytes]) -> str | None:
    """None if there is no such file; one that cannot be read is like no other."""
    try:
        return _digest_of(read())
    except FileNotFoundError:
        return None
    except OSError:
        return repr(read)  # It names the file.


def _digest_of(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:16]
