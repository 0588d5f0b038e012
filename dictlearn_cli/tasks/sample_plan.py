"""Planning a sample of patches: its size, and a bounded task for each part of each file."""

import math
from collections.abc import Sequence

from dictlearn_cli.models.dictionary.sampling import Draw, share_out
from dictlearn_cli.settings.patches import SAMPLE_BYTES, SAMPLE_PATCHES
from dictlearn_cli.tasks.cutting import Source

_VALUES_PER_TASK = 2**21
_PLANES_PER_TASK = 64


def default_count(values_per_patch: int) -> int:
    """How many float32 patches are drawn when nobody says."""
    return min(SAMPLE_PATCHES, SAMPLE_BYTES // (4 * values_per_patch))


def plan_tasks(sources: Sequence[Source], wanted: int) -> list[tuple[Source, Draw]]:
    """Tasks that together cut `wanted` patches, or all if there are fewer."""
    tasks = []
    for source, draw in zip(
        sources, share_out([s.n_patches for s in sources], wanted), strict=True
    ):
        values = draw.quota * math.prod(source.size) * source.channels
        # Each task decodes its planes anew, so it may as well take as much as a plane holds.
        by_memory = math.ceil(values / max(_VALUES_PER_TASK, source.plane_samples))
        parts = min(max(by_memory, math.ceil(source.planes / _PLANES_PER_TASK)), draw.quota)
        tasks += [(source, part) for part in draw.split(parts)] if parts else []
    return tasks
