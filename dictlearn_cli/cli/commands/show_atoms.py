"""`dictlearn show-atoms`."""

from pathlib import Path

from dictlearn_cli.batch.planning import refuse_overwriting
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command
from dictlearn_cli.settings.patches import ImportSettings, MosaicSettings


@command(
    "DICTIONARY",
    example="dictlearn show-atoms dictionary.h5 -o atoms.png",
    files={"output": File("Picture, or - for a PNG on standard output.", default="atoms.png")},
    groups=[MosaicSettings, ImportSettings],
)
def show_atoms(call: Call) -> None:
    """Draw the atoms of a dictionary or a tuned denoiser."""
    source = call.arguments["dictionary"]
    refuse_overwriting([call.output], [Path(source), *call.reads])
    from dictlearn_cli.arrays.mosaic import draw_mosaic
    from dictlearn_cli.io.images import write_picture
    from dictlearn_cli.io.priors import load_for_viewing

    dictionary = load_for_viewing(source, call.settings(ImportSettings).patch_size)
    write_picture(call.output, draw_mosaic(dictionary, call.settings(MosaicSettings)))
    call.report.result(
        call.output,
        input=source,
        output=call.output,
        status="written",
        n_atoms=len(dictionary.atoms),
    )
