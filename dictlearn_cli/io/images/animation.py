"""Frames that can only be decoded in order, as each is drawn over those before it."""

import math
from collections.abc import Iterator

import numpy as np

from dictlearn_cli.io.images.frames import FrameReader

# Recent frames are cached, so that stepping back does not decode from the start. A round figure.
KEPT_BYTES = 2**27


class Animation(FrameReader):
    """Random access to the frames that a subclass decodes in order, in `play`."""

    def __init__(self) -> None:
        self._playing: Iterator[tuple[int, np.ndarray]] = iter(())
        self._kept: dict[int, np.ndarray] = {}

    def play(self) -> Iterator[np.ndarray]:
        """Each frame as it is shown, in an array of its own."""
        raise NotImplementedError

    def read_frame(self, index: int) -> np.ndarray:
        if self.layout.frame_count == 1:
            return next(self.play())
        if index < min(self._kept, default=math.inf):
            self._playing, self._kept = enumerate(self.play()), {}
        while index not in self._kept:
            number, frame = next(self._playing, (None, None))
            if number is None or frame is None:
                raise ValueError("the animation is cut short")
            frame.flags.writeable = False
            self._kept[number] = frame
            self._kept.pop(number - 1 - KEPT_BYTES // frame.nbytes, None)
        return self._kept[index]
