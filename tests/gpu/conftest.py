import collections
import os
import warnings

import pytest

import yuloh
from gpu import simulator
from yuloh._backends.cuda import driver
from yuloh._backends.cuda.card import all_cards
from yuloh._backends.cuda.libraries import Missing

SIMULATED = bool(os.environ.get("YULOH_TEST_SIMULATOR"))
if SIMULATED:
    simulator.install()


@pytest.fixture
def gpu():
    """Make the first card the default device, or skip the test and say what is missing."""
    try:
        all_cards()
    except Missing as missing:
        pytest.skip(str(missing))
    with yuloh.device.device_guard("gpu"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* has no GPU kernel")
        yield
        yuloh.device.synchronize()


@pytest.fixture
def fake(gpu):
    """The simulator's driver, for what a real card cannot be made to do."""
    if not SIMULATED:
        pytest.skip("test_without_a_card.py runs this on the simulator")
    yield simulator.DRIVER
    simulator.DRIVER.refused.clear()


@pytest.fixture
def calls(gpu, monkeypatch):
    """Count the calls of the driver, other than launches of kernels."""
    counts, call = collections.Counter(), driver.call

    def counted(name, *args):
        counts[name] += 1
        call(name, *args)

    monkeypatch.setattr(driver, "call", counted)
    return counts
