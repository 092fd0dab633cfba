"""Checks of arguments, which libraries for Paddle use in operations of their own."""

from __future__ import annotations

from collections.abc import Collection

from yuloh._array.dtypes import DTypeLike, DTypeName, as_dtype
from yuloh._tensor import Tensor

__all__ = ["check_dtype", "check_type", "check_variable_and_dtype", "convert_dtype"]


def convert_dtype(dtype: DTypeLike) -> DTypeName:
    """Return the name of a dtype in NumPy, where bfloat16 travels as "uint16"."""
    label = as_dtype(dtype).label
    return "uint16" if label == "bfloat16" else label


def check_type(
    input: object,
    input_name: str,
    expected_type: type | tuple[type, ...],
    op_name: str,
    extra_message: str = "",
) -> None:
    """Raise TypeError unless `input` is an `expected_type`."""
    if not isinstance(input, expected_type):
        message = f"{op_name}: {input_name} must be {expected_type}, not {type(input).__name__}."
        raise TypeError(f"{message} {extra_message}".rstrip())


def check_dtype(
    input_dtype: DTypeLike,
    input_name: str,
    expected_dtype: Collection[str],
    op_name: str,
    extra_message: str = "",
) -> None:
    """Raise TypeError unless `input_dtype` has one of the names in `expected_dtype`."""
    label = as_dtype(input_dtype).label
    if label not in expected_dtype and convert_dtype(input_dtype) not in expected_dtype:
        message = f"{op_name}: {input_name} must be one of {list(expected_dtype)}, not {label}."
        raise TypeError(f"{message} {extra_message}".rstrip())


def check_variable_and_dtype(
    input: Tensor,
    input_name: str,
    expected_dtype: Collection[str],
    op_name: str,
    extra_message: str = "",
) -> None:
    """Raise TypeError unless `input` is a tensor with one of these dtypes."""
    check_type(input, input_name, Tensor, op_name, extra_message)
    check_dtype(input.dtype, input_name, expected_dtype, op_name, extra_message)
