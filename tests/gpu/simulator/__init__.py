"""A card made of main memory, for the logic around kernels. It says nothing about a real one.

Its streams run only as far as somebody waits for them, so a missing wait gives a wrong result.
"""

import ctypes
import sys
import types
from pathlib import Path
from unittest import mock

import numpy as np

from gpu.simulator import kernels, libraries
from gpu.simulator.driver import DRIVER
from yuloh._backends.cuda import convolutions, fallbacks, nvrtc, products
from yuloh._backends.cuda.libraries import driver_library
from yuloh.jit._tracing import origins


def install():
    """Put the simulator in the place of CUDA, for the rest of the process."""
    origins._STANDARD += (str(Path(__file__).parent),)  # a trace must not undo what it does
    driver_library.cache_clear()
    with mock.patch.object(ctypes, "CDLL", return_value=DRIVER):
        driver_library()
    cupy = sys.modules["cupy"] = types.ModuleType("cupy")
    cupy.cuda, cupy.RawKernel = libraries.CUPY_CUDA, kernels.RawKernel
    cupy.empty, cupy.ascontiguousarray = np.empty, np.ascontiguousarray
    nvrtc.version, nvrtc.cached = lambda: (13, 0), lambda source, capability: source
    products.library = convolutions.library = libraries.BY_NAME.get
    fallbacks.cupy_plan = lambda *_: None  # there are no arrays of CuPy, so the host steps in
