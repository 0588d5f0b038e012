"""`dictlearn reconstruct`."""

from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import IMAGE_OUTPUT, command
from dictlearn_cli.settings.encoding import RebuildSettings
from dictlearn_cli.settings.files import LimitSettings, WriteSettings
from dictlearn_cli.settings.run import BatchSettings


@command(
    "CODES",
    example="dictlearn reconstruct codes.h5 -o rebuilt/",
    files={"output": IMAGE_OUTPUT},
    groups=[RebuildSettings, WriteSettings, LimitSettings, BatchSettings],
)
def reconstruct(call: Call) -> None:
    """Rebuild images from a codes file.

    Each gets its original name, type and metadata. Coded patches become a patch file, and
    vectors a matrix.
    """
    from dictlearn_cli.tasks.reconstruct import reconstruct_files

    writing, limit = call.settings(WriteSettings), call.settings(LimitSettings).max_pixels
    fill = call.settings(RebuildSettings).fill
    reconstruct_files(call.run, call.arguments["codes"], writing, limit, fill)
