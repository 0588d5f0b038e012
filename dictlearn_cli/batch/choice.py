"""Choosing where the work happens."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

from dictlearn_cli.batch.runner import LocalRunner, Runner
from dictlearn_cli.settings.errors import SettingsError


@contextmanager
def open_runner(
    threads: int,
    scheduler: str | None = None,
    *,
    reads: Sequence[Path] = (),
    writes: Path | None = None,
) -> Iterator[Runner]:
    """Local threads, or the cluster of `scheduler`.

    Before any work, a cluster's workers must see the files that the tasks will read, and the
    folder that they will write into.
    """
    if scheduler is None:
        with closing(LocalRunner(threads)) as runner:
            yield runner
        return
    if find_spec("distributed") is None:
        raise SettingsError(
            'scheduler needs Dask; in the dictlearn source folder, run pip install ".[cluster]"'
        )
    from dictlearn_cli.batch.cluster import connect

    with connect(scheduler, reads, writes) as cluster:
        yield cluster
