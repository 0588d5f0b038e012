"""A plugin with which pydicom decodes the JPEG family through imagecodecs.

pydicom's own plugins for lossless and 12-bit JPEG need further libraries, one of them GPL.
"""

from typing import Any

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder

NAME = "dictlearn"
SYNTAXES = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)


def plugin_for(syntax: uid.UID) -> str:
    """The name under which pydicom knows the plugin; empty for a syntax that needs none."""
    return NAME if syntax in _SUPPORTED else ""


def is_available(syntax: str) -> bool:
    return True


def decode_frame(encoded: bytes, runner: Any) -> bytes:
    """The samples of each pixel side by side. pydicom sees to their sign and colour space."""
    syntax = runner.transfer_syntax
    if syntax in uid.JPEG2000TransferSyntaxes:
        pixels = imagecodecs.jpeg2k_decode(encoded)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    elif syntax in uid.JPEGLSTransferSyntaxes:
        pixels = imagecodecs.jpegls_decode(encoded)
    else:
        # The same space on both sides, so that nothing is converted.
        space = "RGB" if runner.samples_per_pixel == 3 else None
        pixels = imagecodecs.jpeg_decode(encoded, colorspace=space, outcolorspace=space)
    runner.set_option("planar_configuration", 0)
    return pixels.astype(runner.pixel_dtype).tobytes()


_SUPPORTED = [syntax for syntax in SYNTAXES if "Multi-component" not in syntax.name]
for _syntax in _SUPPORTED:
    get_decoder(_syntax).add_plugin(NAME, (__name__, decode_frame.__name__))
