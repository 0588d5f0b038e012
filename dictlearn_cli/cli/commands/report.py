"""`dictlearn report`."""

from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command


@command(
    "DICTIONARY",
    example="dictlearn report dictionary.h5 -o report.html",
    files={"output": File("The page, or - for standard output.", default="report.html")},
)
def report(call: Call) -> None:
    """Write an HTML page about a dictionary or a tuned denoiser.

    It shows the atoms, the training curves, atom usage, coherence and the settings, and needs no
    other file and no network.
    """
    call.run.claim_output(call.arguments["dictionary"])
    from dictlearn_cli.tasks.viewing import write_report

    write_report(call.run, call.arguments["dictionary"])
