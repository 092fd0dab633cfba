"""Open dimensions as arithmetic on the shapes of tensors, done when the exported model runs."""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Final, NamedTuple, cast

import numpy as np

from yuloh._array import dtypes
from yuloh._array.dims import Dim, Factor
from yuloh._array.protocol import Spec
from yuloh._engine.basics import as_type
from yuloh._engine.op import Primitive
from yuloh._engine.tensor import is_tensor, wrap
from yuloh._formats.export.rules import full, lowering
from yuloh._ops.arithmetic import ABS, MAXIMUM, MINIMUM
from yuloh._ops.comparison import WHERE
from yuloh._ops.rounding import CEIL, FLOOR
from yuloh._ops.slicing import sliced

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

SHAPE: Final = Primitive(
    "shape_of",
    infer=lambda x: Spec((x.ndim,), dtypes.int64),
    kernel=lambda x: np.array(x.shape, np.int64),
    widens=False,
)
_MOST_PATHS: Final = 256
_FAR: Final = 1 << 62


class _Axis(NamedTuple):
    tensor: Tensor
    axis: int
    excess: int  # by how much the axis is longer than the length that it tells


def lone_factor(length: object) -> Factor | None:
    """Return the unknown or the deferred call that `length` is, if it is no more than that."""
    if isinstance(length, Dim) and len(length.terms) == 1:
        [(monomial, weight)] = length.terms
        if weight == 1 and len(monomial) == 1:
            [(factor, power)] = monomial
            return factor if power == 1 else None
    return None


class Lengths:
    """Knows which tensor tells each open length, within one block and those around it."""

    def __init__(self) -> None:
        self._axes: ChainMap[Factor, _Axis] = ChainMap()
        self._numbers: ChainMap[Factor, Tensor] = ChainMap()

    def inner(self) -> Lengths:
        """Return the lengths of a nested block."""
        nested = Lengths()
        nested._axes, nested._numbers = self._axes.new_child(), self._numbers.new_child()
        return nested

    def noted(self, x: Tensor) -> Tensor:
        """Return `x`, whose open lengths can be measured from now on."""
        for axis, length in enumerate(cast("Sequence[object]", x._type.shape)):
            if isinstance(length, Dim):
                excess = dict(length.terms).get(frozenset(), 0)
                factor = lone_factor(length - excess)
                if factor is not None and factor not in self._axes:
                    self._axes[factor] = _Axis(wrap(x._data, x._type), axis, excess)
        return x

    def bind(self, length: int, number: Tensor) -> None:
        """Say that a lone open `length` is the one element of the vector `number`."""
        self._numbers[cast(Factor, lone_factor(length))] = number

    def tensor(self, length: float | Dim) -> Tensor:
        """Return `length` as a vector of one int64, or of one float64 if it is not whole."""
        if not isinstance(length, Dim):
            return _tensor(length)
        terms = []
        for monomial, weight in sorted(length.terms, key=lambda term: _order(term[0])):
            factors = sorted(monomial, key=lambda item: _order(item[0]))
            parts = [self._factor(factor) for factor, power in factors for _ in range(power)]
            parts += [] if weight == 1 and parts else [_tensor(weight)]
            terms.append(functools.reduce(operator.mul, _alike(*parts)))
        return functools.reduce(operator.add, _alike(*terms))

    def _factor(self, factor: Factor) -> Tensor:
        if factor not in self._numbers:
            self._numbers[factor] = self._computed(factor)
        return self._numbers[factor]

    def _computed(self, factor: Factor) -> Tensor:
        if factor in self._axes:
            x, axis, excess = self._axes[factor]
            measured = sliced(SHAPE(x), 0, axis, 1)
            return measured - excess if excess else measured
        function, spec = factor.function, Spec((1,), dtypes.int64)
        if function is None:
            return lowering().missing([spec], "an open length that no input tells")[0]
        operands = [self.tensor(n) if isinstance(n, Dim) else n for n in factor.operands]
        ours = (function.__module__ or "").startswith(("yuloh._", "builtins"))
        try:
            return _on_every_path(_TWINS.get(function.__name__ * ours, function), operands)
        except TypeError:
            why = f"an open length that goes through {function.__name__}"
            return lowering().missing([spec], why)[0]


