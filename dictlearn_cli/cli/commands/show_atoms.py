"""`dictlearn show-atoms`."""

from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command
from dictlearn_cli.settings.patches import MosaicSettings, ShapeSettings


@command(
    "DICTIONARY",
    example="dictlearn show-atoms dictionary.h5 -o atoms.png",
    files={"output": File("Picture, or - for a PNG on standard output.", default="atoms.png")},
    groups=[MosaicSettings, ShapeSettings],
)
def show_atoms(call: Call) -> None:
    """Draw the atoms of a dictionary or a tuned denoiser.

    Plain vectors are drawn as squares if their length is one, and otherwise as strips.
    """
    call.run.claim_output(call.arguments["dictionary"])
    from dictlearn_cli.tasks.viewing import draw_atoms

    size, drawing = call.settings(ShapeSettings).size, call.settings(MosaicSettings)
    draw_atoms(call.run, call.arguments["dictionary"], size, drawing)
