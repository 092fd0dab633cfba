"""Choosing a precision for each operation."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Final, Literal, TypeAlias, cast, get_args

from yuloh._array import dtypes
from yuloh._array.dtypes import DType, DTypeLike, DTypeName, as_dtype
from yuloh._array.places import PlaceLike, as_place
from yuloh._engine.backend import backend_of
from yuloh._engine.basics import CAST, as_type
from yuloh._engine.elementwise import Elementwise
from yuloh._engine.errors import check_choice
from yuloh._engine.modes import Attrs, Tensors, modes
from yuloh._engine.mutation import write
from yuloh._engine.op import Op
from yuloh._engine.public import public
from yuloh._engine.views import UPDATE, View
from yuloh._tensor import Tensor
from yuloh.amp._lists import BLACK, WHITE, operations

Capitals: TypeAlias = Literal["O0", "OD", "O1", "O2"]
Level: TypeAlias = Literal[Capitals, "o0", "od", "o1", "o2"]
# A generator's context manager, which also decorates functions.
Scope: TypeAlias = "contextlib._GeneratorContextManager[None]"


class _Unchosen(str):
    """A default that reads as Paddle's, but can be told from the same word given on purpose."""

    __slots__ = ()


_UNCHOSEN: Final = cast(DTypeName, _Unchosen("float16"))


def _is_castable(x: Tensor) -> bool:
    return x.dtype in (dtypes.float32, dtypes.float16, dtypes.bfloat16) and not x._type.weak


@dataclasses.dataclass(frozen=True)
class _Autocast:
    """The interceptor. Equal settings are equal objects, so they can key compiled code."""

    dtype: DType
    level: Level
    white: frozenset[str]
    black: frozenset[str]
    promotes: bool
    device: str | None
    spares_cpu: bool = False  # whether float32 work on the CPU stays float32

    def _wanted(self, op: Op, args: Tensors) -> DType | None:
        if op is CAST or op is UPDATE or isinstance(op, View):  # these keep or set a dtype
            return None
        if self.spares_cpu and all(
            x.place.kind == "cpu" and x.dtype is not self.dtype for x in args
        ):
            return None
        if op.name in self.white:
            return self.dtype
        if op.name in self.black or self.level == "OD":
            return dtypes.float32
        # A norm takes float32 weights beside a 16-bit input, and gives the input's dtype.
        if len({x.dtype for x in args if _is_castable(x)}) < 2 or op.name.endswith("_norm"):
            return None
        if self.level == "O2" and not self.promotes:
            return self.dtype
        return None if isinstance(op, Elementwise) else dtypes.float32  # that promotes by itself

    def __call__(self, op: Op, args: Tensors, attrs: Attrs) -> Tensors:
        dtype = self._wanted(op, args)
        if dtype is None or (self.device and all(x.place.kind != self.device for x in args)):
            return op.apply(args, attrs)
        casts = tuple([as_type(x, dtype) if _is_castable(x) else x for x in args])
        results = op.apply(casts, attrs)
        for given, used in zip(args, casts, strict=True):
            if used is not given and used._alias is not None and used._alias.storage.version:
                write(given, used)  # the operation has written to its argument
        return results


def _active() -> _Autocast | None:
    return next((i for i in modes.interceptors if isinstance(i, _Autocast)), None)


def _activate(autocast: _Autocast | None) -> None:
    # It goes last, and so sees calls first: checkers and profilers see what really runs.
    others = tuple(i for i in modes.interceptors if not isinstance(i, _Autocast))
    modes.switch(modes.tracer, others if autocast is None else (*others, autocast))


@contextlib.contextmanager
def _scope(autocast: _Autocast | None) -> Iterator[None]:
    before = _active()
    _activate(autocast)
    try:
        yield
    finally:
        _activate(before)


def checked_level(level: str) -> Capitals:
    """Return `level` in capitals."""
    check_choice("level", str(level).upper(), get_args(Capitals))
    return cast(Capitals, level.upper())


