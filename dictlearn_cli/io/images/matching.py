"""Pairing the planes and channels of one image with those of another, such as its mask.

Formats order their axes differently, and some do not name them. So axes are paired by name where
both files have names, and otherwise by their order and lengths.
"""

from collections.abc import Callable

import numpy as np

from dictlearn_cli.io.images.layout import Layout

Counterpart = tuple[int, int]  # the numbers of a plane and of a channel in it


def counterparts(
    layout: Layout, like: Layout, index: int, *, channels: bool = True
) -> list[Counterpart] | None:
    """The counterpart of each channel of plane `index` of `like`; None if the two do not fit.

    An image that lacks an axis is broadcast along it, so one entry may serve every channel.
    With `channels` false, `layout` counts as having only one.
    """
    count = layout.channels if channels else 1
    own, wanted = _long_axes(layout, count), _long_axes(like, like.channels)
    stack = [axis for axis in wanted if axis != _channel_letter(like)]
    named = not any(one.metadata.get("guessed_axes") for one in (layout, like))
    orders = [list(wanted), stack]
    for order in [list(own), *orders] if named else [*orders, list(own)]:
        if [wanted.get(axis) for axis in order] == list(own.values()):
            place = _place(like, index)
            paired = {axis: place[other] for axis, other in zip(own, order, strict=True)}
            at = [paired[axis] if layout.size(axis) > 1 else 0 for axis in layout.stack_axes]
            plane = np.ravel_multi_index([0, *at], [1, *map(layout.size, layout.stack_axes)])
            pairs = np.broadcast(plane, paired.get(_channel_letter(layout), 0))
            return [(int(number), int(channel)) for number, channel in pairs]
    # A flat list of pages matches a stack of any axes that has as many planes.
    flat = min(len(stack), len(_long_axes(layout, 1))) == 1
    if flat and layout.plane_count == like.plane_count and count in (1, like.channels):
        return [(index, channel) for channel in range(count)]
    return None


def gathered(read: Callable[[int], np.ndarray], wanted: list[Counterpart]) -> np.ndarray:
    """Those channels of the planes `(..., C)` that `read` gives, as one plane."""
    planes = {number: read(number) for number in sorted({number for number, _ in wanted})}
    first = planes[wanted[0][0]]
    if wanted == [(wanted[0][0], channel) for channel in range(first.shape[-1])]:
        return first  # It may be large, so it is not copied.
    return np.stack([planes[number][..., channel] for number, channel in wanted], axis=-1)


def _channel_letter(layout: Layout) -> str:
    """C, also for the samples of a colour pixel, unless C counts planes."""
    return "S" if "C" in layout.stack_axes and layout.size("C") > 1 else "C"


def _long_axes(layout: Layout, channels: int) -> dict[str, int]:
    """The lengths above 1 of all axes but Y and X, in the file's order."""
    sizes = {axis: layout.size(axis) for axis in layout.axes} | {layout.channel_axis: channels}
    return {
        _channel_letter(layout) if axis == layout.channel_axis else axis: size
        for axis, size in sizes.items()
        if size > 1 and axis not in "YX"
    }


def _place(layout: Layout, index: int) -> dict[str, np.ndarray | np.intp]:
    """The index of a plane along each axis, and all the indices of the channels."""
    _, *position = np.unravel_index(index, [1, *map(layout.size, layout.stack_axes)])
    place = dict(zip(layout.stack_axes, position, strict=True))
    return place | {_channel_letter(layout): np.arange(layout.channels)}
