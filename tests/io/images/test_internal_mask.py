import numpy as np
import tifffile


def test_an_internal_mask_is_not_dropped_in_silence(dictlearn, folder):
    with tifffile.TiffWriter("a.tif") as file:
        file.write(np.ones((16, 16), np.uint8), metadata=None)
        file.write(np.ones((16, 16), bool), subfiletype=4, photometric="mask", metadata=None)
    assert "internal mask" in dictlearn("denoise", "a.tif", "-o", "b.tif", "--sigma=0").stderr
