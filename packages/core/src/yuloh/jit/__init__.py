"""Compiling functions and layers, and saving and loading them as programs."""

from yuloh.jit._function import to_static
from yuloh.jit._loading import TranslatedLayer, load
from yuloh.jit._saving import save

__all__ = [
    "TranslatedLayer",
    "load",
    "save",
    "to_static",
]
