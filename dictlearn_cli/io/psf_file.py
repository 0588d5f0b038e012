"""Reading a point-spread function from its name or its file."""

from pathlib import Path

from dictlearn_cli.arrays.psf import GivenPsf, drawn_psf
from dictlearn_cli.io.fingerprints import file_of
from dictlearn_cli.io.images import open_image
from dictlearn_cli.io.images.file_image import FileImage
from dictlearn_cli.io.images.reading import check_size
from dictlearn_cli.settings.deblurring import PSF_FORMS, named_psf
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import MAX_PIXELS


def load_psf(text: str) -> GivenPsf:
    if named := named_psf(text):
        return GivenPsf(drawn_psf(*named)[..., None], {})
    if text != "-" and not Path(file_of(text)).exists():
        raise InputError(f"the PSF {text} does not exist; give {PSF_FORMS}")
    with open_image(text) as image:
        layout, spacing = image.layout, FileImage(image, image.settings).spacing
        if layout.volume_count > 1:
            raise InputError(f"the PSF {text} has the axes {layout.axes}; give a plane or a volume")
        check_size(text, layout, MAX_PIXELS, layout.depth)
        pixels, alpha = image.planes(layout.volumes[0])
    pixels = pixels if alpha is None else pixels * (alpha / (alpha.max() or 1))
    # A small volume looks like a plane with channels, but a bare array of three axes is a volume.
    if len(layout.shape) == 3 and (layout.format == "npy" or layout.axes == "SYX"):
        order = {"SYX": (3, 1, 2, 0), "YXC": (1, 2, 3, 0)}.get(layout.axes, (0, 1, 2, 3))
        return GivenPsf(pixels.transpose(order), spacing)
    return GivenPsf(pixels[..., :1] if (pixels == pixels[..., :1]).all() else pixels, spacing)
