"""Programs: graphs that are built once and run many times."""

from yuloh.static import nn
from yuloh.static._executor import Executor
from yuloh.static._input_spec import InputSpec
from yuloh.static._loading import load_inference_model
from yuloh.static._program import (
    Program,
    data,
    default_main_program,
    default_startup_program,
    gradients,
    program_guard,
)

__all__ = [
    "Executor",
    "InputSpec",
    "Program",
    "data",
    "default_main_program",
    "default_startup_program",
    "gradients",
    "load_inference_model",
    "nn",
    "program_guard",
]
