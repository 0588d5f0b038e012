"""`dictlearn report`."""

from importlib.util import find_spec

from dictlearn_cli.batch.planning import refuse_overwriting
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command
from dictlearn_cli.io.atomic import write_bytes
from dictlearn_cli.io.streams import input_name
from dictlearn_cli.settings.errors import DictlearnError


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
    source = call.arguments["dictionary"]
    refuse_overwriting([call.output], [source, *call.reads])
    if find_spec("matplotlib") is None:
        raise DictlearnError(
            'report needs matplotlib; run pip install matplotlib, or pip install ".[plot]" in '
            "the dictlearn source folder"
        )

    from dictlearn_cli.compute.parallel import single_threaded_blas
    from dictlearn_cli.io.priors import load_for_viewing
    from dictlearn_cli.tasks.report.page import render_page

    with single_threaded_blas():
        page = render_page(input_name(source), load_for_viewing(source))
    write_bytes(call.output, page.encode(errors="backslashreplace"))
    call.report.result(call.output, input=source, output=call.output, status="written")
