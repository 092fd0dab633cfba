"""Compiling functions and layers, and saving and loading them as programs."""

from yuloh.jit._function import StaticFunction, to_static
from yuloh.jit._loading import TranslatedLayer, load
from yuloh.jit._saving import save
from yuloh.jit._settings import (
    enable_to_static,
    ignore_module,
    not_to_static,
    set_code_level,
    set_verbosity,
)

__all__ = [
    "StaticFunction",
    "TranslatedLayer",
    "enable_to_static",
    "ignore_module",
    "load",
    "not_to_static",
    "save",
    "set_code_level",
    "set_verbosity",
    "to_static",
]
