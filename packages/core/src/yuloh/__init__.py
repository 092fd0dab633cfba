"""A typed deep-learning framework with PaddlePaddle's API."""

import typing as _typing

from yuloh._array.dtypes import DType as _DType
from yuloh._array.dtypes import bfloat16 as bfloat16
from yuloh._array.dtypes import bool as bool
from yuloh._array.dtypes import complex64 as complex64
from yuloh._array.dtypes import complex128 as complex128
from yuloh._array.dtypes import float8_e4m3fn as float8_e4m3fn
from yuloh._array.dtypes import float8_e5m2 as float8_e5m2
from yuloh._array.dtypes import float16 as float16
from yuloh._array.dtypes import float32 as float32
from yuloh._array.dtypes import float64 as float64
from yuloh._array.dtypes import int8 as int8
from yuloh._array.dtypes import int16 as int16
from yuloh._array.dtypes import int32 as int32
from yuloh._array.dtypes import int64 as int64
from yuloh._array.dtypes import uint8 as uint8
from yuloh._array.dtypes import uint16 as uint16
from yuloh._array.dtypes import uint32 as uint32
from yuloh._array.dtypes import uint64 as uint64
from yuloh._array.places import CPUPlace as CPUPlace
from yuloh._array.places import CUDAPinnedPlace as CUDAPinnedPlace
from yuloh._array.places import CUDAPlace as CUDAPlace
from yuloh._lazy import lazy_attributes as _lazy_attributes
from yuloh._ops.affine import *
from yuloh._ops.arithmetic import *
from yuloh._ops.bessel import *
from yuloh._ops.bounds import *
from yuloh._ops.calculus import *
from yuloh._ops.comparison import *
from yuloh._ops.complex_parts import *
from yuloh._ops.contraction import *
from yuloh._ops.creation import *
from yuloh._ops.diagonal_views import *
from yuloh._ops.discrete_sampling import *
from yuloh._ops.exponentials import *
from yuloh._ops.floats import *
from yuloh._ops.gamma import *
from yuloh._ops.gathering import *
from yuloh._ops.generators import *
from yuloh._ops.grids import *
from yuloh._ops.histograms import *
from yuloh._ops.index_updates import *
from yuloh._ops.joining import *
from yuloh._ops.linalg.eigen import eigvalsh as eigvalsh
from yuloh._ops.linalg.factors import cholesky as cholesky
from yuloh._ops.linalg.systems import inv as _inv
from yuloh._ops.logic import *
from yuloh._ops.masking import *
from yuloh._ops.matmul import *
from yuloh._ops.matrices import *
from yuloh._ops.measures import *
from yuloh._ops.memory_views import *
from yuloh._ops.nn.adaptive_pooling import adaptive_avg_pool1d as adaptive_avg_pool1d
from yuloh._ops.nn.convolution import conv1d as conv1d
from yuloh._ops.nn.convolution import conv2d as conv2d
from yuloh._ops.nn.convolution import conv3d as conv3d
from yuloh._ops.nn.normalization import group_norm as group_norm
from yuloh._ops.nn.normalization import layer_norm as layer_norm
from yuloh._ops.norms import *
from yuloh._ops.predicates import *
from yuloh._ops.products import *
from yuloh._ops.reduction import *
from yuloh._ops.repeating import *
from yuloh._ops.rounding import *
from yuloh._ops.sampling import *
from yuloh._ops.scans import *
from yuloh._ops.scattering import *
from yuloh._ops.searching import *
from yuloh._ops.selection import *
from yuloh._ops.shape_checks import *
from yuloh._ops.shaping import *
from yuloh._ops.slicing import *
from yuloh._ops.softmax import *
from yuloh._ops.sorting import *
from yuloh._ops.special import *
from yuloh._ops.splitting import *
from yuloh._ops.statistics import *
from yuloh._ops.tapers import *
from yuloh._ops.trigonometry import *
from yuloh._ops.uniqueness import *
from yuloh._tensor import Tensor as Tensor
from yuloh._tensor.adoption import as_tensor as as_tensor
from yuloh._tensor.adoption import asarray as asarray
from yuloh._tensor.constants import e as e
from yuloh._tensor.constants import inf as inf
from yuloh._tensor.constants import nan as nan
from yuloh._tensor.constants import newaxis as newaxis
from yuloh._tensor.constants import pi as pi
from yuloh._tensor.devices import device_guard as device_guard
from yuloh._tensor.devices import get_default_device as get_default_device
from yuloh._tensor.devices import get_device as get_device
from yuloh._tensor.devices import set_default_device as set_default_device
from yuloh._tensor.devices import set_device as set_device
from yuloh._tensor.exchange import from_dlpack as from_dlpack
from yuloh._tensor.exchange import from_numpy as from_numpy
from yuloh._tensor.exchange import to_dlpack as to_dlpack
from yuloh._tensor.flags import get_flags as get_flags
from yuloh._tensor.flags import set_flags as set_flags
from yuloh._tensor.mapping import MmapStorage as MmapStorage
from yuloh._tensor.numeric_types import finfo as finfo
from yuloh._tensor.numeric_types import get_default_dtype as get_default_dtype
from yuloh._tensor.numeric_types import iinfo as iinfo
from yuloh._tensor.numeric_types import is_complex as is_complex
from yuloh._tensor.numeric_types import is_floating_point as is_floating_point
from yuloh._tensor.numeric_types import is_integer as is_integer
from yuloh._tensor.numeric_types import is_tensor as is_tensor
from yuloh._tensor.numeric_types import set_default_dtype as set_default_dtype
from yuloh._tensor.printing import set_printoptions as set_printoptions
from yuloh._tensor.size import Size as Size
from yuloh._tensor.typed import BFloat16Tensor as BFloat16Tensor
from yuloh._tensor.typed import BoolTensor as BoolTensor
from yuloh._tensor.typed import ByteTensor as ByteTensor
from yuloh._tensor.typed import CharTensor as CharTensor
from yuloh._tensor.typed import DoubleTensor as DoubleTensor
from yuloh._tensor.typed import FloatTensor as FloatTensor
from yuloh._tensor.typed import HalfTensor as HalfTensor
from yuloh._tensor.typed import IntTensor as IntTensor
from yuloh._tensor.typed import LongTensor as LongTensor
from yuloh._tensor.typed import ShortTensor as ShortTensor
from yuloh._tensor.values import tolist as tolist
from yuloh._version import __version__ as __version__
from yuloh.autograd import enable_grad as enable_grad
from yuloh.autograd import grad as grad
from yuloh.autograd import is_grad_enabled as is_grad_enabled
from yuloh.autograd import no_grad as no_grad
from yuloh.autograd import set_grad_enabled as set_grad_enabled

