"""What a DICOM header says about its samples, and the header of an output.

An output is a derived image (PS3.3 C.7.6.1.1.2): a new instance, in a new series of the same
study. Its UIDs are hashes, so every run gives the same, and the slices of a series share a new one.
"""

import hashlib
import json
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.multival import MultiValue
from pydicom.valuerep import format_number_as_ds

from dictlearn_cli.io.images.calibration import step_in
from dictlearn_cli.io.images.frames import Frame, Writing
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.scaling import Scaling
from dictlearn_cli.io.stored_provenance import KEY, provenance_line
from dictlearn_cli.settings.errors import InputError

PIXEL_KEYWORDS = {"": "PixelData", "float32": "FloatPixelData", "float64": "DoubleFloatPixelData"}
# What shows the old pixels, or describes their values or their encoding.
STALE = (
    *PIXEL_KEYWORDS.values(),
    *("IconImageSequence", "HistogramSequence", "DigitalSignaturesSequence"),
    *("MACParametersSequence", "ExtendedOffsetTable", "ExtendedOffsetTableLengths"),
    *("EncapsulatedPixelDataValueTotalLength", "DataSetTrailingPadding"),
    *("SmallestImagePixelValue", "LargestImagePixelValue"),
    *("SmallestPixelValueInSeries", "LargestPixelValueInSeries"),
)
PADDING = ("PixelPaddingValue", "PixelPaddingRangeLimit")
RESCALE = "PixelValueTransformationSequence"  # the functional group that holds it
LOSSY_SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
WORD_BYTES = {"OW": 2, "OF": 4, "OL": 4, "OD": 8, "OV": 8}  # of the binary value representations
# A Secondary Capture image must have these, but they may be empty (PS3.3 A.8.1).
UNKNOWN = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime"),
    *("ReferringPhysicianName", "StudyID", "AccessionNumber", "SeriesNumber", "InstanceNumber"),
    "PatientOrientation",
)
DESCRIPTION_LETTERS, DERIVATION_LETTERS = 64, 1024  # the limits of a Long String and a Short Text


class Padding(NamedTuple):
    """The stored values that mark pixels outside the image."""

    value: int
    limit: int

    def covers(self, stored: np.ndarray) -> np.ndarray:
        return (min(self) <= stored) & (stored <= max(self))

    def applied(self, stored: np.ndarray, padded: np.ndarray, scaling: Scaling) -> np.ndarray:
        """Pad those pixels. Any other that was rounded to padding gets the next value beside it."""
        beside = max(self) + 1 if max(self) < scaling.limits[1] else min(self) - 1
        moved = np.where(self.covers(stored), beside, stored)
        return np.where(padded, self.value, moved).astype(stored.dtype)


def of_frame(dataset: Any, index: int, macro: str) -> Any:
    """Where a frame's attributes of one kind are: in a functional group, or at the top."""
    places = ("PerFrameFunctionalGroupsSequence", index), ("SharedFunctionalGroupsSequence", 0)
    for keyword, at in places:
        if at < len(groups := dataset.get(keyword) or ()) and groups[at].get(macro):
            return groups[at].get(macro)[0]
    return dataset


def scaling_of(dataset: Any, index: int) -> Scaling:
    rescale = of_frame(dataset, index, RESCALE)
    slope, intercept = rescale.get("RescaleSlope") or 1, rescale.get("RescaleIntercept") or 0
    if "BitsStored" not in dataset or any(PIXEL_KEYWORDS[f"float{n}"] in dataset for n in (32, 64)):
        return Scaling(f"float{dataset.BitsAllocated}", float(slope), float(intercept))
    stored = f"{'' if dataset.PixelRepresentation else 'u'}int{max(dataset.BitsAllocated, 8)}"
    return Scaling(stored, float(slope), float(intercept), dataset.BitsStored)


def scaling_to_hold(dataset: Any, index: int, values: np.ndarray) -> Scaling:
    """A PET frame's slope just fits its brightest pixel, so it grows with a sharpened peak."""
    scaling = scaling_of(dataset, index)
    groups = dataset.get("PerFrameFunctionalGroupsSequence") or ()
    has_own = index < len(groups) and RESCALE in groups[index]
    has_own |= (dataset.get("NumberOfFrames") or 1) == 1
    if has_own and scaling.slope != 1 and (larger := scaling.holding(values.ravel())) != scaling:
        of_frame(dataset, index, RESCALE).RescaleSlope = format_number_as_ds(float(larger.slope))
    return scaling_of(dataset, index)


