"""`dictlearn train`."""

import os
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from dictlearn_cli.batch.masks import match_masks
from dictlearn_cli.batch.planning import take_shard
from dictlearn_cli.batch.selection import inputs_of_one_output
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import MISSING_MASK, File, command
from dictlearn_cli.cli.commands.extract_patches import sampling_plan
from dictlearn_cli.cli.stored_settings import (
    inherit_training,
    inherit_update,
    refuse_unused,
    training_provenance,
)
from dictlearn_cli.io.discovery import Input
from dictlearn_cli.io.ownership import location
from dictlearn_cli.io.streams import is_standard_stream
from dictlearn_cli.io.temporary import one_at_a_time
from dictlearn_cli.settings.coding import CodingSettings, DeviceSettings
from dictlearn_cli.settings.errors import NoInputs, SettingsError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import PreprocessingSettings, SamplingSettings, VectorSettings
from dictlearn_cli.settings.run import BatchSettings, ClusterSettings
from dictlearn_cli.settings.training import (
    STARTS,
    CheckpointSettings,
    LearningPlan,
    LearningSettings,
    OptimiserSettings,
    StoppingSettings,
    UpdateSettings,
    init_file,
)
from dictlearn_cli.settings.validity import NodataSettings
from dictlearn_cli.tasks.checkpoints import NO_CHECKPOINTS, Checkpoints, plan_checkpoints

if TYPE_CHECKING:
    from dictlearn_cli.tasks.train import TrainingJob

# A round guess, far above the time of an update. After it a run goes ahead, and of the two that
# then overlap, the slower fails and leaves its inputs for the next run.
LONGEST_WAIT_SECONDS = 600


@command(
    "INPUT...",
    example="dictlearn train --penalty l1 sample_data/images/ -o dictionary.h5\n"
    "dictlearn train incoming/ -o dictionary.h5 --update",
    files={
        "output": File("Dictionary file, or - for standard output.", default="dictionary.h5"),
        "mask": MISSING_MASK,
    },
    groups=[
        LearningSettings,
        UpdateSettings,
        CodingSettings,
        SamplingSettings,
        VectorSettings,
        NodataSettings,
        PreprocessingSettings,
        StoppingSettings,
        OptimiserSettings,
        CheckpointSettings,
        DeviceSettings,
        ReadSettings,
        BatchSettings,
        ClusterSettings,
    ],
    inherits=True,
)
def train(call: Call) -> None:
    """Learn a dictionary from images, vectors or patch files.

    A random sample of the patches is held in memory, so the inputs may be of any size. Of a
    patch with invalid pixels (NaN, nodata, alpha 0, or masked ones), the others are used.
    """
    if not call.settings(UpdateSettings).update:
        return _train(call)
    output = Path(location(call.output))
    if is_standard_stream(call.output) or (output.exists() and not output.is_file()):
        raise SettingsError(f"update reads the output, which is {call.output}; name a file")
    with _turn_to_update(call, output):
        return _update(call) if output.is_file() and output.stat().st_size else _train(call)


def _train(call: Call) -> None:
    init = init_file(call.settings(LearningSettings).init, STARTS)
    checkpoints = plan_checkpoints(call.settings(CheckpointSettings), call.output)
    resumed = checkpoints.resumed
    # The record is of what was typed, so it is made before a file's settings come in.
    run = replace(call.run, provenance=training_provenance(call, resumed))
    call, earlier = inherit_training(call, resumed or init, bool(resumed))
    plan, vectors = _learning_plan(call), call.settings(VectorSettings)
    found, mask = call.inputs.find(vectors.suffixes), call.file("mask")
    if masks := inputs_of_one_output(run, found, mask=mask, checkpoint=checkpoints.path, init=init):
        from dictlearn_cli.tasks.train import train_dictionary

        job = _job(call, masks, plan, checkpoints)
        train_dictionary(run, job, earlier, stamped=call.settings(UpdateSettings).update)


def _update(call: Call) -> None:
    from dictlearn_cli.tasks import update

    run, base = call.run, update.load_base(Path(call.output))
    call = inherit_update(call, base.dictionary)
    plan, vectors, found = _learning_plan(call), call.settings(VectorSettings), []
    with suppress(NoInputs):  # A folder whose files are moved away each night is often empty.
        found = call.inputs.find(vectors.suffixes)
    # Masks may lie among the images, and are told from them only while all are at hand.
    images = list(match_masks(found, call.file("mask"))) if found else []
    by_path = {one.path: one for one in take_shard(images, run.batch.shard)}
    inputs = update.sort_inputs(list(by_path), vectors.variable, base)
    if not inputs.new:
        return update.report_unchanged(run)
    run = replace(run, batch=replace(run.batch, shard=None))  # It has been cut.
    new = [by_path[path] for path in inputs.new]
    if masks := inputs_of_one_output(run, new, mask=call.file("mask")):
        # An update is short and changes nothing until it ends, so it is simply run again.
        job = _job(call, masks, plan, NO_CHECKPOINTS)
        update.update_dictionary(run, job, base, inputs, call.settings(UpdateSettings).forget)
    return None


def _turn_to_update(call: Call, output: Path) -> AbstractContextManager[None]:
    """Wait for another update of this output, so as to go on from its result."""
    only_looking = call.printing_config or call.settings(BatchSettings).dry_run
    if only_looking or not os.access(output.parent, os.W_OK):
        return nullcontext()
    return one_at_a_time(output.parent, f"update of {output.name}", LONGEST_WAIT_SECONDS)


def _learning_plan(call: Call) -> LearningPlan:
    refuse_unused(call)
    return LearningPlan(
        call.settings(LearningSettings),
        call.settings(CodingSettings),
        call.settings(OptimiserSettings),
        call.settings(StoppingSettings),
        call.settings(SamplingSettings).seed,
        call.settings(DeviceSettings).device,
    )


def _job(
    call: Call, masks: dict[Input, Path | None], plan: LearningPlan, checkpoints: Checkpoints
) -> "TrainingJob":
    from dictlearn_cli.tasks.train import TrainingJob

    by_path, preparing = (
        {one.path: masks[one] for one in masks},
        call.settings(PreprocessingSettings),
    )
    return TrainingJob(by_path, sampling_plan(call), preparing, plan, checkpoints)
