"""`dictlearn compare`."""

from dataclasses import asdict

from dictlearn_cli.batch.planning import refuse_overwriting
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.trials import CompareSettings


@command(
    "REFERENCE IMAGE",
    example="dictlearn compare photo.png clean.png\n"
    "dictlearn compare photo.png clean.png -o side-by-side.png",
    files={
        "output": File(
            "Also write a picture of both and their difference, each with an enlarged crop. "
            "Of a stack it shows the middle plane."
        )
    },
    groups=[CompareSettings, ReadSettings],
)
def compare(call: Call) -> None:
    """Measure PSNR and SSIM against a reference."""
    from dictlearn_cli.io.images import open_image, write_picture
    from dictlearn_cli.tasks.compare import score

    settings, reading = call.settings(CompareSettings), call.settings(ReadSettings)
    paths, output = call.arguments, call.file("output")
    if output is not None:
        refuse_overwriting([output], [*paths.values(), *call.reads])
    with (
        open_image(paths["reference"], reading) as reference,
        open_image(paths["image"], reading) as image,
    ):
        for each in (reference, image):
            call.report.detail(f"{each.path}: {each.layout.describe()}")
        scores = score(reference, image, settings.peak)
        types = {reference.layout.dtype, image.layout.dtype}
        if types == {"uint8", "uint16"}:
            call.report.warn("one image has 8 bits and one 16; values are compared as they are")
        if output is not None:
            from dictlearn_cli.tasks.side_by_side import draw_side_by_side

            middle = reference.layout.plane_count // 2
            planes = reference.plane(middle).pixels, image.plane(middle).pixels
            write_picture(output, draw_side_by_side(*planes, str(scores), settings.centre))
    text = str(scores) if output is None else f"{scores}\n{output}"
    call.report.result(text, **paths, **asdict(scores), output=output)
