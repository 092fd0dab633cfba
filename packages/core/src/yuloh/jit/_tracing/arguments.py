"""The arguments of one call, as the tensors that a graph is fed and the key of that graph."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Final

import numpy as np

from yuloh._array import dtypes
from yuloh._array.places import as_place
from yuloh._engine import compound
from yuloh._engine.backend import Types
from yuloh._engine.modes import Interceptor, modes
from yuloh._engine.tape import Leaf
from yuloh._engine.tensor import types_of
from yuloh._ops.creation import to_tensor
from yuloh._tensor import Tensor
from yuloh.jit._tracing.holders import Variable
from yuloh.jit._tracing.outlines import Outline, Outliner
from yuloh.jit._tracing.program import traits


def active_interceptors() -> tuple[Interceptor, ...]:
    """Return the interceptors that change what operations do, which a profiler does not."""
    return tuple([seer for seer in modes.interceptors if not getattr(seer, "passive", False)])


def _has_own_state(x: Tensor) -> bool:
    """Return whether `x` has hooks or attributes, which a stand-in would lack."""
    node, attributes = x._node, vars(x)
    if type(x) is not Tensor or (type(node) is Leaf and (node.hooks or node.listeners)):
        return True
    return bool(attributes) and not all(name.startswith("_") for name in attributes)


class Arguments(Outliner):
    """Takes a call apart. State that the function sets, its `variables`, is passed along with it.

    A tensor whose id is in `pinned` is not fed, but traced as itself, as a parameter is.
    """

    __slots__ = ("_own", "_pinned", "dense", "forms", "key", "shape", "types", "variables")

    def __init__(
        self, args: tuple[object, ...], kwargs: Mapping[str, object], variables: Sequence[Variable],
        pinned: Collection[int] = (),
    ) -> None:  # fmt: skip
        super().__init__()
        self._pinned = pinned
        self.variables: Final = variables
        positional, keywords = self.outline(args), self.outline(kwargs) if kwargs else None
        self._own = len(self.tensors)
        values = self.outline([variable.get() for variable in variables]) if variables else None
        self.shape: Final[tuple[Outline, Outline, Outline]] = positional, keywords, values
        dense, forms = tuple(self.tensors), None
        types = types_of(dense)
        for type in types:
            if type.kind == "custom":
                parts, forms = compound.flatten(dense)
                types = types_of(dense := tuple(parts))
                break
        self.dense: Final = dense
        self.types: Final = types
        self.forms: Final = forms
        self.key: Final = (
            types, self.shape, forms, *map(traits, dense), modes.grad,
            modes.interceptors and active_interceptors(),
            dtypes.default_float(), as_place(None),
        )  # fmt: skip

    @property
    def own_types(self) -> Types:
        """The types of the tensors among the arguments themselves."""
        return tuple(x._type for x in self.tensors[: self._own])

    def tensor(self, value: Tensor) -> Outline:
        if _has_own_state(value) or (self._pinned and id(value) in self._pinned):
            return self.itself(value)
        return super().tensor(value)

    def other(self, value: object) -> Outline:
        if type(value) is np.ndarray and value.dtype in dtypes.FROM_NUMPY:
            return super().tensor(to_tensor(value))
        return super().other(value)
