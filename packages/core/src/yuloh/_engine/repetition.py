"""A step that runs once for each frame of some sequences, without Python between the turns."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Final, NamedTuple, TypeAlias, cast

from yuloh._array.protocol import ArrayType, HostArray, array_type
from yuloh._engine.backend import PlanCache, backend_of
from yuloh._engine.composite import FUSED_FROM
from yuloh._engine.modes import Attrs, tracing
from yuloh._engine.op import common_place
from yuloh._engine.tensor import fresh, wrap
from yuloh._engine.traced import Traced, written_inputs
from yuloh._engine.tracer import Tracer

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


class Frames(NamedTuple):
    """The memory of `x[first]`, `x[first + direction]` and so on. `x` does not learn of writes."""

    x: Tensor
    first: int
    direction: int

    def at(self, turn: int) -> Tensor:
        """Return the frame of one turn. It costs far less than a view."""
        type = fresh(self.x)._type
        data = cast(HostArray, self.x._data)  # every backend's arrays index alike
        each = array_type(type.shape[1:], type.dtype, type.place, type.strides[1:])
        return wrap(data[self.first + turn * self.direction, ...], each)

    @property
    def advance(self) -> int:
        """The bytes from the frame of one turn to that of the next."""
        return self.direction * self.x._type.strides[0] * self.x.dtype.itemsize


Argument: TypeAlias = "Frames | Tensor | None"


def _at(args: tuple[Argument, ...], turn: int) -> list[Tensor | None]:
    return [arg.at(turn) if isinstance(arg, Frames) else arg for arg in args]


class Repeated:
    """A function that writes its results to its arguments, for the kernel of a `Loop`.

    Its first argument is a weight, which is packed once for all turns.
    """

    def __init__(self, step: Callable[..., None]) -> None:
        functools.update_wrapper(self, step)
        self._step: Final = step
        self._traces: Final[PlanCache[Traced | None]] = PlanCache()

    def _trace(self, types: tuple[ArrayType | None, ...], attrs: Attrs) -> Traced | None:
        given = tuple(filter(None, types))
        large = max(type.size for type in given) >= FUSED_FROM
        if not backend_of(common_place(given, attrs)).compiles(worthwhile=large):
            return None
        tracer = Tracer(inlines=True)
        spread = [None if type is None else tracer.input(type) for type in types]
        args = tuple(x for x in spread if x is not None)
        inputs = list(map(tracer.value_of, args))
        with tracing(tracer):
            self._step(*spread, **attrs)
            return Traced(tracer, inputs, [], written_inputs(tracer, args), steady=[0])

    def __call__(self, count: int, *args: Argument, **attrs: object) -> None:
        """Do `count` turns. `Frames` move on after each, and tensors stay."""
        first = _at(args, 0)
        types = tuple(None if x is None else fresh(x)._type for x in first)
        key = types, *attrs.items()
        traced = self._traces.get(key)
        if traced is None and key not in self._traces:
            traced = self._traces.keep(key, self._trace(types, attrs))
        if traced is None:
            for turn in range(count):
                self._step(*_at(args, turn), **attrs)
            return
        given = tuple(arg for arg in args if arg is not None)
        advances = [arg.advance if isinstance(arg, Frames) else 0 for arg in given]
        if not traced.repeat(tuple(x for x in first if x is not None), count, advances):
            for turn in range(count):
                traced(cast("tuple[Tensor, ...]", tuple(_at(given, turn))))
