"""Default boxes, and boxes written as changes to them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Final, Literal, TypeAlias, get_args

import numpy as np

import yuloh
from yuloh import Tensor
from yuloh.extend import ArrayType, HostArray, Primitive, Spec, check_choice, finish, public
from yuloh.vision.ops._checks import beside, expect

CodeType: TypeAlias = Literal["encode_center_size", "decode_center_size"]
_Numbers: TypeAlias = tuple[float, ...]


def _infer(
    features: ArrayType, image: ArrayType, *, sizes: tuple[_Numbers, ...], **_: object
) -> list[Spec]:
    grid = expect("input", features, "N", "C", "H", "W")[2:]
    expect("image", image, "N", "C", "H", "W", kind=None)
    return [Spec((*grid, len(sizes), 4), features.dtype)] * 2


def _priors(
    features: HostArray, image: HostArray, *, sizes: tuple[_Numbers, ...], variance: _Numbers,
    clip: bool, steps: _Numbers, offset: float,
) -> list[HostArray]:  # fmt: skip
    cells, extent = np.array(features.shape[:1:-1]), np.array(image.shape[:1:-1])
    step = np.array(steps) if all(steps) else extent / cells
    centres = (np.stack(np.meshgrid(*map(np.arange, cells)), -1)[:, :, None] + offset) * step
    half = np.array(sizes) / 2
    boxes = np.concatenate([(centres - half) / extent, (centres + half) / extent], -1)
    return [boxes.clip(0, 1) if clip else boxes, np.tile(variance, (*boxes.shape[:3], 1))]


PRIORS: Final = Primitive("prior_box", infer=_infer, kernel=_priors)


def _positive(name: str, given: float | Sequence[float]) -> _Numbers:
    values = tuple(np.asarray(given, float).ravel().tolist())
    if not all(value > 0 for value in values):
        raise ValueError(f"{name} must be positive, not {given}")
    return values


@public
def prior_box(
    input: Tensor,
    image: Tensor,
    min_sizes: float | Sequence[float],
    max_sizes: float | Sequence[float] | None = None,
    aspect_ratios: float | Sequence[float] = (1.0,),
    variance: Sequence[float] = (0.1, 0.1, 0.2, 0.2),
    flip: bool = False,
    clip: bool = False,
    steps: Sequence[float] = (0.0, 0.0),
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Return SSD's default boxes `[H, W, P, 4]` as fractions of `image`, and their variances.

    At each cell of `input`, each of `min_sizes` gives a square, a box for each other aspect ratio
    (and its inverse, with `flip`), and a square of the geometric mean with its `max_sizes`.
    `min_max_aspect_ratios_order` puts that square second. `steps` is (x, y).
    """
    smalls = _positive("min_sizes", min_sizes)
    larges = () if max_sizes is None else _positive("max_sizes", max_sizes)
    if not smalls or len(larges) not in (0, len(smalls)):
        raise ValueError(f"min_sizes needs a size, and max_sizes one for each: {smalls}, {larges}")
    if len(steps) != 2 or min(steps) < 0:
        raise ValueError(f"steps must be two numbers from 0 on, not {steps}")
    if len(variance) != 4:
        raise ValueError(f"variance must be four numbers, not {variance}")
    ratios = [1.0]
    for ratio in _positive("aspect_ratios", aspect_ratios):
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    sizes: list[_Numbers] = []
    for index, small in enumerate(smalls):
        shapes: list[_Numbers] = [(small * ratio**0.5, small / ratio**0.5) for ratio in ratios]
        if larges:
            square = (math.sqrt(small * larges[index]),) * 2
            shapes.insert(1 if min_max_aspect_ratios_order else len(shapes), square)
        sizes += shapes
    boxes, variances = PRIORS.many(
        input, image, sizes=tuple(sizes), variance=_positive("variance", variance), clip=clip,
        steps=tuple(steps), offset=offset,
    )  # fmt: skip
    return finish(boxes, name), variances


@public
def box_coder(
    prior_box: Tensor,
    prior_box_var: Tensor | Sequence[float] | None,
    target_box: Tensor,
    code_type: CodeType = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
    name: str | None = None,
) -> Tensor:
    """Write boxes as shifts and logarithmic growths of prior boxes, or read such codes back.

    Encoding takes `[N, 4]` and `M` priors to `[N, M, 4]`. Decoding takes `[N, M, 4]`, and priors
    that repeat along `axis`. Codes are in units of `prior_box_var`. Unless `box_normalized`, x2 and
    y2 are the last pixels inside a box.
    """
    check_choice("code_type", code_type, get_args(CodeType))
    check_choice("axis", axis, [0, 1])
    count, _ = expect("prior_box", prior_box, "M", 4)
    if isinstance(prior_box_var, Tensor):
        unit = prior_box_var
        expect("prior_box_var", unit, count, 4)
    else:
        unit = beside(prior_box, [[1] * 4 if prior_box_var is None else prior_box_var])
        expect("prior_box_var", unit[0], 4)
    extra = 0 if box_normalized else 1
    size = prior_box[:, 2:] - prior_box[:, :2] + extra
    centre = prior_box[:, :2] + size / 2
    if code_type == "encode_center_size":
        expect("target_box", target_box, "N", 4)
        low, high = target_box[:, None, :2], target_box[:, None, 2:]
        growth = yuloh.log(abs((high - low + extra) / size))
        return finish(yuloh.concat([((low + high) / 2 - centre) / size, growth], 2) / unit, name)
    expect("target_box", target_box, count if axis else "N", "M" if axis else count, 4)
    size, centre, unit = (yuloh.unsqueeze(x, axis) for x in (size, centre, unit))
    code = target_box * unit
    centre, half = centre + code[..., :2] * size, yuloh.exp(code[..., 2:]) * size / 2
    return finish(yuloh.concat([centre - half, centre + half - extra], 2), name)
