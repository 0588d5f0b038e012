"""ND2, LIF and CZI. No open library writes the first two, so all three are put together here."""

import struct
from pathlib import Path

import imagecodecs
import numpy as np
import ome_types
import pytest
import tifffile
from numpy.testing import assert_array_equal

from dictlearn_cli.io.containers import image_names
from dictlearn_cli.io.images import open_image, read_layout
from dictlearn_cli.settings.errors import InputError


def frames_of(path):
    with open_image(path) as image:
        frames = [image.frame(number) for number in range(image.layout.frame_count)]
        return image.layout, np.reshape(frames, image.layout.shape)


def steps_of(layout):
    """In micrometres and seconds."""
    return {axis: step for axis, (step, _) in layout.metadata.get("calibration", {}).items()}


def nd2_values(values):
    """Nikon's encoding of nested dictionaries."""
    encoded = b""
    for key, value in values.items():
        name = f"{key}\0".encode("utf-16-le")
        if isinstance(value, dict):
            inner = nd2_values(value)
            length = 2 + len(name) + 12 + len(inner)
            kind, body = 11, struct.pack("<IQ", len(value), length) + inner + bytes(8 * len(value))
        elif isinstance(value, str):
            kind, body = 8, f"{value}\0".encode("utf-16-le")
        else:
            kind, code = {bool: (1, "?"), int: (2, "i"), float: (6, "d")}[type(value)]
            body = struct.pack("<" + code, value)
        encoded += bytes([kind, len(name) // 2]) + name + body
    return encoded


def write_nd2(path, exposures, loops=(), milliseconds=(), pitch=None):
    """`exposures` are `(n, Y, X, C, S)`, and `loops` are types and parameters, outermost first."""
    count, height, width, channels, samples = exposures.shape
    bits = 8 * exposures.itemsize
    attributes = {"uiWidth": width, "uiHeight": height, "uiWidthBytes": exposures[0, 0].nbytes}
    attributes |= {"uiComp": channels * samples, "uiBpcInMemory": bits, "uiBpcSignificant": bits}
    plane = {"uiCompCount": samples, "pFluorescentProbe": {"m_sName": ""}}
    planes = {f"a{c}": plane | {"sDescription": f"dye {c}"} for c in range(channels)}
    picture = {"bCalibrated": bool(pitch), "dCalibration": pitch or 1.0}
    picture["sPicturePlanes"] = {"uiCount": channels, "sPlaneNew": planes}
    experiment = {}
    for kind, parameters in reversed(loops):
        inner = {"ppNextLevelEx": {"i0000000000": experiment}} if experiment else {}
        experiment = {"eType": kind, "uLoopPars": parameters, **inner}
    chunks = {
        "ImageAttributesLV!": nd2_values(
            {"SLxImageAttributes": attributes | {"uiSequenceCount": count}}
        ),
        "ImageMetadataSeqLV|0!": nd2_values({"SLxPictureMetadata": picture}),
        "ImageMetadataLV!": nd2_values({"SLxExperiment": experiment}),
        "CustomData|AcqTimesCache!": np.resize(np.float64(milliseconds), count).tobytes(),
        **{f"ImageDataSeq|{n}!": bytes(8) + one.tobytes() for n, one in enumerate(exposures)},
    }

    def chunk(name, data, room=4072):
        return struct.pack("<IIQ", 0xABECEDA, room, len(data)) + name.ljust(room, b"\0") + data

    file = bytearray(chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"), 32))
    index = b""
    for name, data in chunks.items():
        index += name.encode() + struct.pack("<QQ", len(file), len(data))
        file += chunk(name.encode(), data)
    index += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(file))
    Path(path).write_bytes(file + chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", index, 32))


def time_loop(count, period):
    return 1, {"uiCount": count, "dStart": 0.0, "dPeriod": period, "dDuration": 0.0}


def test_nd2_has_its_positions_as_scenes_and_its_times_in_seconds(folder, noise):
    points = {f"i{n}": {"dPosX": 100.0 * n, "dPosY": -5.0, "dPosName": f"well {n}"} for n in (0, 1)}
    loops = [time_loop(3, 0.0), (2, {"Points": points}), (4, {"uiCount": 2, "dZStep": -1.5})]
    stored = noise((3, 2, 2, 9, 11, 2), "uint16")  # TPZYXC
    times = np.add.outer([0, 500, 1000], [0, 10, 20, 30])
    write_nd2("a.nd2", stored.reshape(12, 9, 11, 2, 1), loops, times, pitch=0.325)
    layout, pixels = frames_of("a.nd2")
    assert layout.axes == "RTZCYX" and layout.metadata["channel_names"] == ["dye 0", "dye 1"]
    assert_array_equal(pixels, np.einsum("tpzyxc->ptzcyx", stored))
    assert steps_of(layout) == {"X": 0.325, "Y": 0.325, "Z": 1.5, "T": 0.5}
    assert layout.metadata["positions"] == [[0, -5, None], [100, -5, None]]
    assert_array_equal(frames_of("a.nd2:/1")[1], pixels[1])


def test_nd2_stores_blue_first_and_gains_no_calibration(folder, noise):
    write_nd2("a.nd2", stored := noise((1, 9, 12, 1, 3)))
    layout, pixels = frames_of("a.nd2")
    assert_array_equal(pixels, stored[0, :, :, 0, ::-1])
    assert layout.colour and not {"calibration", "positions"} & set(layout.metadata)


def test_a_stopped_and_irregular_time_lapse_has_its_own_frames_and_no_interval(folder, noise):
    write_nd2("a.nd2", noise((4, 8, 8, 1, 1)), [time_loop(100, 50.0)], [0, 50, 100, 9000])
    layout = read_layout("a.nd2")
    assert layout.shape == (4, 8, 8) and not steps_of(layout)
    assert layout.metadata["dropped"] == ["times of the frames"]


def test_an_nd2_is_opened_once_for_all_its_frames(folder, noise, monkeypatch):
    import nd2

    write_nd2("a.nd2", noise((30, 8, 8, 1, 1)), [time_loop(30, 50.0)])
    opened, real = [], nd2.ND2File
    monkeypatch.setattr(nd2, "ND2File", lambda path: opened.append(path) or real(path))
    assert len(frames_of("a.nd2")[1]) == 30 and len(opened) == 1


def test_a_legacy_nd2_is_jpeg_2000_with_red_first(folder, noise):
    stored = noise((9, 11, 3))
    picture = (
        '<V><Calibrated runtype="bool" value="1"/><Calibration runtype="double" value="0.5"/>'
        '<PicturePlanes><Count runtype="lx_uint32" value="1"/>'
        '<CompCount runtype="lx_uint32" value="3"/><Plane><_00>'
        '<OpticalConfigName runtype="CLxStringW" value="RGB"/>'
        '<Color runtype="lx_uint32" value="0"/><CompCount runtype="lx_uint32" value="3"/>'
        "</_00></Plane></PicturePlanes></V>"
    )
    loop = (
        '<V><Type runtype="lx_uint32" value="4"/><LoopPars><Count runtype="lx_uint32" value="2"/>'
        + "".join(
            f'<Z{key} runtype="double" value="2"/>' for key in ("Home", "Step", "Low", "High")
        )
        + "</LoopPars></V>"
    )
    boxes = [
        (b"jP  ", b"jP  ", b"\r\n\x87\n"),
        (b"jp2h", b"jp2h", struct.pack(">I4siihBB", 22, b"ihdr", 9, 11, 3, 7, 7)),
        *((b"jp2c", b"LUNK", imagecodecs.jpeg2k_encode(one, 0)) for one in (stored, ~stored)),
        *[(b"xml ", b"VCAL", b"<V/>"), (b"xml ", b"VIMD", picture.encode())] * 2,
        (b"xml ", b"AIM1", loop.encode()),
    ]
    file, index = b"", len(boxes).to_bytes(4)
    for kind, name, data in boxes:
        index += struct.pack("<4s4sI4x", kind, name, len(file))
        file += struct.pack(">I4s", len(data) + 8, kind) + data
    end = struct.pack("<32sQ", b"LABORATORY IMAGING ND BOX MAP 00", len(index) + 40)
    Path("a.nd2").write_bytes(file + index + end)
    layout, pixels = frames_of("a.nd2")
    assert_array_equal(pixels, [stored, ~stored])
    assert steps_of(layout) == {"X": 0.5, "Y": 0.5, "Z": 2}


def write_lif(path, scenes, attachment=""):
    """Each scene is its axes and its bytes. Steps are 1, 2 and 3 µm along X, Y and Z, and 4 s."""
    codes = {"X": (1, 1e-6, "m"), "Y": (2, 2e-6, "m"), "Z": (3, -3e-6, "m"), "T": (4, 4, "s")}
    codes |= {"W": (5, 1e-8, "m"), "M": (10, 1, "")}
    elements, blocks = "", b""
    for number, (axes, stored) in enumerate(scenes):
        dimensions, channels = "", [(0, 0)]
        for axis, size, stride in zip(axes, stored.shape, stored.strides, strict=True):
            if axis in "CS":
                channels = [((3 - at) * (axis == "S"), at * stride) for at in range(size)]
                continue
            code, step, unit = codes[axis]
            dimensions += (
                f'<DimensionDescription DimID="{code}" NumberOfElements="{size}" Origin="5e-7" '
                f'Length="{(size - 1) * step}" Unit="{unit}" BytesInc="{stride}" BitInc="0"/>'
            )
        described = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="{tag}" Resolution="8" Min="0" Max="255" '
            'NameOfMeasuredQuantity="" Unit="" LUTName="Green" IsLUTInverted="0" '
            f'BytesInc="{start}" BitInc="0"/>'
            for tag, start in channels
        )
        elements += (
            f'<Element Name="Series"><Data><Image><ImageDescription><Channels>{described}'
            f"</Channels><Dimensions>{dimensions}</Dimensions></ImageDescription>{attachment}"
            f'</Image></Data><Memory Size="{stored.nbytes}" MemoryBlockID="{number}"/></Element>'
        )
        blocks += struct.pack("<IIBQBI", 0x70, 16, 0x2A, stored.nbytes, 0x2A, 1)
        blocks += str(number).encode("utf-16-le") + stored.tobytes()
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project">'
        f"<Children>{elements}</Children></Element></LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml))
    Path(path).write_bytes(header + xml.encode("utf-16-le") + blocks)


@pytest.mark.parametrize(
    ("axes", "shape", "read_as", "order", "steps"),
    [
        ("TZCYX", (2, 3, 2, 9, 11), "TCZYX", "TCZYX", {"T": 4, "Z": 3, "Y": 2, "X": 1}),
        ("YCZX", (4, 2, 9, 11), "CZYX", "CYZX", {"Z": 2, "Y": 3, "X": 1}),
        ("WYX", (4, 9, 11), "CYX", "WYX", {"Y": 2, "X": 1}),
        ("TX", (9, 11), "YX", "TX", {"X": 1}),
        ("YXS", (9, 12, 3), "YXS", "YXS", {"Y": 2, "X": 1}),
    ],
)
def test_a_lif_in_any_scanning_order(folder, noise, axes, shape, read_as, order, steps):
    write_lif("a.lif", [(axes, stored := noise(shape))])
    layout, pixels = frames_of("a.lif")
    assert layout.axes == read_as and steps_of(layout) == pytest.approx(steps)
    expected = np.einsum(f"{axes}->{order}", stored)
    assert_array_equal(pixels, expected[..., ::-1] if "S" in axes else expected)


def test_every_series_of_a_lif_gets_an_output_though_they_share_a_name(dictlearn, folder, noise):
    tiles = '<Tile PosX="0.001" PosY="0.002"/><Tile PosX="0.003" PosY="0.002"/>'
    scenes = [("ZYX", noise((2, 9, 11))), ("MYX", noise((2, 8, 8)))]
    write_lif("a.lif", scenes, f'<Attachment Name="TileScanInfo">{tiles}</Attachment>')
    dictlearn("degrade", "a.lif", "-o", "out/", "--sigma", 0.01)
    assert_array_equal(tifffile.imread("out/a-0.ome.tif"), scenes[0][1])
    assert_array_equal(tifffile.imread("out/a-1.ome.tif", series=1), scenes[1][1][1])
    described = ome_types.from_tiff("out/a-1.ome.tif", validate=False)
    assert described.images[1].pixels.planes[0].position_x == pytest.approx(3000)
    assert "TileScanInfo" in described.structured_annotations.comment_annotations[0].value
    positions = read_layout("a.lif:/1").metadata["positions"]
    assert [at[:2] for at in positions] == [pytest.approx([x, 2000]) for x in (1000, 3000)]
    with pytest.raises(InputError, match="name one"):
        read_layout("a.lif")


def write_czi(path, subblocks, compression=0):
    """Each subblock is its indices, its pixels `(Y, X, S)` with blue first, and its tags."""

    def segment(name, data):
        return struct.pack("<16sqq", name, len(data), len(data)) + data

    body, entries = b"", b""
    for place, pixels, tags in subblocks:
        zoom, (height, width, samples) = place.get("zoom", 1), pixels.shape
        sizes = {"X": width, "Y": height} | {axis: 1 for axis in place if axis in "ZCTSM"}
        kind = {1: 0, 3: 3}[samples] + pixels.itemsize - 1
        entry = struct.pack("<2siqii6xi", b"DV", kind, 112 + len(body), 0, compression, len(sizes))
        for axis, size in sizes.items():
            extent = size * zoom if axis in "XY" else size
            entry += struct.pack("<4siifi", axis.encode(), place.get(axis, 0), extent, 0, size)
        data = pixels.tobytes()
        if compression == 6:
            data = b"\3\1\1" + imagecodecs.zstd_encode(data[::2] + data[1::2])
        text = "".join(f"<{key}>{value}</{key}>" for key, value in tags.items()).encode()
        header = struct.pack("<iiq", len(text), 0, len(data)) + entry.ljust(240, b"\0")
        body, entries = body + segment(b"ZISRAWSUBBLOCK", header + text + data), entries + entry
    xml = (
        b"<ImageDocument><Metadata><Information><Image><Dimensions><Channels>"
        b'<Channel Name="DAPI"/><Channel Name="GFP"/></Channels></Dimensions></Image></Information>'
        b'<Scaling><Items><Distance Id="X"><Value>2e-7</Value></Distance>'
        b'<Distance Id="Y"><Value>2e-7</Value></Distance><Distance Id="Z"><Value>0</Value>'
        b"</Distance></Items></Scaling></Metadata></ImageDocument>"
    )
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(subblocks)) + entries)
    places = 112 + len(body), 112 + len(body) + len(directory)
    header = segment(b"ZISRAWFILE", struct.pack("<i48xqq12x", 1, *places))
    metadata = segment(b"ZISRAWMETADATA", struct.pack("<i252x", len(xml)) + xml)
    Path(path).write_bytes(header + body + directory + metadata)


