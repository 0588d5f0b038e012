"""Copying an image file whose pixels did not change, so that they are not encoded a second time.

The copy differs from the original only in its provenance, which `add_provenance` then puts in.
"""

import re
import shutil
from pathlib import Path

from dictlearn_cli.io.images.directories import ASCII, Directories, Tag
from dictlearn_cli.io.stored_provenance import MARK, PNG_KEYWORD, provenance_line
from dictlearn_cli.io.truncation import SOFTWARE_TAG

_LINE = re.escape(MARK) + rb"[ -~]*\n"
# The provenance of an earlier run, with the segment, chunk or comment around it.
OLD_PROVENANCE = {
    "jpeg": rb"\xff\xfe.." + _LINE,
    "png": rb"....tEXt" + PNG_KEYWORD + _LINE + rb"....",
    "webp": rb"dlpv...." + _LINE + rb"\0?\Z",
    "gif": rb"!\xfe." + re.escape(MARK) + rb"[ -\xff\x01-\x1f]*\0(?=;\Z)",
    "pnm": rb"(?<=\AP\d\n)# " + _LINE,
    "avif": rb"....free" + _LINE,
    "heic": rb"....free" + _LINE,
    "bmp": _LINE + rb"\Z",
    "npy": _LINE + rb"\Z",
}
PNG_END, GIF_END = b"IEND\xaeB`\x82", b";"


def copy_verbatim(source: Path, target: Path, format: str, provenance: str | None) -> None:
    """A TIFF gets its provenance here, as it does from its writer."""
    if format == "tiff":
        shutil.copyfile(source, target)
        _set_software_tag(target, provenance_line(provenance))
        return
    contents = source.read_bytes()
    if format == "png":
        contents = contents.rpartition(PNG_END)[0] + PNG_END
    elif format == "webp":
        contents = contents[: 8 + int.from_bytes(contents[4:8], "little")]
    elif format == "gif":
        from dictlearn_cli.io.images.gif import end_of_blocks

        contents = contents[: end_of_blocks(contents)] + GIF_END
    elif format == "pnm":  # The provenance goes on the line after the magic number.
        contents = contents[:2] + b"\n" + contents[3:]
    if MARK in contents:
        contents = re.sub(OLD_PROVENANCE[format], b"", contents, count=1, flags=re.DOTALL)
    target.write_bytes(contents)


def _set_software_tag(path: Path, line: bytes) -> None:
    """Put `line` before the name of the input's program, in a new directory of the first page."""
    from dictlearn_cli.io.images.tiff.page_tags import OWN_SOFTWARE

    with path.open("r+b") as stream:
        file = Directories(stream)
        first, *others = (offset for offset, _ in file.pages())
        entries = file.entries(first)
        old = b"".join(file.value(entry) for entry in entries if entry.code == SOFTWARE_TAG)
        text = line + OWN_SOFTWARE.sub(b"", old).rstrip(b"\0") + b"\0"
        kept = [entry for entry in entries if entry.code != SOFTWARE_TAG]
        file.set_pages([file.append([Tag(SOFTWARE_TAG, ASCII, len(text), text)], kept), *others])