dtype = _DType
inverse: _typing.Final = _inv
short: _typing.Final = int16
int: _typing.Final = int32
long: _typing.Final = int64
half: _typing.Final = float16
float: _typing.Final = float32
double: _typing.Final = float64
cfloat: _typing.Final = complex64
cdouble: _typing.Final = complex128

# Subpackages, and these names from them, load on first use.
_ELSEWHERE = {
    "DataParallel": "yuloh._data_parallel",
    "batch": "yuloh.reader",
    "ParamAttr": "yuloh.nn._param_attr",
    "create_parameter": "yuloh.nn._param_attr",
    "LazyGuard": "yuloh.nn.initializer.lazy_init",
    "enable_static": "yuloh.static._program",
    "disable_static": "yuloh.static._program",
    "in_dynamic_mode": "yuloh.static._program",
    "autocast": "yuloh.amp",
    "is_autocast_enabled": "yuloh.amp",
    "get_autocast_dtype": "yuloh.amp",
    "get_autocast_cpu_dtype": "yuloh.amp",
    "get_autocast_gpu_dtype": "yuloh.amp",
    "enable_compat": "yuloh.compat._torch_imports",
    "disable_compat": "yuloh.compat._torch_imports",
    "use_compat_guard": "yuloh.compat._torch_imports",
    "get_cuda_rng_state": "yuloh.random",
    "set_cuda_rng_state": "yuloh.random",
    "is_compiled_with_cinn": "yuloh.device",
    "is_compiled_with_cuda": "yuloh.device",
    "is_compiled_with_distribute": "yuloh.device",
    "is_compiled_with_rocm": "yuloh.device",
    "is_compiled_with_xpu": "yuloh.device",
    "is_compiled_with_ipu": "yuloh.device",
    "get_cudnn_version": "yuloh.device",
    "get_device_module": "yuloh.device",
    "Event": "yuloh.device",
    "Stream": "yuloh.device",
    "disable_signal_handler": "yuloh.device._queries",
    "save": "yuloh.serialization",
    "load": "yuloh.serialization",
    "async_save": "yuloh.serialization",
    "clear_async_save_task_queue": "yuloh.serialization",
    "Model": "yuloh.hapi",
    "summary": "yuloh.hapi",
    "flops": "yuloh.hapi",
}
_SEPARATE: list[str] = [
    "audio",
    "distributed",
    "distribution",
    "geometric",
    "incubate",
    "sparse",
    "text",
    "vision",
]  # each is a package of its own
if _typing.TYPE_CHECKING:
    from yuloh import amp as amp
    from yuloh import audio as audio
    from yuloh import autograd as autograd
    from yuloh import base as base
    from yuloh import callbacks as callbacks
    from yuloh import compat as compat
    from yuloh import cost_model as cost_model
    from yuloh import cuda as cuda
    from yuloh import device as device
    from yuloh import distributed as distributed
    from yuloh import distribution as distribution
    from yuloh import extend as extend
    from yuloh import fft as fft
    from yuloh import framework as framework
    from yuloh import functional as functional
    from yuloh import geometric as geometric
    from yuloh import hapi as hapi
    from yuloh import hub as hub
    from yuloh import incubate as incubate
    from yuloh import inference as inference
    from yuloh import io as io
    from yuloh import jit as jit
    from yuloh import linalg as linalg
    from yuloh import metric as metric
    from yuloh import nn as nn
    from yuloh import onnx as onnx
    from yuloh import optimizer as optimizer
    from yuloh import profiler as profiler
    from yuloh import quantization as quantization
    from yuloh import random as random
    from yuloh import reader as reader
    from yuloh import regularizer as regularizer
    from yuloh import serialization as serialization
    from yuloh import signal as signal
    from yuloh import sparse as sparse
    from yuloh import special as special
    from yuloh import static as static
    from yuloh import sysconfig as sysconfig
    from yuloh import tensor as tensor
    from yuloh import text as text
    from yuloh import utils as utils
    from yuloh import version as version
    from yuloh import vision as vision
    from yuloh._data_parallel import DataParallel as DataParallel
    from yuloh.amp import autocast as autocast
    from yuloh.amp import get_autocast_cpu_dtype as get_autocast_cpu_dtype
    from yuloh.amp import get_autocast_dtype as get_autocast_dtype
    from yuloh.amp import get_autocast_gpu_dtype as get_autocast_gpu_dtype
    from yuloh.amp import is_autocast_enabled as is_autocast_enabled
    from yuloh.compat._torch_imports import disable_compat as disable_compat
    from yuloh.compat._torch_imports import enable_compat as enable_compat
    from yuloh.compat._torch_imports import use_compat_guard as use_compat_guard
    from yuloh.device import Event as Event
    from yuloh.device import Stream as Stream
    from yuloh.device import get_cudnn_version as get_cudnn_version
    from yuloh.device import get_device_module as get_device_module
    from yuloh.device import is_compiled_with_cinn as is_compiled_with_cinn
    from yuloh.device import is_compiled_with_cuda as is_compiled_with_cuda
    from yuloh.device import is_compiled_with_distribute as is_compiled_with_distribute
    from yuloh.device import is_compiled_with_ipu as is_compiled_with_ipu
    from yuloh.device import is_compiled_with_rocm as is_compiled_with_rocm
    from yuloh.device import is_compiled_with_xpu as is_compiled_with_xpu
    from yuloh.device._queries import disable_signal_handler as disable_signal_handler
    from yuloh.hapi import Model as Model
    from yuloh.hapi import flops as flops
    from yuloh.hapi import summary as summary
    from yuloh.nn._param_attr import ParamAttr as ParamAttr
    from yuloh.nn._param_attr import create_parameter as create_parameter
    from yuloh.nn.initializer.lazy_init import LazyGuard as LazyGuard
    from yuloh.random import get_cuda_rng_state as get_cuda_rng_state
    from yuloh.random import set_cuda_rng_state as set_cuda_rng_state
    from yuloh.reader import batch as batch
    from yuloh.serialization import async_save as async_save
    from yuloh.serialization import clear_async_save_task_queue as clear_async_save_task_queue
    from yuloh.serialization import load as load
    from yuloh.serialization import save as save
    from yuloh.static._program import disable_static as disable_static
    from yuloh.static._program import enable_static as enable_static
    from yuloh.static._program import in_dynamic_mode as in_dynamic_mode

else:
    __getattr__, __dir__ = _lazy_attributes(__name__, _ELSEWHERE, _SEPARATE)