@pytest.mark.parametrize(("samples", "compression"), [(1, 0), (3, 0), (3, 6)])
def test_czi_scenes_are_one_stack_though_a_frame_is_late(folder, noise, samples, compression):
    stored = noise((2, 2, 2, 9, 11, samples), "uint16")
    subblocks = [
        (
            {"S": s, "T": t, "C": c},
            stored[s, t, c, ..., ::-1],
            {"AcquisitionTime": f"2024-01-01T00:0{t}:0{s}.00{s * t}0000Z"}
            | {"StageXPosition": f"+00{s}00.5", "StageYPosition": "-7"},
        )
        for s, t, c in np.ndindex(2, 2, 2)
    ]
    write_czi("a.czi", subblocks, compression)
    layout, pixels = frames_of("a.czi")
    assert_array_equal(pixels, stored.squeeze())
    assert steps_of(layout) == {"X": 0.2, "Y": 0.2, "T": 60}
    assert layout.metadata["channel_names"] == ["DAPI", "GFP"]
    assert layout.metadata["positions"] == [[0.5, -7, None], [100.5, -7, None]]


def test_czi_tiles_have_positions_and_a_pyramid_is_passed_over(folder, noise):
    tiles = noise((2, 8, 8, 1))
    subblocks = [({"S": 0, "M": m, "X": 10 * m, "Y": -5}, tiles[m], {}) for m in (1, 0)]
    others = [({"S": 0, "zoom": 2}, noise((4, 9, 1)), {}), ({"S": 1}, noise((9, 9, 1)), {})]
    write_czi("a.czi", subblocks + others)
    assert image_names(Path("a.czi")) == ["0", "1"]
    layout, pixels = frames_of("a.czi:/0")
    assert_array_equal(pixels, tiles[..., 0])
    assert layout.metadata["positions"] == [[0, -1, None], [2, -1, None]]


@pytest.mark.parametrize("name", ["a.czi", "a.lif", "a.nd2"])
def test_a_file_that_is_cut_short_is_refused(folder, noise, name):
    write_czi("a.czi", [({"T": t}, noise((40, 40, 1)), {}) for t in range(4)])
    write_lif("a.lif", [("TYX", noise((4, 40, 40)))])
    write_nd2("a.nd2", noise((4, 40, 40, 1, 1)), [time_loop(4, 1.0)])
    Path(name).write_bytes(Path(name).read_bytes()[:-2500])
    with pytest.raises(InputError, match="damaged"):
        frames_of(name)
