"""What a task is asked to do, and whom it tells. The command line provides both."""

from typing import Any, Protocol

from dictlearn_cli.batch.provenance import Provenance
from dictlearn_cli.batch.run import Listener as Listener
from dictlearn_cli.settings.fields import Group as Group


class Request(Protocol):
    """Settings and paths. `cli.call` says how they resolve."""

    @property
    def report(self) -> Listener: ...
    @property
    def output(self) -> str: ...
    @property
    def reads(self) -> tuple[str, ...]: ...
    @property
    def threads(self) -> int: ...
    @property
    def provenance(self) -> Provenance: ...
    def settings(self, group: type[Group]) -> Group: ...
    def file(self, name: str) -> Any: ...
