"""The peer's side of `benchmarks.frontier`, which runs it in the peer's own environment.

Reads noisy pictures from an .npz file, writes the denoised ones to another, and prints the CPU
seconds that the filter took on one thread.
"""

import json
import sys
import time

import numpy as np
import vapoursynth
from vapoursynth import core


def as_clip(picture: np.ndarray) -> vapoursynth.VideoNode:
    height, width = picture.shape
    blank = core.std.BlankClip(width=width, height=height, format=vapoursynth.GRAYS, length=1)
    frame = blank.get_frame(0).copy()
    np.asarray(frame[0])[:] = picture / 255
    return core.std.ModifyFrame(blank, blank, lambda n, f: frame)


def main(source: str, target: str, settings: dict[str, float]) -> None:
    core.num_threads = 1
    clips = [as_clip(picture) for picture in np.load(source).values()]
    start = time.process_time()
    frames = [
        core.bm3dcpu.BM3D(clip, ref=core.bm3dcpu.BM3D(clip, **settings), **settings).get_frame(0)
        for clip in clips
    ]
    print(time.process_time() - start)
    np.savez(target, *(255 * np.asarray(frame[0]) for frame in frames))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]))
