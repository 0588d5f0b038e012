"""The work of `show-atoms` and `report`."""

from importlib.util import find_spec

from dictlearn_cli.arrays.montage import draw_montage
from dictlearn_cli.batch.run import Run
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.io.atomic import write_bytes
from dictlearn_cli.io.images import write_picture
from dictlearn_cli.io.priors import in_shape, load_for_viewing
from dictlearn_cli.io.streams import input_name
from dictlearn_cli.settings.errors import DictlearnError
from dictlearn_cli.settings.patches import MontageSettings


def draw_atoms(
    run: Run, source: str, size: tuple[int, ...] | None, montage: MontageSettings
) -> None:
    dictionary = in_shape(load_for_viewing(source, size), size, source)
    write_picture(run.output, draw_montage(dictionary, montage))
    run.report.result(
        run.output,
        input=source,
        output=run.output,
        status="written",
        n_atoms=len(dictionary.atoms),
    )


def write_report(run: Run, source: str) -> None:
    if find_spec("matplotlib") is None:
        raise DictlearnError(
            'report needs matplotlib; run pip install matplotlib, or pip install ".[plot]" in '
            "the dictlearn source folder"
        )

    from dictlearn_cli.tasks.report.page import render_page

    with single_threaded_blas():
        page = render_page(input_name(source), load_for_viewing(source))
    write_bytes(run.output, page.encode(errors="backslashreplace"))
    run.report.result(run.output, input=source, output=run.output, status="written")
