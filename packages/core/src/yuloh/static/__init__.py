"""Programs: graphs that are built once and run many times."""

from yuloh.nn._param_attr import create_parameter
from yuloh.static import amp, nn
from yuloh.static._averages import ExponentialMovingAverage
from yuloh.static._blocks import Variable
from yuloh.static._building import (
    cpu_places,
    create_global_var,
    cuda_places,
    device_guard,
    name_scope,
    setitem,
)
from yuloh.static._executor import Executor
from yuloh.static._files import (
    load,
    load_from_file,
    load_program_state,
    load_vars,
    save,
    save_to_file,
    save_vars,
    set_program_state,
)
from yuloh.static._gradients import append_backward, gradients
from yuloh.static._host_steps import Print, py_func
from yuloh.static._input_spec import InputSpec
from yuloh.static._loading import load_inference_model
from yuloh.static._metrics import accuracy, auc, ctr_metric_bundle
from yuloh.static._program import (
    Program,
    data,
    default_main_program,
    default_startup_program,
    program_guard,
)
from yuloh.static._saving import save_inference_model, serialize_persistables, serialize_program
from yuloh.static._scopes import Scope, global_scope, scope_guard
from yuloh.static._serialized import (
    deserialize_persistables,
    deserialize_program,
    normalize_program,
)
from yuloh.static._strategy import BuildStrategy, CompiledProgram
from yuloh.static.nn._owners import WeightNormParamAttr

__all__ = [
    "BuildStrategy",
    "CompiledProgram",
    "Executor",
    "ExponentialMovingAverage",
    "InputSpec",
    "Print",
    "Program",
    "Scope",
    "Variable",
    "WeightNormParamAttr",
    "accuracy",
    "amp",
    "append_backward",
    "auc",
    "cpu_places",
    "create_global_var",
    "create_parameter",
    "ctr_metric_bundle",
    "cuda_places",
    "data",
    "default_main_program",
    "default_startup_program",
    "deserialize_persistables",
    "deserialize_program",
    "device_guard",
    "global_scope",
    "gradients",
    "load",
    "load_from_file",
    "load_inference_model",
    "load_program_state",
    "load_vars",
    "name_scope",
    "nn",
    "normalize_program",
    "program_guard",
    "py_func",
    "save",
    "save_inference_model",
    "save_to_file",
    "save_vars",
    "scope_guard",
    "serialize_persistables",
    "serialize_program",
    "set_program_state",
    "setitem",
]
