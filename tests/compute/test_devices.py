import sys
from types import SimpleNamespace

import pytest

from dictlearn_cli.compute.devices import namespace_for
from dictlearn_cli.settings.errors import SettingsError


def without_driver():
    raise RuntimeError("cudaErrorInsufficientDriver")


WITHOUT_GPU = SimpleNamespace(cuda=SimpleNamespace(is_available=lambda: False))
WITHOUT_DRIVER = SimpleNamespace(cuda=SimpleNamespace(is_available=without_driver))


@pytest.mark.parametrize(
    ("cupy", "message"),
    [(None, "pip install"), (WITHOUT_GPU, "no GPU"), (WITHOUT_DRIVER, "no GPU")],
)
def test_cuda_is_refused_rather_than_replaced(monkeypatch, cupy, message):
    namespace_for.cache_clear()
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    with pytest.raises(SettingsError, match=message):
        namespace_for("cuda")