@functools.lru_cache(1024)
def _order(item: object) -> tuple[object, ...]:
    """Return a key for sorting parts of lengths. Sets have no order that repeats; files should."""
    if isinstance(item, Factor):
        return "factor", getattr(item.function, "__name__", ""), *map(_order, item.operands)
    if isinstance(item, Dim | frozenset):
        members = item.terms if isinstance(item, Dim) else item
        return "set", *sorted((_order(member), number) for member, number in members)
    return "number", item or 0


def _tensor(number: _Number | Tensor | float) -> Tensor:
    if isinstance(number, _Number):
        return number.tensor
    if is_tensor(number):
        return number
    number = cast(float, number)
    if isinstance(number, int):
        return full(max(-_FAR, min(number, _FAR)), dtypes.int64, 1)
    return full(number, dtypes.float64, 1)


def _alike(*numbers: _Number | Tensor | float) -> list[Tensor]:
    tensors = list(map(_tensor, numbers))
    whole = all(x.dtype.kind != "float" for x in tensors)
    return [as_type(x, dtypes.int64 if whole else dtypes.float64) for x in tensors]


class _Path:
    """One way through a function: the answers to its questions, and when they hold."""

    def __init__(self, answers: list[bool]) -> None:
        self.answers = answers
        self.conditions: list[Tensor] = []

    def decide(self, condition: Tensor) -> bool:
        if len(self.conditions) == len(self.answers):
            self.answers.append(True)
        answer = self.answers[len(self.conditions)]
        self.conditions.append(condition if answer else ~condition)
        return answer


def _binary(
    function: Callable[[Tensor, Tensor], Tensor], reflected: bool = False
) -> Callable[[_Number, _Number | float], _Number]:
    def method(self: _Number, other: _Number | float) -> _Number:
        if not isinstance(other, _Number | int | float):
            return cast(_Number, NotImplemented)
        a, b = _alike(self, other)
        return _Number(function(b, a) if reflected else function(a, b), self.path)

    return method


def _nonzero(divisor: Tensor) -> Tensor:
    """Return a divisor that is safe also on the paths that a run does not take."""
    return WHERE(divisor == 0, 1, divisor)


def _both_ways(
    function: Callable[[Tensor, Tensor], Tensor],
) -> tuple[Callable[[_Number, _Number | float], _Number], ...]:
    return _binary(function), _binary(function, reflected=True)


class _Number:
    """Stands in for a number in a deferred function. Asking about it forks the path."""

    def __init__(self, tensor: Tensor, path: _Path) -> None:
        self.tensor, self.path = tensor, path

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __floordiv__, __rfloordiv__ = _both_ways(lambda a, b: a // _nonzero(b))
    __mod__, __rmod__ = _both_ways(lambda a, b: a % _nonzero(b))
    __truediv__, __rtruediv__ = _both_ways(
        lambda a, b: as_type(a, dtypes.float64) / as_type(b, dtypes.float64)
    )
    __lt__, __gt__ = _both_ways(operator.lt)
    __le__, __ge__ = _both_ways(operator.le)
    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)  # type: ignore[assignment]

    def _through(self, function: Callable[[Tensor], Tensor], whole: bool = True) -> _Number:
        result = function(self.tensor)
        return _Number(as_type(result, dtypes.int64) if whole else result, self.path)

    def __neg__(self) -> _Number:
        return self._through(operator.neg, whole=False)

    def __abs__(self) -> _Number:
        return self._through(ABS, whole=False)

    def __floor__(self) -> _Number:
        return self._through(FLOOR)

    def __ceil__(self) -> _Number:
        return self._through(CEIL)

    def __trunc__(self) -> _Number:
        return self._through(lambda x: x)

    def __int__(self) -> int:
        raise TypeError("the number is not known yet")

    def __bool__(self) -> bool:
        return self.path.decide(as_type(self.tensor, dtypes.bool))


