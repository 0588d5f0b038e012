"""Showing a dictionary to people and to other programs."""

from importlib.util import find_spec

from dictlearn_cli.arrays.mosaic import draw_mosaic
from dictlearn_cli.batch.request import Request
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.io.atomic import write_bytes
from dictlearn_cli.io.dictionary_file import load_dictionary
from dictlearn_cli.io.foreign_atoms import export_atoms, size_to_import
from dictlearn_cli.io.images import write_picture
from dictlearn_cli.io.priors import load_for_viewing
from dictlearn_cli.io.streams import input_name
from dictlearn_cli.settings.errors import DictlearnError
from dictlearn_cli.settings.patches import ImportSettings, MosaicSettings


def export_file(request: Request, source: str) -> None:
    dictionary = load_dictionary(source)
    export_atoms(request.output, dictionary)
    if size := size_to_import(request.output, dictionary):
        request.report.note(f"rows keep no shape; read these back with --patch-size {size}")
    request.report.result(
        request.output,
        input=source,
        output=request.output,
        status="written",
        n_atoms=len(dictionary.atoms),
        patch_shape=dictionary.patch_shape,
    )


def draw_atoms(request: Request, source: str) -> None:
    dictionary = load_for_viewing(source, request.settings(ImportSettings).patch_size)
    write_picture(request.output, draw_mosaic(dictionary, request.settings(MosaicSettings)))
    request.report.result(
        request.output,
        input=source,
        output=request.output,
        status="written",
        n_atoms=len(dictionary.atoms),
    )


def write_report(request: Request, source: str) -> None:
    if find_spec("matplotlib") is None:
        raise DictlearnError(
            'report needs matplotlib; run pip install matplotlib, or pip install ".[plot]" in '
            "the dictlearn source folder"
        )

    from dictlearn_cli.tasks.report.page import render_page

    with single_threaded_blas():
        page = render_page(input_name(source), load_for_viewing(source))
    write_bytes(request.output, page.encode(errors="backslashreplace"))
    request.report.result(request.output, input=source, output=request.output, status="written")
