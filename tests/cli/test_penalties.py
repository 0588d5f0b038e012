"""The ridge, groups and refitting, from the flags of `train` through its file to `encode`."""

import json

import h5py
import numpy as np


def stored(path):
    with h5py.File(path) as file:
        return json.loads(file.attrs["settings"])


def test_a_dictionary_remembers_its_penalty_for_resuming_and_encoding(dictlearn, folder, rng):
    with h5py.File("patches.h5", "w") as file:
        file["patches"] = rng.normal(size=(300, 4, 4)).astype(np.float32)
    flags = "--atoms 12 --group-size 3 --ridge 0.2 --refit --steps 4"
    dictlearn("train", "patches.h5", *flags.split())
    dictlearn("train", "patches.h5", "--resume", "--steps", 8)
    dictlearn("encode", "patches.h5", "-d", "dictionary.h5", "--lambda", 0.5)
    expected = {"penalty": "group", "group_size": 3, "ridge": 0.2, "refit": True}
    assert expected.items() <= stored("dictionary.h5").items()
    assert (expected | {"lambda": 0.5}).items() <= stored("codes.h5").items()
