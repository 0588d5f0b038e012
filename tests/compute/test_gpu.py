"""`--device cuda` end to end: on a GPU where there is one, and always on a strict stand-in.

Where CuPy is installed, its own tracer turns each fused function into a kernel, which needs no GPU.
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from dictlearn_cli.compute.devices import namespace_for
from dictlearn_cli.io.denoiser_file import load_denoiser
from dictlearn_cli.io.dictionary_file import load_dictionary
from dictlearn_cli.settings.errors import SettingsError

CUPY = import_module("cupy") if find_spec("cupy") else None


class OnDevice(np.ndarray):
    """Like a CuPy array, it refuses arithmetic with an array in main memory."""

    __cuda_array_interface__ = None

    def __array_ufunc__(self, ufunc, method, *arguments, **options):
        return on_device(getattr(ufunc, method))(*arguments, **options)

    def get(self):
        return self.view(np.ndarray).copy()


def unwrapped(value):
    if isinstance(value, list | tuple):
        return type(value)(map(unwrapped, value))
    assert type(value) is not np.ndarray or value.ndim == 0, "an array was left in main memory"
    return value.view(np.ndarray) if isinstance(value, OnDevice) else value


def wrapped(value):
    if isinstance(value, tuple):
        return tuple(map(wrapped, value))
    return np.asarray(value).view(OnDevice) if isinstance(value, np.ndarray | np.generic) else value


def on_device(function):
    def run(*arguments, **options):
        return wrapped(
            function(*unwrapped(arguments), **{k: unwrapped(v) for k, v in options.items()})
        )

    return run


def traced_types(cupy, function, arguments):
    """The types that the CUDA kernel made from `function` would return."""
    nowhere = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(0, 0, None, 0), 0)
    empty = [
        cupy.ndarray((0,) * value.ndim, value.dtype, nowhere)
        if isinstance(value, OnDevice)
        else value
        for value in arguments
    ]
    fusion = cupy._core.fusion
    history = fusion._FusionHistory()
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", cupy)
        patch.setattr(fusion._thread_local, "history", history, raising=False)
        patch.setattr(fusion._thread_local, "is_old_fusing", True, raising=False)
        kernel, _ = history.get_fusion(function, tuple(empty), function.__name__)
    return [np.dtype(result.dtype) for result in kernel.out_params]


class StandIn:
    cuda = SimpleNamespace(
        is_available=lambda: True, Device=lambda: SimpleNamespace(mem_info=(0, 2**28))
    )
    array = asarray = staticmethod(
        lambda *arguments, **options: wrapped(np.array(*arguments, **options))
    )

    def __init__(self, module=np, cupy=None):
        self.module, self.cupy, self.traced = module, cupy, set()

    def abs(self, value):
        return abs(value) if isinstance(value, np.ndarray) else self.cupy.abs(value)

    def fuse(self, function):
        def run(*arguments):
            result = function(*arguments)
            if self.cupy and function not in self.traced:
                self.traced.add(function)
                expected = [
                    part.dtype for part in (result if isinstance(result, tuple) else [result])
                ]
                assert traced_types(self.cupy, function, arguments) == expected
            return result

        return run

    def __getattr__(self, name):
        found = getattr(self.module, name)
        if name == "linalg":
            return StandIn(found)
        return on_device(found) if callable(found) and not isinstance(found, type) else found


@pytest.fixture(params=["stand-in", "gpu"])
def both(request, monkeypatch, dictlearn, folder, picture):
    """Runs a command on the CPU and with cuda, and returns the two outputs."""
    namespace_for.cache_clear()
    request.addfinalizer(namespace_for.cache_clear)
    if request.param == "stand-in":
        monkeypatch.setitem(sys.modules, "cupy", StandIn(cupy=CUPY))
    elif CUPY is None:
        pytest.skip("CuPy is not installed")
    try:
        namespace_for("cuda")
    except SettingsError as error:
        pytest.skip(str(error))
    picture("in.png", (50, 60), sigma=15)

    def run(line, ending):
        for device in "cpu", "cuda":
            dictlearn(*line.split(), "in.png", "--device", device, "-o", device + ending)
        return "cpu" + ending, "cuda" + ending

    return run


def test_denoise(both):
    cpu, cuda = (np.asarray(Image.open(path), int) for path in both("denoise", ".png"))
    assert np.abs(cpu - cuda).max() <= 1


@pytest.mark.parametrize("optimiser", ["soap", "mbsgd"])
def test_tune(both, optimiser):
    line = f"tune --init dct --iterations 2 --batch-size 2 --steps 30 --optimizer {optimiser}"
    cpu, cuda = (load_denoiser(path).history["objective"][-1] for path in both(line, ".h5"))
    assert cuda == pytest.approx(cpu, rel=0.02)


@pytest.mark.parametrize("penalty", ["l1", "l0"])
def test_train_and_encode(both, dictlearn, penalty):
    line = f"train --penalty {penalty} --atoms 32 --patch-size 5 --steps 30 --batch-size 64"
    cpu, cuda = (load_dictionary(path).history["objective"][-1] for path in both(line, ".h5"))
    assert cuda == pytest.approx(cpu, rel=0.15)
    for codes in both("encode -d cpu.h5", "-codes.h5"):
        dictlearn("reconstruct", codes, "-o", codes + ".png")
    cpu, cuda = (np.asarray(Image.open(f"{name}-codes.h5.png"), float) for name in ("cpu", "cuda"))
    assert np.std(cpu - cuda) < (1 if penalty == "l1" else 6)
