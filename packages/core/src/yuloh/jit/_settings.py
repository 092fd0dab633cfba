"""The switches of `to_static`, which hold for the whole process."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Final, TypeVar, overload

from yuloh._engine.public import public

F = TypeVar("F", bound=Callable[..., object])
NOT_REWRITTEN: Final = "_not_to_static"


@dataclass
class _Settings:
    enabled: bool = True
    ignored: set[str] = field(default_factory=set)
    code_level: int = 0
    code_to_stdout: bool = False
    verbosity: int = 0
    notes_to_stdout: bool = False


settings: Final = _Settings()


def report(text: str, also_to_stdout: bool) -> None:
    """Log what the user has asked to see, at a level that shows without further setting up."""
    logging.getLogger("yuloh.jit").warning(text)
    if also_to_stdout:
        print(text)


def _level(level: int | None) -> int:
    if not isinstance(level, int | None):
        raise TypeError(f"level must be an integer, not {type(level).__name__}")
    return level or 0


@public
def enable_to_static(enable_to_static_bool: bool) -> None:
    """With False, run every static function eagerly (to debug it); with True, undo that."""
    if not isinstance(enable_to_static_bool, bool):
        raise TypeError(f"expected True or False, not {enable_to_static_bool!r}")
    settings.enabled = enable_to_static_bool


@public
def ignore_module(modules: Sequence[ModuleType]) -> None:
    """Never rewrite the control flow of functions in `modules` and below. They are still traced."""
    if not isinstance(modules, Sequence) or not all(isinstance(m, ModuleType) for m in modules):
        raise TypeError(f"modules must be a list of modules, not {modules!r}")
    settings.ignored |= {module.__name__ for module in modules}


@overload
def not_to_static(func: F) -> F: ...
@overload
def not_to_static(func: None = None) -> Callable[[F], F]: ...
def not_to_static(func: F | None = None) -> F | Callable[[F], F]:
    """Never rewrite the control flow of `func`. Its operations are still part of the graph."""
    if func is None:
        return not_to_static
    setattr(getattr(func, "__func__", func), NOT_REWRITTEN, True)
    return func


@public
def set_code_level(level: int = 100, also_to_stdout: bool = False) -> None:
    """With a `level` above 0, log each function's text when its control flow is rewritten."""
    settings.code_level, settings.code_to_stdout = _level(level), also_to_stdout


@public
def set_verbosity(level: int = 0, also_to_stdout: bool = False) -> None:
    """From `level` 1, log each trace and its cause to "yuloh.jit"; from 2, its graph too."""
    settings.verbosity, settings.notes_to_stdout = _level(level), also_to_stdout
