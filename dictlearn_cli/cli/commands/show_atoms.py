"""`dictlearn show-atoms`."""

from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command
from dictlearn_cli.settings.patches import MontageSettings, ShapeSettings


@command(
    "DICTIONARY",
    example="dictlearn show-atoms dictionary.h5 -o atoms.png",
    files={"output": File("An image, or - for a PNG on standard output.", default="atoms.png")},
    groups=[MontageSettings, ShapeSettings],
)
def show_atoms(call: Call) -> None:
    """Draw the atoms of a dictionary or a tuned denoiser.

    Plain vectors are drawn as squares if their length is a square number, and otherwise as strips.
    Spectra (patch-size 1) are drawn as curves, and with --patch-size 1 so are plain vectors.
    """
    call.run.claim_output(call.arguments["dictionary"])
    from dictlearn_cli.tasks.viewing import draw_atoms

    size, montage = call.settings(ShapeSettings).size, call.settings(MontageSettings)
    draw_atoms(call.run, call.arguments["dictionary"], size, montage)
