"""What every task is handed beside its own settings: where to write, and whom to tell."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from dictlearn_cli.batch.planning import refuse_overwriting
from dictlearn_cli.batch.provenance import Paths, Provenance
from dictlearn_cli.io import ownership
from dictlearn_cli.io.side_files import SideFile, claim_side_files
from dictlearn_cli.settings.run import BatchSettings
from dictlearn_cli.settings.warning import warn


class Listener(Protocol):
    """Hears of results, messages and progress. `cli.reporter` says what each is for."""

    failures: int

    def result(self, text: str | os.PathLike[str], /, **record: Any) -> None: ...
    def record(self, **record: Any) -> None: ...
    def detail(self, message: str) -> None: ...
    def aside(self, message: str) -> None: ...
    def note(self, message: str) -> None: ...
    def failure(self, source: str | os.PathLike[str], message: str) -> None: ...
    def progress(
        self, total: int | None, unit: str, *, initial: int = 0
    ) -> AbstractContextManager[Any]: ...


@dataclass(frozen=True)
class Run:
    """One run of a command."""

    output: str  # as typed, so `-` and a trailing slash are still there
    threads: int
    scheduler: str | None  # of a Dask cluster
    provenance: Provenance
    report: Listener
    batch: BatchSettings = field(default_factory=BatchSettings)
    reads: tuple[str, ...] = ()  # files that flags name, which no output may replace
    overwrite: bool = False

    def claim(
        self,
        outputs: Paths,
        inputs: Paths,
        side_files: Mapping[Path, Mapping[Path, SideFile]] | None = None,
    ) -> bool:
        """Get leave to write `outputs`, before any work, by the rule of `io/ownership.py`.

        What is the user's raises an error; `--skip-existing` leaves it alone and gets False.
        `side_files` are those of each output that has any, by their targets.
        """
        try:
            ownership.claim(outputs, inputs, overwrite=self.overwrite)
            for image, sides in (side_files or {}).items():
                claim_side_files(sides, image, inputs, overwrite=self.overwrite)
        except ownership.NotOurs as error:
            if not self.batch.skip_existing:
                raise
            warn(f"it {error.reason}, so it is left alone; --overwrite replaces it", error.file)
            return False
        return True

    def claim_output(self, *inputs: Path | str) -> None:
        """For a command that makes its one output from the files that it was given."""
        refuse_overwriting([self.output], [*inputs, *self.reads])
        self.claim([self.output], inputs)
