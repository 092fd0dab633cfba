"""Saying what a program needs, and what it should stop using."""

from __future__ import annotations

import functools
import importlib
import re
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Final, Literal, ParamSpec, TypeVar

from yuloh.version import api_version

P = ParamSpec("P")
R = TypeVar("R")
_DISTRIBUTIONS: Final = {
    "PIL": "pillow", "cv2": "opencv-python", "skimage": "scikit-image", "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}  # fmt: skip


def deprecated(
    update_to: str = "", since: str = "", reason: str = "", level: Literal[0, 1, 2] = 0
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Return a decorator that says in a function's docstring that it is deprecated.

    At `level` 1 each call warns too, and at 2 it raises `RuntimeError`.
    """
    if level not in (0, 1, 2):
        raise ValueError(f"deprecated: level must be 0, 1 or 2, not {level!r}")

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        message = f"{function.__module__}.{function.__name__} is deprecated"
        message += f" since {since}." if since else "."
        message += f" Use {update_to} instead." if update_to else ""
        message += f" {reason}" if reason else ""

        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            if level == 2:
                raise RuntimeError(message)
            if level == 1:
                warnings.warn(message, FutureWarning, stacklevel=2)
            return function(*args, **kwargs)

        call.__doc__ = f"{message}\n\n{function.__doc__ or ''}".rstrip()
        return call

    return decorate


def try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    """Import a module, or raise `ImportError` with `err_msg` or with what to install."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        top = module_name.partition(".")[0]
        advice = f" Run: pip install {_DISTRIBUTIONS.get(top, top)}" if error.name == top else ""
        raise ImportError(err_msg or f"cannot import {module_name}: {error}.{advice}") from error


def _numbers(version: str, name: str) -> tuple[int, ...]:
    if not isinstance(version, str):
        raise TypeError(f"require_version: {name} must be a string, not {type(version).__name__}")
    if not re.fullmatch(r"\d+(\.\d+){0,3}", version):
        raise ValueError(f"require_version: {name} must look like '2.6.0', not {version!r}")
    return (*map(int, version.split(".")), 0, 0, 0)[:4]


def require_version(min_version: str, max_version: str | None = None) -> None:
    """Raise `RuntimeError` unless `version.api_version`, a release of Paddle, is in this range."""
    have, low = _numbers(api_version, "api_version"), _numbers(min_version, "min_version")
    high = have if max_version is None else _numbers(max_version, "max_version")
    if not low <= have <= high:
        wanted = f"{min_version} " + ("or later" if max_version is None else f"to {max_version}")
        raise RuntimeError(f"this needs Paddle {wanted}, but yuloh has the API of {api_version}")
