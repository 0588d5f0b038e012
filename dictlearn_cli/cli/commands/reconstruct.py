"""`dictlearn reconstruct`."""

from typing import TYPE_CHECKING

from dictlearn_cli.batch import planning
from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.runner import open_runner
from dictlearn_cli.batch.selection import IMAGE_OUTPUT, announce, is_due
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import command
from dictlearn_cli.settings.files import LimitSettings, WriteSettings
from dictlearn_cli.settings.run import BatchSettings

if TYPE_CHECKING:
    from dictlearn_cli.io.codes_file import CodesReader


@command(
    "CODES",
    example="dictlearn reconstruct codes.h5 -o rebuilt/",
    files={"output": IMAGE_OUTPUT},
    groups=[WriteSettings, LimitSettings, BatchSettings],
)
def reconstruct(call: Call) -> None:
    """Rebuild images from a codes file.

    Each gets its original name, type and metadata. Coded patches become a patch file.
    """
    from dictlearn_cli.io.codes_file import open_codes
    from dictlearn_cli.tasks.reconstruct import Rebuilding, rebuild

    limit, dtype = call.settings(LimitSettings).max_pixels, call.settings(WriteSettings).dtype
    with open_codes(call.arguments["codes"]) as codes, open_runner(call.threads) as runner:
        due = _due(call, codes)
        with call.report.progress(len(due), "file") as bar:
            for outcome in runner.map(rebuild, due, Rebuilding(codes, dtype, limit)):
                _, job = outcome.item
                if outcome.error is not None:
                    call.report.failure(job.name, outcome.error)
                else:
                    if outcome.value is not None:
                        call.report.detail(f"{job.name}: {outcome.value.describe()}")
                    announce(call, job, "written")
                bar.update()


def _due(call: Call, codes: "CodesReader") -> list[tuple[str, Job]]:
    from dictlearn_cli.tasks.reconstruct import plan_outputs

    planned = plan_outputs(codes, call.output)
    planning.refuse_overwriting((job.target for _, job in planned), [codes.path, *call.reads])
    shard = planning.take_shard(planned, call.settings(BatchSettings).shard)
    return [(key, job) for key, job in shard if is_due(call, job, [codes.path])]
