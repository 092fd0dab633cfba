"""Compiling functions and layers, and saving and loading them as programs."""

from yuloh.jit._function import to_static
from yuloh.jit._loading import TranslatedLayer, load

__all__ = [
    "TranslatedLayer",
    "load",
    "to_static",
]
