"""Rotary position embedding."""

from __future__ import annotations

from typing import overload

import yuloh
from yuloh import Tensor
from yuloh.extend import as_type, below, differ, expect, fused, public, reshaped, shape_of, widened
from yuloh.incubate._checks import bounded, numbers


@fused
def _rotated(x: Tensor, cos: Tensor, sin: Tensor, *, runs: int) -> Tensor:
    *outer, width = shape_of(x)
    split = (runs, 2, width // 2 // runs) if runs else (width // 2, 2, 1)
    pairs = reshaped(widened(x), (*outer, *split))

    def table(values: Tensor) -> Tensor:
        *rest, length = shape_of(values)
        shape = split if length == width else (split[0], 1, split[2])
        return as_type(reshaped(values, (*rest, *shape)), pairs.dtype)

    signs = as_type(reshaped(2 * numbers(2, x) - 1, (2, 1)), pairs.dtype)
    turned = pairs * table(cos) + yuloh.flip(pairs, [-2]) * signs * table(sin)
    return as_type(reshaped(turned, shape_of(x)), x.dtype)


def rotated(x: Tensor, cos: Tensor, sin: Tensor, runs: int) -> Tensor:
    """Turn pairs of elements on the last axis. The tables have one value an element, or a pair.

    With `runs` 0 the pairs are neighbours. Otherwise the axis has that many runs, and in each the
    first half is paired with the second.
    """
    width, given = shape_of(x)[-1], shape_of(cos)[-1]
    if differ(width % (2 * max(runs, 1)), 0):
        raise ValueError(f"heads of width {width} do not divide into pairs")
    if differ(given, width) and differ(2 * given, width):
        raise ValueError(f"the rotary table has width {given}, but the heads have {width}")
    return _rotated(x, cos, sin, runs=runs)


def table_rows(
    name: str, tables: Tensor, owners: Tensor, positions: Tensor
) -> tuple[Tensor, Tensor]:
    """Return cosines and sines, with an axis for heads, from `[2, batch, positions, width]`."""
    complaint = f"{name} has no row for position {{value}}; its last is {{high}}"
    positions = bounded(positions, shape_of(tables)[2] - 1, complaint)
    cos, sin = yuloh.unsqueeze(
        tables[:, owners if shape_of(tables)[1] != 1 else owners * 0, positions], -2
    )
    return cos, sin


def _tables(
    q: Tensor, sin: Tensor | None, cos: Tensor | None, ids: Tensor | None, length: int, base: float
) -> list[Tensor]:
    """Return the cosines and the sines as `[batch or 1, positions, width]`."""
    width = shape_of(q)[-1]
    if sin is None and cos is None:
        ids = reshaped(numbers(length, q), (1, length)) if ids is None else ids
        rates = base ** (as_type(numbers(width // 2, q), yuloh.float64) * (-2 / width))
        angles = yuloh.unsqueeze(as_type(ids, yuloh.float64), -1) * rates
        return [yuloh.cos(angles), yuloh.sin(angles)]
    if sin is None or cos is None:
        raise ValueError("give both sin and cos, or neither")
    expect("sin", sin, *shape_of(cos))
    shape = (1, shape_of(cos)[0], 1, shape_of(cos)[1]) if cos.ndim == 2 else shape_of(cos)
    if len(shape) != 4 or differ(shape[2], 1) or (ids is not None and differ(shape[0], 1)):
        raise ValueError(
            f"cos must be [positions, width] or [1, positions, 1, width], not {cos.shape}"
        )
    batch, rows, _, given = shape
    tables = [reshaped(table, (batch, rows, given)) for table in (cos, sin)]
    if ids is not None:
        ids = bounded(
            ids, rows - 1, "sin and cos have no row for position {value}; their last is {high}"
        )
        return [table[0][ids] for table in tables]
    if below(rows, length):
        raise ValueError(f"sin and cos have {rows} rows, but there are {length} positions")
    return [table[:, :length] for table in tables]


@overload
def fused_rotary_position_embedding(
    q: Tensor, k: Tensor, v: Tensor, sin: Tensor | None = ..., cos: Tensor | None = ...,
    position_ids: Tensor | None = ..., use_neox_rotary_style: bool = ..., time_major: bool = ...,
    rotary_emb_base: float = ...,
) -> tuple[Tensor, Tensor, Tensor]: ...  # fmt: skip
@overload
def fused_rotary_position_embedding(
    q: Tensor, k: Tensor, v: None = ..., sin: Tensor | None = ..., cos: Tensor | None = ...,
    position_ids: Tensor | None = ..., use_neox_rotary_style: bool = ..., time_major: bool = ...,
    rotary_emb_base: float = ...,
) -> tuple[Tensor, Tensor, None]: ...  # fmt: skip
@overload
def fused_rotary_position_embedding(
    q: Tensor, k: Tensor | None = ..., v: Tensor | None = ..., sin: Tensor | None = ...,
    cos: Tensor | None = ..., position_ids: Tensor | None = ..., use_neox_rotary_style: bool = ...,
    time_major: bool = ..., rotary_emb_base: float = ...,
) -> tuple[Tensor, Tensor | None, Tensor | None]: ...  # fmt: skip
@public
def fused_rotary_position_embedding(
    q: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    sin: Tensor | None = None,
    cos: Tensor | None = None,
    position_ids: Tensor | None = None,
    use_neox_rotary_style: bool = True,
    time_major: bool = False,
    rotary_emb_base: float = 10000.0,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Turn each of `q`, `k` and `v`, `[batch, positions, heads, width]`, by its positions' angles.

    With `use_neox_rotary_style` neighbouring elements make a pair, and without it the two halves
    of a head do. `sin` and `cos` are `[positions, width]`; without them the angle of pair `i` is
    `position * rotary_emb_base ** (-2 * i / width)`. `time_major` swaps the first two axes.
    """
    first, second, _, width = expect("q", q, "batch", "positions", "heads", "width")
    batch, length = (second, first) if time_major else (first, second)
    if position_ids is not None:
        shared = shape_of(position_ids)[:1] == (1,)
        expect("position_ids", position_ids, 1 if shared else batch, length, kind="int")
    tables = _tables(q, sin, cos, position_ids, length, rotary_emb_base)
    cos, sin = (yuloh.unsqueeze(yuloh.moveaxis(t, 0, 1) if time_major else t, 2) for t in tables)

    def turned(name: str, x: Tensor) -> Tensor:
        expect(name, x, first, second, "heads", width)
        return rotated(x, cos, sin, 0 if use_neox_rotary_style else 1)

    return (
        turned("q", q),
        None if k is None else turned("k", k),
        None if v is None else turned("v", v),
    )
