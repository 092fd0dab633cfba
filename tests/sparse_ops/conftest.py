import warnings

import pytest

import yuloh
from support import kernels


@pytest.fixture(params=["reference", "generated"])
def kernel(request):
    with kernels(request.param):
        yield


@pytest.fixture
def gpu():
    """Make the first card the default device, or skip the test."""
    if not yuloh.device.cuda.device_count():
        pytest.skip("there is no GPU")
    with yuloh.device.device_guard("gpu"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* has no GPU kernel")
        yield