def padding_of(dataset: Any) -> Padding | None:
    if "BitsStored" not in dataset or not isinstance(dataset.get(PADDING[0]), int):
        return None
    numbers = [at for at in map(dataset.get, PADDING) if isinstance(at, int)]
    # Scanners often write it unsigned where the pixels are signed.
    numbers = np.array(numbers).astype(scaling_of(dataset, 0).stored).tolist()
    return Padding(numbers[0], numbers[-1])


def derived_header(dataset: Any, layout: Layout, writing: Writing) -> Any:
    """Turn the input's dataset into the output's, without pixels."""
    syntax, palette = (
        dataset.file_meta.TransferSyntaxUID,
        "PALETTE" in dataset.PhotometricInterpretation,
    )
    stored = layout.dtype if palette else scaling_of(dataset, 0).stored
    if writing.settings.dtype not in (None, stored):
        raise InputError(
            f"{writing.shown}: a DICOM image keeps the type of its kind, here {stored}; "
            "leave dtype out, or name a .tif output"
        )
    for keyword in (*STALE, "BitsStored") if np.dtype(stored).kind == "f" else STALE:
        dataset.pop(keyword, None)
    if not syntax.is_little_endian:
        _make_little_endian(dataset)
    if palette:
        for keyword in [*dataset.dir("PaletteColor"), *PADDING]:
            dataset.pop(keyword, None)
        _set_samples(dataset, stored, colour=True)
    elif dataset.SamplesPerPixel == 3:
        dataset.PhotometricInterpretation, dataset.PlanarConfiguration = "RGB", 0
    dataset.BitsAllocated = max(dataset.BitsAllocated, 8)
    if syntax in LOSSY_SYNTAXES:
        dataset.LossyImageCompression = "01"

    source = Dataset()
    source.ReferencedSOPClassUID = dataset.setdefault(
        "SOPClassUID", uid.SecondaryCaptureImageStorage
    ).value
    source.ReferencedSOPInstanceUID = dataset.get("SOPInstanceUID")
    dataset.SourceImageSequence = [source]
    # The elements tell, since a compressed file may be implicit whatever its syntax says.
    implicit = any(element.is_raw and element.is_implicit_VR for element in dataset.elements())
    _identify(dataset, writing, implicit=implicit)
    return dataset


def new_header(
    layout: Layout, frames: Iterator[Frame], writing: Writing, scratch: Path
) -> tuple[Any, Iterator[Frame]]:
    """A Secondary Capture image of nobody, and the frames again, which were read to make it."""
    colour = layout.colour and layout.frame_shape[2] == 3 and layout.dtype == "uint8"
    if layout.channels + layout.alpha > 1 and not colour:
        raise InputError(
            f"{writing.shown}: DICOM holds grey, or 8-bit RGB without alpha; name a .tif output"
        )
    spool = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115  (closed with its mapping, below)
    with spool:
        spool.writelines(frame[:].data for frame in frames)
        spool.flush()
        pixels = np.memmap(
            spool, layout.dtype, "r", shape=(layout.frame_count, *layout.frame_shape)
        )
    scaling = _scaling_for(pixels, layout, writing)

    dataset = Dataset()
    for keyword in UNKNOWN:
        setattr(dataset, keyword, None)
    dataset.SOPClassUID = _capture_class(layout.frame_count, scaling.stored, colour)
    dataset.Modality, dataset.ConversionType = "OT", "WSD"  # other; made on a workstation
    # There is no study to join, so it is named after its contents.
    dataset.StudyInstanceUID = _uid(hashlib.sha256(pixels.data).hexdigest(), layout.shape)
    dataset.SOPInstanceUID = dataset.SeriesInstanceUID = dataset.StudyInstanceUID
    dataset.Rows, dataset.Columns = layout.height, layout.width
    _set_samples(dataset, scaling.stored, colour)
    if layout.metadata.get("shown_inverted"):
        dataset.PhotometricInterpretation = "MONOCHROME1"
    if layout.frame_count > 1:
        dataset.NumberOfFrames = layout.frame_count
    if (scaling.slope, scaling.intercept) != (1, 0):
        dataset.RescaleSlope, dataset.RescaleIntercept = map(format_number_as_ds, scaling[1:3])
        dataset.RescaleType = "US"  # unspecified
    if layout.nodata is not None and scaling.stored == layout.dtype and not colour:
        kind = "SS" if dataset.PixelRepresentation else "US"
        dataset.add_new(PADDING[0], kind, int(layout.nodata))
    if all(steps := [step_in(layout.metadata, axis, "millimeter") or 0.0 for axis in "YX"]):
        dataset.PixelSpacing = list(map(format_number_as_ds, steps))
    if depth := step_in(layout.metadata, "Z", "millimeter"):
        dataset.SpacingBetweenSlices = format_number_as_ds(depth)
    if layout.size("T") == layout.frame_count > 1 and (
        interval := step_in(layout.metadata, "T", "millisecond")
    ):
        dataset.FrameTime, dataset.FrameIncrementPointer = (
            format_number_as_ds(interval),
            "FrameTime",
        )
    _identify(dataset, writing, implicit=False)
    return dataset, iter(pixels)