def half_dtype(dtype: DTypeLike) -> DType:
    """Return `dtype`, which must be one of the 16-bit floats."""
    found = as_dtype(dtype.lower() if isinstance(dtype, str) else dtype)
    check_choice("dtype", found.label, ("float16", "bfloat16"))
    return found


@public
def auto_cast(
    enable: bool = True,
    custom_white_list: Iterable[str] | None = None,
    custom_black_list: Iterable[str] | None = None,
    level: Level = "O1",
    dtype: DTypeLike = _UNCHOSEN,
    use_promote: bool = True,
) -> Scope:
    """Run products and convolutions in `dtype`, in a `with` block or a decorated function.

    At "O1" the operations of `black_list` run in float32, and at "OD" all others do. At "O2",
    which suits a model from `decorate`, none is widened. Mixed inputs meet in float32, except at
    "O2" without `use_promote`. The custom lists move operations to 16 bits or to float32. Backward
    passes keep the dtypes of their forward passes, and float64 is left alone.

    Without `dtype` a GPU uses float16, and float32 work on the CPU stays float32 as in Paddle,
    since float16 is no faster there. Name a `dtype` to have it on the CPU too.

    Examples:
        >>> x = yuloh.ones([2, 2])
        >>> with yuloh.amp.auto_cast(dtype="bfloat16"):
        ...     product = x @ x
        ...     total = product.sum()
        >>> product.dtype, total.dtype
        (paddle.bfloat16, paddle.float32)
    """
    level = checked_level(level)
    if not enable or level == "O0":
        return _scope(None)
    white, black = operations(custom_white_list), operations(custom_black_list)
    if white & black:
        raise ValueError(f"{sorted(white & black)} are in both of the custom lists")
    usual = BLACK if level == "O1" else frozenset()
    white, black = (WHITE - black) | white, (usual - white) | black
    return _scope(
        _Autocast(
            half_dtype(dtype), level, white, black, bool(use_promote), None, dtype is _UNCHOSEN
        )
    )


amp_guard = auto_cast


@public
def autocast(
    device_type: str | None,
    dtype: DTypeLike = "float16",
    enabled: bool = True,
    cache_enabled: bool = True,  # noqa: ARG001  # it permits a cache, and none is kept
) -> Scope:
    """Do `auto_cast` at "O1" for one kind of device, with PyTorch's arguments."""
    device = _kind(device_type)
    return _scope(
        _Autocast(half_dtype(dtype), "O1", WHITE, BLACK, True, device) if enabled else None
    )


def _kind(device_type: str | None) -> str | None:
    return None if device_type is None else as_place(device_type).kind


def _active_on(device_type: str | None) -> _Autocast | None:
    found, kind = _active(), _kind(device_type)
    return found if found and (kind is None or found.device in (None, kind)) else None


@public
def is_autocast_enabled(device_type: str | None = None) -> bool:
    """Return whether this thread casts automatically, on this kind of device if one is given."""
    return _active_on(device_type) is not None


@public
def get_autocast_dtype(device_type: str | None = None) -> DTypeName:
    """Return the name of the dtype that is cast to; "float16" where nothing is cast."""
    found = _active_on(device_type)
    return "float16" if found is None else found.dtype.label


def get_autocast_cpu_dtype(device_type: str | None = None) -> DTypeName:
    """Return `get_autocast_dtype`, for the CPU by default."""
    return get_autocast_dtype(device_type or "cpu")


def get_autocast_gpu_dtype(device_type: str | None = None) -> DTypeName:
    """Return `get_autocast_dtype`, for GPUs by default."""
    return get_autocast_dtype(device_type or "gpu")


@public
def is_float16_supported(device: PlaceLike | None = None) -> bool:
    """Return whether the device has float16 arithmetic. The CPU computes it in float32."""
    return backend_of(as_place(device)).multiplies_in(dtypes.float16)


@public
def is_bfloat16_supported(device: PlaceLike | None = None) -> bool:
    """Return whether the device has bfloat16 arithmetic. A CPU needs AVX-512 BF16 for it."""
    return backend_of(as_place(device)).multiplies_in(dtypes.bfloat16)
