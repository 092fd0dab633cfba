"""Programs, modes and parameters under their older names."""

import functools
from collections.abc import Callable
from typing import Final, ParamSpec, TypeVar

from yuloh._array.dtypes import as_dtype as convert_np_dtype_to_dtype_
from yuloh._array.places import Place, as_place
from yuloh._engine.programs import building
from yuloh._tensor.flags import get_flags, set_flags
from yuloh.nn import Parameter
from yuloh.nn import Parameter as EagerParamBase
from yuloh.static import (
    Program,
    Variable,
    default_main_program,
    default_startup_program,
    device_guard,
    name_scope,
    program_guard,
)
from yuloh.static._blocks import Block
from yuloh.static._blocks import Operation as Operator
from yuloh.static._program import in_dynamic_mode as in_dygraph_mode

__all__ = [
    "Block",
    "EagerParamBase",
    "Operator",
    "Parameter",
    "Program",
    "Variable",
    "convert_np_dtype_to_dtype_",
    "default_main_program",
    "default_startup_program",
    "device_guard",
    "dygraph_only",
    "get_flags",
    "grad_var_name",
    "in_dygraph_mode",
    "in_pir_mode",
    "name_scope",
    "non_static_only",
    "program_guard",
    "set_flags",
    "static_only",
]

P = ParamSpec("P")
R = TypeVar("R")


def in_pir_mode() -> bool:
    """Return whether this thread's operations go to a graph."""
    return not in_dygraph_mode()


def grad_var_name(var_name: str) -> str:
    """Return the name under which a program has the gradient of a variable."""
    return f"{var_name}@GRAD"


def _current_expected_place() -> Place:
    return as_place(None)


def _only(func: Callable[P, R], in_program: bool) -> Callable[P, R]:
    @functools.wraps(func)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        if (building() is not None) != in_program:
            where = "while a Program is built" if in_program else "outside a Program"
            raise RuntimeError(f"{func.__name__} works only {where}")
        return func(*args, **kwargs)

    return checked


def dygraph_only(func: Callable[P, R]) -> Callable[P, R]:
    """Make `func` refuse calls while a `Program` is built."""
    return _only(func, False)


non_static_only: Final = dygraph_only


def static_only(func: Callable[P, R]) -> Callable[P, R]:
    """Make `func` refuse calls unless a `Program` is being built."""
    return _only(func, True)