def _scaling_for(pixels: np.ndarray, layout: Layout, writing: Writing) -> Scaling:
    """Samples have up to 16 bits. Wider ones are spread over those, as in a PET image."""
    if layout.dtype in ("uint8", "int8", "uint16", "int16"):
        return Scaling(layout.dtype)
    low, high = float(pixels.min()), float(pixels.max())
    if not np.isfinite([low, high]).all():
        raise InputError(f"{writing.shown}: DICOM cannot hold NaN or infinity; name a .tif output")
    levels = np.iinfo(np.uint16).max
    whole = high - low <= levels and not any((frame % 1).any() for frame in pixels)
    return Scaling("uint16", 1.0 if whole else (high - low) / levels or 1.0, low)


def _capture_class(frames: int, stored: str, colour: bool) -> uid.UID:
    if frames == 1:
        return uid.SecondaryCaptureImageStorage
    if colour:
        return uid.MultiFrameTrueColorSecondaryCaptureImageStorage
    if np.dtype(stored).itemsize == 1:
        return uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage
    return uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage


def _set_samples(dataset: Any, stored: str, colour: bool) -> None:
    limits = np.iinfo(stored)
    dataset.BitsAllocated = dataset.BitsStored = limits.bits
    dataset.HighBit, dataset.PixelRepresentation = limits.bits - 1, int(limits.min < 0)
    dataset.SamplesPerPixel = 3 if colour else 1
    dataset.PhotometricInterpretation = "RGB" if colour else "MONOCHROME2"
    if colour:
        dataset.PlanarConfiguration = 0


def _identify(dataset: Any, writing: Writing, *, implicit: bool) -> None:
    """Give new UIDs, and say how the image was made."""
    record = json.loads(writing.provenance or "{}")
    # These are the same for every file of a run.
    run = [record.get(key) for key in ("version", "command", "settings", "dictionary_sha256")]
    series = dataset.get("SeriesInstanceUID") or dataset.get("SOPInstanceUID")
    dataset.SeriesInstanceUID = _uid("series", series, run)
    dataset.SOPInstanceUID = _uid("instance", dataset.get("SOPInstanceUID"), record)

    kinds = dataset.get("ImageType") or []
    kinds = list(kinds) if isinstance(kinds, MultiValue) else [kinds]
    dataset.ImageType = ["DERIVED", *(kinds[1:] or ["SECONDARY"])]
    for element in dataset.iterall() if "SharedFunctionalGroupsSequence" in dataset else ():
        if element.keyword == "FrameType" and element.VM > 1:
            element.value = ["DERIVED", *element.value[1:]]
    work = f"{KEY} {record.get('command', '')}".strip()
    earlier = dataset.get("DerivationDescription")
    dataset.DerivationDescription = "; ".join(filter(None, (earlier, work)))[-DERIVATION_LETTERS:]
    title = (dataset.get("SeriesDescription") or "")[: DESCRIPTION_LETTERS - len(work) - 3]
    dataset.SeriesDescription = f"{title} ({work})" if title else work

    dataset.preamble = bytes(128)  # The input's may be a TIFF header, whose offsets no longer hold.
    dataset.file_meta = meta = FileMetaDataset()
    meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
    meta.PrivateInformationCreatorUID = _uid(KEY)
    meta.PrivateInformation = provenance_line(writing.provenance)


def _uid(*seeds: object) -> str:
    """A UID from a name-based UUID, which needs no registered root (PS3.5 B.2)."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(seeds, sort_keys=True)).int}"


def _make_little_endian(dataset: Any) -> None:
    """pydicom converts the numbers that it has parsed, and leaves binary values to us."""
    for element in dataset.iterall():
        if element.VR in WORD_BYTES and element.value:
            words = np.frombuffer(element.value, f"u{WORD_BYTES[element.VR]}")
            element.value = words.byteswap().tobytes()
    dataset.set_original_encoding(False, True, dataset.original_character_set)
