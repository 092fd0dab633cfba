"""Compiling functions and layers, and saving and loading them as programs."""

from yuloh.jit._function import to_static

__all__ = [
    "to_static",
]
