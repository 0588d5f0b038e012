"""Files that are compressed whole, as `.nii.gz` and `.fits.gz` are."""

import gzip
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from dictlearn_cli.io.seal import BLANK

# Denoised pixels hardly compress, however long gzip tries.
GZIP_LEVEL = 1


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


@contextmanager
def open_output(path: Path, name: str) -> Iterator[IO[bytes]]:
    """A file in which a writer may seek. It is compressed afterwards, if `name` ends in `.gz`."""
    with path.open("wb") as output:
        if not name.endswith(".gz"):
            yield output
            return
        with tempfile.TemporaryFile(dir=path.parent) as plain:
            yield plain
            plain.seek(0)
            with gzip.GzipFile(BLANK, "wb", GZIP_LEVEL, output, mtime=0) as zipped:
                shutil.copyfileobj(plain, zipped)
        # The seal belongs in gzip's comment. Python writes only a file name, which has the
        # same place and form, so the flag FNAME becomes FCOMMENT (RFC 1952).
        output.seek(3)
        output.write(b"\x10")
