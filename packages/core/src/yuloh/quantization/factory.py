"""Recipes for quanters, since each tensor needs a quanter of its own."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias, TypeVar

if TYPE_CHECKING:
    from yuloh.nn import Layer
    from yuloh.quantization._base import BaseQuanter

__all__ = ["ClassWithArguments", "ObserverFactory", "QuanterFactory", "quanter"]

Q = TypeVar("Q", bound="BaseQuanter")


class ClassWithArguments(ABC):
    """Arguments that are kept for the class which `_get_class` returns."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        self._args, self._kwargs = args, kwargs

    @property
    def args(self) -> tuple[object, ...]:
        """The positional arguments."""
        return self._args

    @property
    def kwargs(self) -> dict[str, object]:
        """The keyword arguments."""
        return self._kwargs

    @abstractmethod
    def _get_class(self) -> Callable[..., BaseQuanter]:
        """Return the class that takes the arguments."""

    def __repr__(self) -> str:
        parts = [*map(str, self.args), *(f"{key}={value}" for key, value in self.kwargs.items())]
        return f"{type(self).__name__}({','.join(parts)})"


class QuanterFactory(ClassWithArguments):
    """A recipe for quanters. Each is given the layer that it serves, and then the arguments."""

    def _instance(self, layer: Layer) -> BaseQuanter:
        return self._get_class()(layer, *self.args, **self.kwargs)


ObserverFactory: TypeAlias = QuanterFactory


def quanter(class_name: str) -> Callable[[type[Q]], type[Q]]:
    """Return a decorator that defines the factory `class_name` for a quanter, in its module."""
    if not isinstance(class_name, str) or not class_name.isidentifier():
        raise ValueError(f"quanter: class_name must be a name for a class, not {class_name!r}")
    names = sys._getframe(1).f_globals

    def define(target: type[Q]) -> type[Q]:
        members = {"_get_class": lambda _: target, "__module__": target.__module__}
        names[class_name] = type(class_name, (QuanterFactory,), members)
        if isinstance(exported := names.get("__all__"), list) and class_name not in exported:
            exported.append(class_name)
        return target

    return define
