"""Every image of a container is processed, each to an output of its own where they differ."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose

from dictlearn_cli.io.images import read_layout

GREY = np.full((2, 16, 24), 900, np.uint16)
COLOUR = np.full((20, 16, 3), 70, np.uint8)
AXES = [{"name": name, "type": "space"} for name in "zyx"]


@pytest.fixture
def degrade(dictlearn, folder):
    return lambda *line, **keys: dictlearn("degrade", "--sigma", 1, *line, **keys)


def save_pages(name):
    with tifffile.TiffWriter(name) as file:
        for page in (GREY[0], COLOUR, GREY[1]):
            file.write(page, metadata=None, description=f"of type {page.dtype}")
    return {"0": GREY, "1": COLOUR}


def save_series(name):
    series = {"0": GREY, "1": GREY.repeat(3, axis=0) + 50}
    with tifffile.TiffWriter(name) as file:
        for stack, axes in zip(series.values(), ("ZYX", "TYX"), strict=True):
            file.write(stack, metadata={"axes": axes})
    return series


def save_plate(name):
    images = {"A-0": GREY, "B-0-0": GREY + 50, "B-0-1": GREY[:, :9]}
    root = pytest.importorskip("zarr").create_group(name)
    for path, stacks in {"A/0": [GREY], "B/0": [GREY + 50, GREY[:, :9]]}.items():
        entries = [{"axes": AXES, "datasets": [{"path": f"s{at}"}]} for at in range(len(stacks))]
        group = root.create_group(path, attributes={"ome": {"multiscales": entries}})
        for at, stack in enumerate(stacks):
            group.create_array(f"s{at}", data=stack)
    return images


def pixels_of(name):
    if name.endswith(".zarr"):
        return pytest.importorskip("zarr").open(name)["0"][:]
    return tifffile.imread(name)


@pytest.mark.parametrize(
    ("suffix", "save"),
    [(".tif", save_pages), (".tif", save_series), (".ome.tif", save_series), (".zarr", save_plate)],
)
def test_each_image_has_an_output_of_its_own(dictlearn, degrade, suffix, save):
    Path("in").mkdir()
    images = save(f"in/a{suffix}")
    outputs = [f"out/a-{name}{suffix}" for name in images]
    line = ["in", "-o", "out", "--skip-existing"]
    assert degrade(*line, "--dry-run").stdout.split() == outputs
    records = degrade(*line, "--json").records
    assert [one["output"] for one in records] == outputs
    for output, pixels, record in zip(outputs, images.values(), records, strict=True):
        assert_allclose(pixels_of(output).astype(int), pixels, atol=6)
        assert read_layout(record["input"]).axes == read_layout(output).axes
    assert not degrade(*line).stdout
    Path(outputs[0]).rename("moved")
    assert degrade(*line).stdout.split() == outputs[:1]
    assert len(dictlearn("info", "in", "--json").records) == len(images)
    Path(f"in/a{suffix}").rename(f"a{suffix}"), save(f"b{suffix}")
    for other in ("out", f"b{suffix}"):
        mean = dictlearn("compare", f"a{suffix}", other, "--json").records[-1]
        assert mean["images"] == len(images)


def test_one_output_name_is_numbered_and_spares_a_users_file(degrade):
    save_pages("a.tif")
    Path("b-1.tif").write_text("mine")
    assert "b-1.tif exists" in degrade("a.tif", "-o", "b.tif", status=2).stderr
    line = ["a.tif", "-o", "c.tif", "--missing", 0.1]
    assert degrade(*line).stdout.split() == ["c-0.tif", "c.mask-0.png", "c-1.tif", "c.mask-1.png"]
    assert tifffile.tiffcomment("c-1.tif") == "of type uint8"
    assert degrade("a.tif:/1", "-o", "d.png").stdout == "d.png\n"
    assert "no such image" in degrade("a.tif:/2", "-o", "e.tif", status=1).stderr
    assert "would overwrite" in degrade("a.tif:/1", "-o", "a.tif", "--overwrite", status=2).stderr


def test_codes_hold_every_image(dictlearn, folder):
    save_series("a.tif"), np.save("atoms.npy", np.eye(16))
    dictlearn("encode", "a.tif", "-d", "atoms.npy", "--patch-size", 4)
    assert dictlearn("reconstruct", "codes.h5", "-o", "out/").stdout.split() == [
        "out/a-0.tif",
        "out/a-1.tif",
    ]
    assert tifffile.imread("out/a-1.tif").shape == (6, 16, 24)


@pytest.mark.parametrize("master", ["set.companion.ome", "0.ome.tif"])
def test_a_member_of_a_set_gets_its_metadata_from_the_file_that_it_names(degrade, master):
    start = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{}">'
    blocks = "".join(
        f'<TiffData FirstC="{c}" FirstZ="{z}" IFD="{z}" PlaneCount="1">'
        f'<UUID FileName="{c}.ome.tif">urn:uuid:{c}</UUID></TiffData>'
        for c, z in np.ndindex(2, 2)
    )
    whole = start.format(0) + (
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" SizeX="24" '
        'SizeY="16" SizeZ="2" SizeC="2" SizeT="1" PhysicalSizeX="0.2"><Channel ID="Channel:0" '
        f'Name="DAPI"/><Channel ID="Channel:1" Name="GFP"/>{blocks}</Pixels></Image></OME>'
    )
    pointer = start.format(1) + f'<BinaryOnly MetadataFile="{master}" UUID="urn:uuid:0"/></OME>'
    Path("set.companion.ome").write_text(whole)
    for number, xml in enumerate((whole, pointer)):
        tifffile.imwrite(f"{number}.ome.tif", GREY, description=xml, metadata=None)
    assert not degrade("1.ome.tif", "-o", "out/").stderr
    with tifffile.TiffFile("out/1.ome.tif") as file:
        xml = file.ome_metadata
        assert file.series[0].axes == "ZYX"
    assert 'PhysicalSizeX="0.2"' in xml and "GFP" in xml and "DAPI" not in xml
    Path(master).unlink()
    assert master in degrade("1.ome.tif", "-o", "out/").stderr
