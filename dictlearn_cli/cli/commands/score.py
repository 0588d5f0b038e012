"""`dictlearn score`."""

from dataclasses import replace

from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import MISSING_MASK, File, command
from dictlearn_cli.settings.coding import CodingSettings, DeviceSettings
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import ImportSettings, is_one_pixel
from dictlearn_cli.settings.run import BatchSettings, ClusterSettings
from dictlearn_cli.settings.scoring import MapSettings, ScoreSettings
from dictlearn_cli.settings.validity import NodataSettings


@command(
    "INPUT...",
    example="dictlearn score photos/ -d dictionary.h5 -d dct\n"
    "dictlearn score mosaic.png -d brick.h5 -d grass.h5 -o labels.png",
    files={
        "dictionary": File(
            "A dictionary file, atoms as .npy or .mat, or dct. Repeat it to compare several.",
            required=True,
            several=True,
        ),
        "output": File(
            "A file, a folder or - for maps: of the objective, or with several dictionaries of "
            "labels, from 1 for the first. If left out, no map is made."
        ),
        "mask": MISSING_MASK,
    },
    groups=[
        ScoreSettings,
        CodingSettings,
        MapSettings,
        NodataSettings,
        ImportSettings,
        ReadSettings,
        BatchSettings,
        ClusterSettings,
        DeviceSettings,
    ],
)
def score(call: Call) -> None:
    """Tell how well dictionaries explain images, and which does best.

    The score is the objective that training lowers, averaged over an image's patches. With one
    dictionary for each texture, it classifies images, and the map segments them. All are coded
    alike: settings that are left out are those of the first that was trained.
    """
    from dictlearn_cli.batch.score_jobs import due_score_jobs

    names, maps = call.file("dictionary"), call.settings(MapSettings)
    if jobs := due_score_jobs(call.run, call.inputs, call.file("mask"), maps, len(names) > 1):
        from dictlearn_cli.io.compared_dictionaries import load_compared
        from dictlearn_cli.restore.score import Score
        from dictlearn_cli.tasks.score import score_files

        size, device = (
            call.settings(ImportSettings).patch_size,
            call.settings(DeviceSettings).device,
        )
        dictionaries, coding = load_compared(names, size, call.settings(CodingSettings))
        scorer = Score(
            dictionaries, coding, call.settings(ScoreSettings), device, bool(call.output)
        )
        reading, nodata = call.settings(ReadSettings), call.settings(NodataSettings).nodata
        if is_one_pixel(dictionaries[0].patch_size) and reading.axes is None:
            # An array seldom says which axis is the spectrum.
            reading = replace(reading, axes=dictionaries[0].settings.get("axes"))
        score_files(call.run, jobs, scorer, names, reading, maps.format, nodata)