def _on_every_path(
    function: Callable[..., float], operands: Sequence[Tensor | float | None]
) -> Tensor:
    """Return `function(*operands)`, whose branches on tensors become choices among results."""
    result: Tensor | None = None
    answers: list[bool] = []
    for _ in range(_MOST_PATHS):
        path = _Path(answers)
        try:
            found = _tensor(function(*[_Number(x, path) if is_tensor(x) else x for x in operands]))
        except (ValueError, IndexError, ZeroDivisionError):
            pass  # a check, which the exported model goes without
        else:
            if result is not None:
                found = WHERE(
                    functools.reduce(operator.and_, path.conditions), *_alike(found, result)
                )
            result = found
        while answers and not answers[-1]:
            answers.pop()
        if not answers and result is not None:
            return result
        if not answers:
            break
        answers[-1] = False
    raise TypeError("the function has no result, or too many branches")


# Below, a `float` may be a `_Number`. These say in plain arithmetic what the deferred functions of
# the same names leave to Python's own code, which takes no stand-ins.


def _chosen(function: Callable[..., Tensor], plain: Callable[..., float]) -> Callable[..., float]:
    def choose(*numbers: float) -> float:
        for number in cast("Sequence[object]", numbers):
            if isinstance(number, _Number):
                tensor = functools.reduce(function, _alike(*numbers))
                return cast(float, _Number(tensor, number.path))
        return plain(numbers)

    return choose


_least, _most = _chosen(MINIMUM, min), _chosen(MAXIMUM, max)


def _ends(size: float, start: float | None, stop: float | None, step: float) -> list[float]:
    rising = bool(step > 0)
    low, high = (0, size) if rising else (-1, size - 1)
    usual = (low, high) if rising else (high, low)
    return [
        default if end is None else _most(end + size, low) if end < 0 else _least(end, high)
        for end, default in zip((start, stop), usual, strict=True)
    ]


def _range_length(size: float, start: float | None, stop: float | None, step: float) -> float:
    first, end = _ends(size, start, stop, step)
    return _most(end - first if step == 1 else -((first - end) // step), 0)


def _length_at(axis: int, rank: int, *lengths: float) -> float:
    old, asked = lengths[:rank], list(lengths[rank:])
    for index, (had, n) in enumerate(zip(old, asked, strict=False)):
        asked[index] = n + (n == 0) * had
    rest = math.prod(asked[:axis] + asked[axis + 1 :])
    return math.prod(old) // rest if asked[axis] == -1 else asked[axis]


def _count(
    start: float, end: float, step: float, closed: bool, epsilon: float = sys.float_info.epsilon
) -> float:
    if _alike(start, end, step)[0].dtype.kind == "int":
        return _most(0, (end - start) // step + 1 if closed else -((start - end) // step))
    steps = (end - start) / step
    doubt = _least(epsilon * (abs(start) + abs(end)) / abs(step), 0.01)
    return _most(0, math.floor(steps + doubt) + 1 if closed else math.ceil(steps - doubt))


def steps_between(start: Tensor, end: Tensor, step: Tensor, closed: bool, epsilon: float) -> Tensor:
    """Return how many numbers a range has, from bounds that are vectors of one element."""
    return _on_every_path(_count, [start, end, step, closed, epsilon])


_TWINS: Final[dict[str, Callable[..., float]]] = {
    "min": _least,
    "max": _most,
    "int": math.trunc,
    "_range_start": lambda *bounds: _ends(*bounds)[0],
    "_range_length": _range_length,
    "_length_at": _length_at,
    "_count": _count,
    # As if the two had no common divisor: a window's spare places are masked anyway.
    "_widest": lambda size, count: (size + 2 * count - 2) // count,
}
