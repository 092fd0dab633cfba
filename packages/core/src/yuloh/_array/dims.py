"""Open dimensions: lengths that are known only when a graph runs.

A `Dim` is a polynomial in unknown lengths, so that `n * 6 // 2` and `3 * n` are seen to be equal.
Whatever is not a polynomial (`n // 2`, `n ** -0.5`) becomes an opaque factor. Shapes are annotated
as `int`s, and a `Dim` stands in for one: code that only does arithmetic on lengths works for both.
`==` is true only for what is provably equal; use the functions here for every other question.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Final, NamedTuple, NoReturn, TypeAlias, TypeVar, cast

from yuloh._array.callers import user_line

T = TypeVar("T")
Number: TypeAlias = "int | float | Dim"


class Factor(NamedTuple):
    """An unknown length (`function` is None), or a function of other numbers."""

    function: Callable[..., float] | None
    operands: tuple[Number | None, ...]
    integral: bool = True


Monomial: TypeAlias = frozenset[tuple[Factor, int]]
_ONE: Final[Monomial] = frozenset()
_serial: Final = itertools.count()


class Dim:
    """A length that depends on what a graph is fed."""

    __slots__ = ("terms",)

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms: Final = frozenset(terms.items())

    @property
    def integral(self) -> bool:
        """Whether the value will be an integer."""
        return all(factor.integral for monomial, _ in self.terms for factor, _ in monomial)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dim) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(self.terms)

    def __add__(self, other: Number) -> Number:
        return _combine(operator.add, self, other)

    def __mul__(self, other: Number) -> Number:
        return _combine(operator.mul, self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Number:
        return self * -1

    def __sub__(self, other: Number) -> Number:
        return self + -other if _is_number(other) else NotImplemented

    def __rsub__(self, other: Number) -> Number:
        return -self + other

    def __floordiv__(self, other: Number) -> Number:
        return _combine(operator.floordiv, self, other)

    def __rfloordiv__(self, other: Number) -> Number:
        return _combine(operator.floordiv, other, self)

    def __mod__(self, other: Number) -> Number:
        return self - self // other * other

    def __rmod__(self, other: Number) -> Number:
        return other - other // self * self

    def __truediv__(self, other: Number) -> Number:
        return _combine(operator.truediv, self, other)

    def __rtruediv__(self, other: Number) -> Number:
        return _combine(operator.truediv, other, self)

    def __pow__(self, other: Number) -> Number:
        return _combine(operator.pow, self, other)

    def __abs__(self) -> Number:
        return _opaque(Factor(abs, (self,), self.integral))

    def __floor__(self) -> Number:
        return self if self.integral else _opaque(Factor(math.floor, (self,)))

    def __ceil__(self) -> Number:
        return self if self.integral else _opaque(Factor(math.ceil, (self,)))

    def __divmod__(self, other: Number) -> tuple[Number, Number]:
        return self // other, self % other

    def _force(self, *_: object) -> NoReturn:
        raise TypeError(
            f"{user_line()} needs the number behind an open dimension, which is known only when "
            "the graph runs. Keep to arithmetic on it, or give that dimension a fixed length."
        )

    __index__ = __int__ = __float__ = __bool__ = __lt__ = __le__ = __gt__ = __ge__ = _force

    def __repr__(self) -> str:
        return "?"


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Dim)


def _is_integral(value: Number) -> bool:
    return value.integral if isinstance(value, Dim) else isinstance(value, int)


def _terms(value: int | Dim) -> dict[Monomial, int]:
    return dict(value.terms) if isinstance(value, Dim) else {_ONE: value}


def _polynomial(terms: Mapping[Monomial, int]) -> int | Dim:
    kept = {monomial: weight for monomial, weight in terms.items() if weight}
    return Dim(kept) if kept.keys() - {_ONE} else kept.get(_ONE, 0)


def _opaque(factor: Factor) -> Dim:
    return Dim({frozenset({(factor, 1)}): 1})


def _scaled(first: Monomial, second: Monomial, sign: int) -> Monomial:
    powers = Counter(dict(first))
    powers.update({factor: sign * power for factor, power in second})
    return frozenset(item for item in powers.items() if item[1])


def _combine(function: Callable[[float, float], float], a: Number, b: Number) -> Number:
    if not (_is_number(a) and _is_number(b)):
        return cast(Dim, NotImplemented)  # lets a tensor operand take over
    integral = _is_integral(a) and _is_integral(b) and function is not operator.truediv
    if integral and not isinstance(a, float) and not isinstance(b, float):
        left, right = _terms(a), _terms(b)
        total: Counter[Monomial] = Counter()
        if function is operator.add:
            total.update(left)
            total.update(right)
            return _polynomial(total)
        if function is operator.mul:
            for (m, u), (n, v) in itertools.product(left.items(), right.items()):
                total[_scaled(m, n, 1)] += u * v
            return _polynomial(total)
        if function is operator.floordiv and len(right) == 1:
            [(n, v)] = right.items()
            quotient = {_scaled(m, n, -1): u // v for m, u in left.items()}
            whole = all(power > 0 for m in quotient for _, power in m)
            # A remainder in the constant term alone is rounded away, as in (2n + 1) // 2.
            if whole and all(u % v == 0 for m, u in left.items() if m or n):
                return _polynomial(quotient)
    return _opaque(Factor(function, (a, b), integral))


def open_dim() -> int:
    """Return a new unknown length."""
    return cast(int, _opaque(Factor(None, (next(_serial),))))  # see the module's docstring


def is_open(length: object) -> bool:
    """Return whether `length` is unknown until the graph runs."""
    return isinstance(length, Dim)


def deferred(function: Callable[..., int], *lengths: float | None) -> int:
    """Return `function(*lengths)`, which waits for the graph to run if a length is open."""
    if any(isinstance(length, Dim) for length in lengths):
        return cast(int, _opaque(Factor(function, lengths)))  # see the module's docstring
    return function(*lengths)


def differ(a: int, b: int) -> bool:
    """Return whether two lengths are known to differ. Rules run again once lengths are known."""
    return not (is_open(a) or is_open(b)) and a != b


def below(a: int, b: int) -> bool:
    """Return whether `a` is known to be less than `b`."""
    return not (is_open(a) or is_open(b)) and a < b


def unknowns(value: object, seen: set[Factor] | None = None) -> Iterator[Dim]:
    """Yield the unknown lengths that `value` depends on: a length, or tuples that hold some."""
    if isinstance(value, tuple):
        seen = set() if seen is None else seen
        for item in value:
            if isinstance(item, tuple | Dim):
                yield from unknowns(item, seen)
    elif isinstance(value, Dim):
        seen = set() if seen is None else seen
        for factor in (factor for monomial, _ in value.terms for factor, _ in monomial):
            if factor not in seen:  # lengths share parts, and may reach one in very many ways
                seen.add(factor)
                yield from unknowns(factor.operands, seen) if factor.function else [_opaque(factor)]


def resolve(value: T, known: Mapping[Dim, int], done: dict[Factor, float] | None = None) -> T:
    """Put the `known` lengths into `value`: a length, or tuples that hold some."""
    done = {} if done is None else done
    if isinstance(value, tuple) and any(True for _ in unknowns(value)):
        return cast(T, tuple(resolve(item, known, done) for item in value))  # the same structure
    if not isinstance(value, Dim):
        return value
    total: float = 0
    for monomial, weight in value.terms:
        term: float = weight
        for factor, power in monomial:
            if factor.function is None:
                unknown = _opaque(factor)
                done[factor] = known.get(unknown, cast(int, unknown))
            elif factor not in done:
                operands = cast("tuple[int, ...]", resolve(factor.operands, known, done))
                done[factor] = deferred(cast("Callable[..., int]", factor.function), *operands)
                if is_open(done[factor]):  # it is no more a whole number than it was
                    done[factor] = cast(int, _opaque(factor._replace(operands=operands)))
            for _ in range(power):
                term = term * done[factor]
        total = total + term
    return cast(T, total)  # a length stands in for a length
