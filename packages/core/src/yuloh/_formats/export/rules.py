"""What export rules are written with.

A rule takes an operation's tensors and options, and returns its results. It makes them with
ordinary operations, which are exported in their turn, or with `foreign` operators of the target.
It returns `NotImplemented` to pass a call on. Its results are converted to the dtypes, and
reshaped to the ranks, that the operation has.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Final, Literal, NamedTuple, TypeAlias, TypeVar, cast

from yuloh._array import dtypes
from yuloh._array.dims import is_open, unknowns
from yuloh._array.places import CPU
from yuloh._array.protocol import HostArray, Spec
from yuloh._engine.basics import FILL, as_type
from yuloh._engine.elementwise import Operand, operand
from yuloh._engine.modes import Attrs, Tensors, modes
from yuloh._engine.op import Op
from yuloh._engine.views import reshaped
from yuloh._ops.lengths import LENGTHS

if TYPE_CHECKING:
    from yuloh._formats.export.lowering import Lowering
    from yuloh._tensor import Tensor

Format: TypeAlias = Literal["pir", "onnx"]
Results: TypeAlias = "Tensor | Sequence[Tensor]"
Rule: TypeAlias = "Callable[..., Results]"
R = TypeVar("R", bound="Callable[..., object]")
# Typed as a tensor, so that a rule's annotation tells what it gives when it takes the call.
PASS: Final = cast("Tensor", NotImplemented)


class Rules(dict[str, Rule]):
    """Rules for yuloh's own operations, by name. An instance is the decorator that adds one."""

    def __call__(self, *names: str) -> Callable[[R], R]:
        def add(rule: R) -> R:
            self.update(dict.fromkeys(names, cast(Rule, rule)))
            return rule

        return add


@dataclass(frozen=True)
class Target:
    """A format. The rules in `formulas` get operands that have their working dtypes."""

    format: Format
    rules: Sequence[Rules]
    formulas: Rules
    complex_rules: Rules = field(default_factory=Rules)  # tried first where a tensor is complex
    has_complex: bool = True  # if not, its other rules never see a complex tensor
    version: int = 0


class Origin(NamedTuple):
    """The call that made a tensor."""

    name: str
    args: Sequence[Tensor | None]
    attrs: Attrs


EXTENSIONS: Final[dict[tuple[object, Format | None], Rule]] = {}


def export_rule(op: Op | Callable[..., object], format: Format | None = None) -> Callable[[R], R]:
    """Return a decorator that makes a function the way to export a primitive or a composite.

    The function takes the tensors and options of `op`, and returns its results, made with other
    operations or with `foreign`. It may return `NotImplemented` to pass a call on. A rule for one
    `format` is tried before a rule for both.

    Examples:
        >>> from yuloh import extend
        >>> REVERSE = extend.Primitive("reverse", infer=lambda x: x.spec, kernel=lambda x: x[::-1])
        >>> @extend.export_rule(REVERSE)
        ... def reverse_by_flip(x):
        ...     return yuloh.flip(x, 0)
    """
    if format not in (None, "pir", "onnx"):
        raise ValueError(f'format must be "pir", "onnx" or None, not {format!r}')
    key = op if isinstance(op, Op) else (op.__module__, op.__name__.lstrip("_"))

    def add(rule: R) -> R:
        EXTENSIONS[key, format] = cast(Rule, rule)
        return rule

    return add


def lowering() -> Lowering:
    """Return the export that is under way."""
    if not hasattr(modes.tracer, "target"):
        raise RuntimeError("this can be called only by an export rule")
    return cast("Lowering", modes.tracer)


def foreign(
    name: str,
    /,
    *operands: Tensor | Sequence[Tensor] | None,
    results: Sequence[Spec | list[Spec]] | None = None,
    **attrs: object,
) -> tuple[Tensor, ...]:
    """In an export rule, add the format's own operator `name` and return its results.

    Unless `results` describes them, they are those of the operation that is being exported.
    An operand is None if it is absent, and a list where the operator takes a list.

    For PIR, Python's `int` and `float` are stored in 32 bits, `np.int64` and `np.float64` in 64,
    and a NumPy array as an `IntArray`. For ONNX, a keyword that is a tensor becomes the input of
    that name, or the attribute where the opset has it as one.
    """
    return lowering().emit(name, operands, wanted() if results is None else results, attrs)


