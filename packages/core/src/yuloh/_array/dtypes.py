"""Element types."""

from __future__ import annotations

import builtins
import enum
import functools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Final, Literal, TypeAlias, cast

import numpy as np

DTypeName: TypeAlias = Literal[
    "bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64",
    "float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64",
    "complex64", "complex128",
]  # fmt: skip
_NumpyName: TypeAlias = Literal[
    "half", "single", "double", "float", "short", "int", "long", "complex"
]
Kind: TypeAlias = Literal["bool", "int", "float", "complex"]
NumpyDType: TypeAlias = "np.dtype[Any]"  # the element type is known only at run time
# The dtypes that NumPy lacks and ml_dtypes adds, with their sizes in bytes.
_ADDED_SIZES: Final = {"bfloat16": 2, "float8_e4m3fn": 1, "float8_e5m2": 1}


class DType(enum.Enum):
    """The type of a tensor's elements. A dtype never equals a string or a NumPy type."""

    BOOL = 1
    UINT8 = 2
    INT8 = 3
    UINT16 = 4
    INT16 = 5
    UINT32 = 6
    INT32 = 7
    UINT64 = 8
    INT64 = 9
    FLOAT32 = 10
    FLOAT64 = 11
    COMPLEX64 = 12
    COMPLEX128 = 13
    FLOAT16 = 15
    BFLOAT16 = 16
    FLOAT8_E4M3FN = 17
    FLOAT8_E5M2 = 18

    def __init__(self, _: int) -> None:
        self.label: DTypeName = cast(DTypeName, self._name_.lower())
        self.itemsize: int = _ADDED_SIZES.get(self.label) or np.dtype(self.label).itemsize
        kinds: tuple[Kind, ...] = ("bool", "int", "float", "complex")
        self.kind: Kind = next(kind for kind in kinds if kind in self.label)
        self.inexact: builtins.bool = self.kind in ("float", "complex")

    @functools.cached_property
    def numpy(self) -> NumpyDType:
        """NumPy's dtype for the same numbers."""
        if self.label not in _ADDED_SIZES:
            return np.dtype(self.label)
        import ml_dtypes  # it takes a second to load, so only programs that need it wait

        added: NumpyDType = np.dtype(getattr(ml_dtypes, self.label))
        return added

    if not TYPE_CHECKING:
        __hash__ = object.__hash__  # Enum's own is written in Python, and dtypes are cache keys

    def __repr__(self) -> str:
        # Programs written for Paddle parse this text.
        return f"paddle.{self.label}"

    __str__ = __repr__


DTypeLike: TypeAlias = "DType | DTypeName | _NumpyName | NumpyDType | type[np.generic | complex]"

bool: Final = DType.BOOL
uint8: Final = DType.UINT8
uint16: Final = DType.UINT16
uint32: Final = DType.UINT32
uint64: Final = DType.UINT64
int8: Final = DType.INT8
int16: Final = DType.INT16
int32: Final = DType.INT32
int64: Final = DType.INT64
float8_e4m3fn: Final = DType.FLOAT8_E4M3FN
float8_e5m2: Final = DType.FLOAT8_E5M2
float16: Final = DType.FLOAT16
bfloat16: Final = DType.BFLOAT16
float32: Final = DType.FLOAT32
float64: Final = DType.FLOAT64
complex64: Final = DType.COMPLEX64
complex128: Final = DType.COMPLEX128


class _FromNumpy(Mapping[NumpyDType, DType]):
    """Finds the added dtypes by name, so that it need not load them."""

    def __init__(self) -> None:
        self._native = {d.numpy: d for d in DType if d.label not in _ADDED_SIZES}

    def __getitem__(self, key: NumpyDType) -> DType:
        added = key not in self._native and key.name in _ADDED_SIZES and key.isnative
        return DType[key.name.upper()] if added else self._native[key]

    def __iter__(self) -> Iterator[NumpyDType]:
        return (dtype.numpy for dtype in DType)

    def __len__(self) -> int:
        return len(DType)


FROM_NUMPY: Final[Mapping[NumpyDType, DType]] = _FromNumpy()
# Paddle spells bfloat16 as uint16 wherever NumPy is involved.
_BY_NAME: Final[dict[str, DType]] = {dtype.label: dtype for dtype in DType} | {"uint16": bfloat16}
_default: DType = float32


def as_dtype(value: DTypeLike | str) -> DType:
    """Return the dtype that `value` names."""
    if isinstance(value, DType):
        return value
    found = _BY_NAME.get(value) if isinstance(value, str) else None
    if found is None and value is not None:
        try:
            found = _BY_NAME.get(np.dtype(value).name)
        except TypeError:
            found = None
    if found is None:
        raise TypeError(f"{value!r} is not a dtype; use one of {', '.join(_BY_NAME)}")
    return found


def default_float() -> DType:
    """Return the dtype that Python floats become."""
    return _default


def set_default_float(dtype: DType) -> None:
    """Set the dtype that Python floats become."""
    global _default
    _default = dtype


def working(dtype: DType) -> DType:
    """Return the dtype that arithmetic on `dtype` is done in: float32 for narrower floats."""
    return float32 if dtype.kind == "float" and dtype.itemsize < 4 else dtype


def float_limits(dtype: DType) -> np.finfo[np.floating]:
    """Return the range and the precision of a float dtype."""
    if dtype.label not in _ADDED_SIZES:
        return np.finfo(dtype.numpy)
    import ml_dtypes

    return ml_dtypes.finfo(dtype.numpy)  # type: ignore[no-untyped-call]  # it has no annotations


def real_part(dtype: DType) -> DType:
    """Return the dtype of the real part of a `dtype` number."""
    return {complex64: float32, complex128: float64}.get(dtype, dtype)


def complex_for(dtype: DType) -> DType:
    """Return the narrowest complex dtype that holds `dtype`."""
    return complex128 if dtype in (float64, complex128) else complex64
