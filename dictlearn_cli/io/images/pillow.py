"""What the 8-bit formats that Pillow handles share: JPEG, WebP, AVIF, BMP and GIF."""

import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageSequence

from dictlearn_cli.io.images.animation import Animation
from dictlearn_cli.io.images.layout import Layout, picture_layout
from dictlearn_cli.io.images.orientation import take_orientation, upright, upright_size
from dictlearn_cli.io.stored_provenance import MARK
from dictlearn_cli.settings.files import ReadSettings

EXIF_PREFIX = b"Exif\0\0"
PILLOW_NAMES = {"icc": "icc_profile", "exif": "exif", "xmp": "xmp", "comment": "comment"}

# --max-pixels takes the place of Pillow's lower limit.
Image.MAX_IMAGE_PIXELS = None


class PillowFrames(Animation):
    """A picture or animation as grey or RGB, with alpha if anything is transparent."""

    converted = True

    def __init__(self, path: Path, format: str, settings: ReadSettings) -> None:
        super().__init__()
        self._image = image = Image.open(path, formats=[format.upper()])
        try:
            metadata = self.read_metadata(image)
            grey = _is_grey(image)
            self._ink_profile = metadata.pop("icc", None) if image.mode == "CMYK" else None
            alpha = image.has_transparency_data
            # A JPEG's further pictures are previews and gain maps, not frames.
            count = 1 if format == "jpeg" else getattr(image, "n_frames", 1)
            if count > 1:
                metadata["loop"] = image.info.get("loop")
                if image.height * image.width <= settings.max_pixels:
                    metadata["durations"], greys = map(list, zip(*_frames(image), strict=True))
                    grey = grey and all(greys)  # Each frame of a GIF has a palette.
            self._mode = ("L" if grey else "RGB") + "A" * alpha
            metadata |= {"bilevel": True} if image.mode == "1" else {}
            self._orientation = take_orientation(metadata)
            shape = (*upright_size(image.height, image.width, self._orientation), len(self._mode))
            self.layout = picture_layout(
                shape, "uint8", format, alpha=alpha, frames=count, metadata=metadata
            )
        except BaseException:
            image.close()
            raise

    @classmethod
    def read_metadata(cls, image: Any) -> dict[str, Any]:
        return metadata_of(image.info)

    def play(self) -> Iterator[np.ndarray]:
        for index in range(self.layout.frame_count):
            self._image.seek(index)
            image: Image.Image = self._image
            if self._ink_profile:
                image = inks_to_srgb(image, self._ink_profile)
            pixels = np.asarray(image if image.mode == self._mode else image.convert(self._mode))
            yield upright(pixels, self._orientation)

    def close(self) -> None:
        self._image.close()


def inks_to_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    """A CMYK picture as a colour-managed viewer shows it."""
    from PIL import ImageCms

    screen = ImageCms.createProfile("sRGB")
    return ImageCms.profileToProfile(image, io.BytesIO(profile), screen, outputMode="RGB") or image


def to_pillow(frame: np.ndarray, bilevel: bool = False) -> Image.Image:
    if bilevel:
        return Image.fromarray(frame[..., 0] > 0)
    return Image.fromarray(frame[..., 0] if frame.shape[2] == 1 else frame)


def is_local_edit(changed: np.ndarray) -> bool:
    """Whether most pixels are as they were read, as after `inpaint`."""
    return 2 * int(np.count_nonzero(changed)) < changed.size


def save(path: Path, layout: Layout, images: list[Image.Image], **options: Any) -> None:
    """Write frames with the layout's metadata, of which Pillow takes what the format can hold."""
    metadata = layout.metadata
    options |= pillow_options(metadata)
    if "dpi" in metadata and max(metadata["dpi"]) < 2**16:
        options["dpi"] = tuple(metadata["dpi"])
    if len(images) > 1:
        options |= {"save_all": True, "append_images": images[1:]}
        options["duration"] = metadata["durations"]
        # A GIF without a loop count plays once.
        if metadata["loop"] is not None or layout.format != "gif":
            options["loop"] = 1 if metadata["loop"] is None else metadata["loop"]
    # Given a real file, Pillow writes to its descriptor and does not notice a full disk.
    encoded = io.BytesIO()
    images[0].save(encoded, layout.format.upper(), **options)
    path.write_bytes(encoded.getbuffer())


def pillow_options(metadata: dict[str, Any]) -> dict[str, Any]:
    """The blocks of metadata, under the names that Pillow saves them by."""
    options = {name: metadata[key] for key, name in PILLOW_NAMES.items() if key in metadata}
    return options | ({"exif": EXIF_PREFIX + options["exif"]} if "exif" in options else {})


def metadata_of(info: dict[Any, Any]) -> dict[str, Any]:
    metadata: dict[str, Any] = {
        key: info[name]
        for key, name in PILLOW_NAMES.items()
        if info.get(name) and isinstance(info[name], bytes)
    }
    if comment := metadata.pop("comment", b"").partition(MARK)[0]:
        metadata["comment"] = comment
    if "exif" in metadata:
        metadata["exif"] = metadata["exif"].removeprefix(EXIF_PREFIX)
    dpi = [float(dots) for dots in info.get("dpi", ())]
    if dpi and all(0 < dots < math.inf for dots in dpi):
        metadata["dpi"] = dpi
    return metadata


def _frames(image: Image.Image) -> Iterator[tuple[float, bool]]:
    """For how many milliseconds each is shown, and whether it is grey. Only decoding it tells."""
    for frame in ImageSequence.Iterator(image):
        frame.load()
        # Pillow gives the later frames of a GIF as RGB, whatever their palettes.
        from_palette = image.format == "GIF" and frame.mode in ("RGB", "RGBA")
        grey = _all_grey(np.asarray(frame)) if from_palette else _is_grey(frame)
        yield frame.info.get("duration", 0), grey


def _is_grey(image: Image.Image) -> bool:
    """A palette of greys is no colour. It is read without decoding the pixels."""
    if image.mode == "P" and image.palette:
        layout = image.palette.rawmode or image.palette.mode
        return _all_grey(
            np.frombuffer(bytes(image.palette.palette), np.uint8).reshape(-1, len(layout))
        )
    return image.mode in ("1", "L", "LA")


def _all_grey(colours: np.ndarray) -> bool:
    return bool((colours[..., 1:3] == colours[..., :1]).all())