def single(
    name: str,
    /,
    *operands: Tensor | Sequence[Tensor] | None,
    like: Tensor | Spec | None = None,
    **attrs: object,
) -> Tensor:
    """Return the only result of a `foreign` operator.

    It has the shape of the operation's first result. Its dtype is that result's, or that of the
    tensor `like`. A `Spec` gives both.
    """
    spec = like if isinstance(like, Spec) else wanted()[0]
    if like is not None:
        spec = Spec(spec.shape, like.dtype)
    return lowering().emit(name, operands, [spec], attrs)[0]


def wanted() -> Sequence[Spec]:
    """Return what the results of the operation that is being exported must be."""
    return lowering().calls[-1].specs


def known(x: Tensor) -> HostArray | None:
    """Return the values of `x`, if they are the same on every run."""
    return lowering().known.get(lowering().value_of(x))


def origin(x: Tensor, name: str) -> Origin | None:
    """Return the call that made `x`, if that was the operation `name`."""
    found = lowering().origins.get(lowering().value_of(x))
    return found if found is not None and found.name == name else None


def fixed(*options: object) -> bool:
    """Return whether no option is an open length, or a tuple that holds one."""
    return not any(True for _ in unknowns(options))


def ints(*lengths: int) -> Tensor:
    """Return lengths, which may be open, as an int64 vector."""
    return LENGTHS(lengths=lengths, place=CPU)


def full(value: Operand, dtype: dtypes.DType, *shape: int) -> Tensor:
    """Return a tensor of one value."""
    return FILL(operand(value), shape=shape, dtype=dtype, place=CPU)


def shape_operand(shape: Sequence[int]) -> Tensor:
    """Return `shape` as a reshape takes it: with -1, if that leaves it a constant."""
    if sum(map(is_open, shape)) == 1 and 0 not in shape:
        shape = [-1 if is_open(n) else n for n in shape]
    return ints(*shape)


_CARRIERS: Final = {
    dtypes.bool: dtypes.int32, dtypes.int8: dtypes.int32, dtypes.uint8: dtypes.int32,
    dtypes.int16: dtypes.int32, dtypes.uint16: dtypes.int32, dtypes.uint32: dtypes.int64,
}  # fmt: skip


def carried(x: Tensor) -> Tensor:
    """Return `x` in a dtype of 32 bits or more, for which runtimes have the most kernels."""
    return as_type(x, _CARRIERS.get(x.dtype) or dtypes.working(x.dtype))


def as_vector(x: Tensor) -> Tensor:
    """Return the elements of `x` along one axis."""
    return reshaped(x, (x._type.size,))


def repeat(
    more: Callable[..., Tensor], step: Callable[..., Sequence[Tensor]], *values: Tensor
) -> tuple[Tensor, ...]:
    """In an export rule, replace `values` by `step(*values)` for as long as `more(*values)`.

    The loop runs in the exported model. Each value keeps its shape and dtype.
    """

    def body(*now: Tensor) -> Tensors:
        after = [as_type(x, old.dtype) for x, old in zip(step(*now), now, strict=True)]
        return more(*after), *after

    return lowering().loop(more(*values), values, body, [x._type.spec for x in values])


def for_each(count: int, step: Callable[..., Sequence[Tensor]], *values: Tensor) -> Tensors:
    """Replace `values` by `step(index, *values)` for each index below `count`, at run time."""
    start = full(0, dtypes.int64)
    return repeat(lambda i, *_: i < count, lambda i, *x: (i + 1, *step(i, *x)), start, *values)[1:]


def for_each_power(limit: int, step: Callable[..., Sequence[Tensor]], *values: Tensor) -> Tensors:
    """Replace `values` by `step(power, *values)` for each power of two below `limit`."""
    if is_open(limit):
        first = full(1, dtypes.int64)
        return repeat(
            lambda power, *_: power < limit, lambda n, *x: (n * 2, *step(n, *x)), first, *values
        )[1:]
    for bit in range(max(limit - 1, 0).bit_length()):
        values = tuple(step(1 << bit, *values))
    return values
