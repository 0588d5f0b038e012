"""How well dictionaries explain an image: the objective of its patches, as sums and as a map.

    objective(x) = min over a of ½‖x − aD‖² + λ‖a‖₁,   or what another penalty minimises

It is the cost that training lowers, so it is low on images like those that D was trained on. The
error alone would tell less, since any dictionary can lower that by larger codes.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dictlearn_cli.arrays.chunks import LARGEST_PLANE, Chunk, chunks_of_plane
from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.image import Image, Pixels
from dictlearn_cli.arrays.patches import PatchGrid, extract, require_full_cover
from dictlearn_cli.arrays.tally import Tally
from dictlearn_cli.arrays.tiles import tiles
from dictlearn_cli.arrays.windows import separate_stacks
from dictlearn_cli.coding.coder import Coder
from dictlearn_cli.coding.patch_codes import code_patches
from dictlearn_cli.restore.pipeline import Report, Restored, Step
from dictlearn_cli.restore.segmentation import label_energies, reach, smoothed
from dictlearn_cli.settings.coding import CodingSettings
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.patches import size_text
from dictlearn_cli.settings.scoring import ScoreSettings

# Round figures, which bound the memory and change no result.
_VALUES_AT_ONCE = 2**20  # of patches, or of their dense codes
_SLAB = 16  # planes of a volume in a chunk


class _Slab(NamedTuple):
    """The context of a step: its chunk holds the planes `depths` of this volume."""

    volume: Sequence[int]
    depths: range


class _Patches(NamedTuple):
    """Those of an image's grid of patches that lie within a block of it."""

    starts: list[np.ndarray]  # along Z, Y and X, in the block
    counted: np.ndarray  # (*grid): whether a patch begins in the part of the block that is kept

    @property
    def corners(self) -> np.ndarray:
        return np.stack(np.meshgrid(*self.starts, indexing="ij"), axis=-1).reshape(-1, 3)


