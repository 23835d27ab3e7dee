import os
from pathlib import Path

import pytest

from pylod._kernels.runtime import ISA_NAMES


@pytest.fixture(params=ISA_NAMES)
def isa(request, monkeypatch):
    """Runs the test once per instruction set that this machine has."""
    monkeypatch.setenv("PYLOD_ISA", request.param)
    return request.param


@pytest.fixture(params=[1, 2, 7])
def n_threads(request):
    return request.param


@pytest.fixture(scope="session")
def data_dir():
    """The folder of reference data (docs/architecture.md lists what it holds)."""
    if not os.environ.get("PYLOD_DATA"):
        pytest.skip("set PYLOD_DATA to the folder of reference data")
    return Path(os.environ["PYLOD_DATA"])
