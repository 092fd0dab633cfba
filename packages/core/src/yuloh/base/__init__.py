"""The older home of many names, from which programs for Paddle still import them."""

from yuloh._array.places import CPUPlace, CUDAPinnedPlace, CUDAPlace
from yuloh._tensor.flags import get_flags, set_flags
from yuloh.base import core, data_feeder, dygraph, framework, layer_helper
from yuloh.base.framework import in_dygraph_mode
from yuloh.device import is_compiled_with_cuda
from yuloh.nn._param_attr import ParamAttr
from yuloh.static import (
    BuildStrategy,
    CompiledProgram,
    Executor,
    Program,
    Scope,
    Variable,
    WeightNormParamAttr,
    cpu_places,
    cuda_places,
    default_main_program,
    default_startup_program,
    device_guard,
    global_scope,
    gradients,
    name_scope,
    program_guard,
    scope_guard,
)
from yuloh.utils import unique_name

__all__ = [
    "BuildStrategy",
    "CPUPlace",
    "CUDAPinnedPlace",
    "CUDAPlace",
    "CompiledProgram",
    "Executor",
    "ParamAttr",
    "Program",
    "Scope",
    "Variable",
    "WeightNormParamAttr",
    "core",
    "cpu_places",
    "cuda_places",
    "data_feeder",
    "default_main_program",
    "default_startup_program",
    "device_guard",
    "dygraph",
    "framework",
    "get_flags",
    "global_scope",
    "gradients",
    "in_dygraph_mode",
    "is_compiled_with_cuda",
    "layer_helper",
    "name_scope",
    "program_guard",
    "scope_guard",
    "set_flags",
    "unique_name",
]