@dataclass(frozen=True)
class Score:
    """A `Restorer` whose result is a map with one channel. Its reports hold the tallies.

    The dictionaries agree in their patches and preprocessing, and `coding` is resolved.
    """

    dictionaries: Sequence[Dictionary]
    coding: CodingSettings
    settings: ScoreSettings
    device: str = "cpu"
    maps: bool = True  # Without, its results hold no pixels.

    def __post_init__(self) -> None:
        if self.maps:
            size = self.dictionaries[0].patch_size
            require_full_cover(size, self.settings.strides(size))

    @property
    def size(self) -> tuple[int, ...]:
        """Of a patch, along Z, Y and X."""
        return (1, *self.dictionaries[0].patch_size)[-3:]

    @property
    def strides(self) -> tuple[int, ...]:
        return (1, *self.settings.strides(self.dictionaries[0].patch_size))[-3:]

    @property
    def smoothing(self) -> float:
        """The standard deviation of a map's Gaussian, in pixels."""
        usual = math.sqrt(math.prod(self.size[1:])) if len(self.dictionaries) > 1 else 0
        return usual if self.settings.smooth is None else self.settings.smooth

    def plan(self, image: Image) -> list[Step]:
        self.dictionaries[0].check_channels(image.shape[2])
        if self.dictionaries[0].whole and image.shape[:2] != self.size[1:]:
            raise InputError(
                f"it is {size_text(image.shape[:2])}, but the dictionary is for whole pictures of "
                f"{size_text(self.size[1:])}; resize it"
            )
        # A region's map is that of the whole plane: a pixel's patches, their neighbours and the
        # pixels of those all lie within its margin.
        side = max(self.size[1:])
        margin = 2 * side + self.maps * reach(self.smoothing, max(self.strides[1:]))
        if self.size[0] == 1:
            planes = range(math.prod(image.sizes.values()))
            chunks = (chunk for at in planes for chunk in chunks_of_plane(at, image.shape, margin))
            return [Step(chunk, _Slab(chunk.planes, range(1))) for chunk in chunks]
        stacks = separate_stacks(image.sizes)
        volumes = stacks.reshape(-1, stacks.shape[-1]).tolist()
        steps = [step for volume in volumes for step in self._slabs(volume, image.shape, margin)]
        return sorted(steps, key=lambda step: step.chunk.planes[0])

    def apply(self, pixels: Pixels, step: Step, image: Image, threads: int) -> Restored:
        chunk, (volume, depths) = step
        # The patches that cover a slab reach into the planes beside it.
        first = max(depths.start - self.size[0] + 1, 0)
        around = volume[first : depths.stop + self.size[0] - 1]
        block = pixels if len(around) == len(depths) else image.read(chunk._replace(planes=around))
        values = self._with_nan(block)
        patches = self._patches_in(values.shape[:3], (first, *chunk.corner), step, image)
        scored = [self._score(values, patches, one, threads) for one in self.dictionaries]
        objectives, weights, tallies = zip(*scored, strict=True)
        report = Report(tallies=tallies)
        if not self.maps:
            return Restored(pixels.values[..., :0], report)
        own = slice(depths.start - first, depths.stop - first)
        result = self._map(np.stack(objectives), weights[0], patches, values.shape[:3])[own]
        result[pixels.unknown.all(axis=3)] = np.nan if len(self.dictionaries) == 1 else 0
        return Restored(result[..., None], report)

    def _slabs(self, volume: list[int], shape: tuple[int, ...], margin: int) -> Iterator[Step]:
        thickness = min(_SLAB + 2 * self.size[0], len(volume))
        for start in range(0, len(volume), _SLAB):
            depths = range(start, min(start + _SLAB, len(volume)))
            planes, slab = volume[start : depths.stop], _Slab(volume, depths)
            if thickness * math.prod(shape) <= LARGEST_PLANE:
                yield Step(Chunk(planes), slab)
                continue
            for tile in tiles((thickness, *shape), math.isqrt(LARGEST_PLANE // shape[2]), margin):
                yield Step(Chunk(planes, tile.outer[1:3], tile.core[1:3]), slab)

    def _with_nan(self, block: Pixels) -> np.ndarray:
        """The values, with NaN where they are invalid. Wide types are fitted into float32."""
        values, unknown = block.values, block.unknown
        preprocessing = self.dictionaries[0].preprocessing
        if unknown.all() or np.can_cast(values.dtype, np.float32):
            return np.where(unknown, np.float32(np.nan), values) if unknown.any() else values
        values = np.where(unknown, np.nan, values)
        if preprocessing.remove_mean:
            values -= np.nanmin(values)
        if preprocessing.normalize:
            values /= np.nanmax(abs(values)) or 1
        return values

    def _patches_in(
        self, shape: tuple[int, ...], origin: tuple[int, ...], step: Step, image: Image
    ) -> _Patches:
        """The grid is that of the whole image, so that chunks change no result."""
        chunk, (volume, depths) = step
        grid = PatchGrid((len(volume), *image.shape[:2]), self.size, self.strides)
        rows, columns = chunk.target
        kept = depths, range(image.shape[0])[rows], range(image.shape[1])[columns]
        starts, counted = [], np.ones((), bool)
        for axis, all_starts in enumerate(grid.starts):
            last = origin[axis] + max(shape[axis] - self.size[axis], 0)
            inside = all_starts[(all_starts >= origin[axis]) & (all_starts <= last)]
            starts.append(inside - origin[axis])
            counted = counted[..., None] & (inside >= kept[axis].start) & (inside < kept[axis].stop)
        return _Patches(starts, counted)

    def _score(
        self, values: np.ndarray, patches: _Patches, dictionary: Dictionary, threads: int
    ) -> tuple[np.ndarray, np.ndarray, Tally]:
        """The objective and the known share of each patch (*grid), and the counted ones' tally."""
        coder, channels = Coder(dictionary.atoms, self.coding, self.device), values.shape[3]
        padded, corners = PatchGrid(values.shape[:3], self.size, 1).pad(values), patches.corners
        objectives, weights = np.zeros((2, len(corners)), np.float32)
        tally, length = Tally(), max(_VALUES_AT_ONCE // (max(dictionary.atoms.shape) * channels), 1)
        for start in range(0, len(corners), length):
            some = slice(start, start + length)
            rows = dictionary.rows_of(extract(padded, corners[some], self.size), channels)
            found = code_patches(rows, dictionary, coder, threads)
            each = len(rows) // len(corners[some])  # A patch may have a row for each channel.
            own, shares = found.objectives(coder), found.known_shares
            tally = tally.plus(found.tally(patches.counted.ravel()[some].repeat(each), own))
            weights[some] = shares.reshape(-1, each).sum(axis=1)
            objectives[some] = (shares * own).reshape(-1, each).sum(axis=1)
        np.divide(objectives, weights, out=objectives, where=weights > 0)
        grid = patches.counted.shape
        return objectives.reshape(grid), weights.reshape(grid), tally

    def _map(
        self, objectives: np.ndarray, weights: np.ndarray, patches: _Patches, shape: tuple[int, ...]
    ) -> np.ndarray:
        """Each pixel's objective or label, from the patches that cover it."""
        widths = np.array([0, self.smoothing, self.smoothing]) / self.strides

        def spread(grid: np.ndarray) -> np.ndarray:
            return _sum_over_pixels(weights * grid, patches.starts, self.size, shape)

        if len(objectives) == 1:
            with np.errstate(invalid="ignore"):  # No patch weighs on some invalid pixels.
                return spread(smoothed(objectives, weights, widths)[0]) / spread(
                    np.ones(1, np.float32)
                )
        labels, lowest = np.zeros(shape, np.uint8), np.full(shape, np.inf, np.float32)
        for label, energies in enumerate(label_energies(objectives, weights, widths), 1):
            energies = spread(energies)
            labels[energies < lowest] = label
            np.minimum(lowest, energies, out=lowest)
        return labels


def _sum_over_pixels(
    grid: np.ndarray, starts: list[np.ndarray], size: tuple[int, ...], shape: tuple[int, ...]
) -> np.ndarray:
    """For each pixel of `shape`, the sum of the values of the patches that cover it."""
    for axis in reversed(range(grid.ndim)):
        grid = np.moveaxis(grid, axis, 0)
        sums = np.zeros((max(shape[axis], size[axis]), *grid.shape[1:]), np.float32)
        for offset in range(size[axis]):
            sums[starts[axis] + offset] += grid
        grid = np.moveaxis(sums[: shape[axis]], 0, axis)
    return grid


def total_tallies(reports: Sequence[Report]) -> tuple[Tally, ...]:
    """For each dictionary, over all planes."""
    return sum(reports[1:], reports[0]).tallies


def best_of(tallies: Sequence[Tally]) -> int | None:
    """The number of the first dictionary with the lowest objective; None if no pixel is valid."""
    return int(np.argmin([one.objective for one in tallies])) if tallies[0].n_values else None
