"""Random integers, choices and counts, and the gamma sampler, which also works by rejection."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Final, Literal, TypeAlias, get_args, overload

import numpy as np

from yuloh._array import dtypes
from yuloh._array.dims import below
from yuloh._array.dtypes import DType, DTypeLike, as_dtype, float_limits
from yuloh._array.places import Place, PlaceLike, as_place
from yuloh._array.protocol import HostArray, Spec
from yuloh._array.shapes import Shape, as_int, broadcast
from yuloh._engine.basics import as_type, check_broadcasts_to
from yuloh._engine.elementwise import Elementwise, operand
from yuloh._engine.errors import check_choice
from yuloh._engine.op import Primitive
from yuloh._engine.promotion import promote
from yuloh._engine.public import finish, public
from yuloh._engine.tensor import is_tensor, shape_of
from yuloh._engine.views import detached, reshaped
from yuloh._ops.arguments import IntLike, IntsLike, as_ints
from yuloh._ops.arithmetic import LOG, MAXIMUM, MINIMUM
from yuloh._ops.comparison import WHERE
from yuloh._ops.creation import created, creation_place, positions
from yuloh._ops.generators import Generator, draw
from yuloh._ops.lanes import picked
from yuloh._ops.random_bits import unit_uniform
from yuloh._ops.reduction import doubled
from yuloh._ops.sampling import open_unit, open_unit_like
from yuloh._ops.scans import CUMSUM
from yuloh._ops.searching import SEARCH
from yuloh._ops.slicing import sliced
from yuloh._ops.sorting import ORDER, leading
from yuloh._ops.value_checks import within

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

__all__ = [
    "bernoulli", "bernoulli_", "binomial", "geometric_", "multinomial", "poisson", "randint",
    "randint_like", "randperm", "standard_gamma",
]  # fmt: skip

TopPMode: TypeAlias = Literal["truncated", "non-truncated"]


def _sampler(name: str, sample: Callable[..., HostArray]) -> Callable[..., Tensor]:
    """Return `f(shape, dtype, place, *parameters)` for `sample(rng, shape, *parameters)`.

    These samplers use up a varying amount of randomness, so each call takes one position of the
    device's stream as the key of a whole sequence of its own.
    """

    def kernel(
        key: HostArray, start: HostArray, *parameters: HostArray, shape: Shape, **_: object
    ) -> HostArray:
        bits = np.random.Philox(key=int(key) << 64 | int(start) % (1 << 64))
        return sample(np.random.Generator(bits), shape, *parameters)

    op = Primitive(name, infer=lambda *_, shape, dtype: Spec(shape, dtype), kernel=kernel)

    def call(shape: Shape, dtype: DType, place: Place, *parameters: Tensor) -> Tensor:
        return op(*draw((), place), *parameters, shape=shape, dtype=dtype)

    return call


_integers: Final = _sampler(
    "randint", lambda rng, shape, low, last: rng.integers(low, last, shape, endpoint=True)
)
_permutation: Final = _sampler("randperm", lambda rng, shape: rng.permutation(*shape))
_poisson: Final = _sampler("poisson", lambda rng, shape, rate: rng.poisson(rate, shape))
_gamma: Final = _sampler("gamma", lambda rng, shape, alpha: rng.standard_gamma(alpha, shape))


def _successes(rng: np.random.Generator, shape: Shape, count: HostArray, p: HostArray) -> HostArray:
    whole = count.astype(np.int64)
    if (whole != count).any():
        raise ValueError(f"a count must be a whole number, not {count[whole != count][0]}")
    return rng.binomial(whole, p, shape)


_binomial: Final = _sampler("binomial", _successes)


def _whole_numbers(dtype: DType) -> tuple[int, int]:
    """Return the ends of the longest run of integers that `dtype` holds, within int64."""
    if dtype.kind == "bool":
        return 0, 1
    if dtype.kind == "int":
        limits = np.iinfo(dtype.numpy)
        return limits.min, min(limits.max, (1 << 63) - 1)
    exact = 2 << float_limits(dtype).nmant
    return -exact, exact


def _check_holds(dtype: DType, low: int, last: int) -> None:
    least, most = _whole_numbers(dtype)
    if below(low, least) or below(most, last):
        raise ValueError(f"{dtype.label} cannot hold every integer from {low} to {last}")


def _randint(
    low: IntLike, high: IntLike | None, shape: Shape, dtype: DType, place: Place
) -> Tensor:
    low, high = (0, low) if high is None else (low, high)
    first, last = as_int(low, "low"), as_int(high, "high") - 1
    if below(last, first):
        raise ValueError(f"there is no integer from {first} up to but without {last + 1}")
    _check_holds(dtype, first, last)
    return _integers(shape, dtype, place, operand(first), operand(last))


@public
def randint(
    low: IntLike = 0,
    high: IntLike | None = None,
    shape: IntsLike = [1],  # noqa: B006
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Return integers drawn evenly from [`low`, `high`), or from [0, `low`), as int64 by default.

    Examples:
        >>> yuloh.randint(4, 5, [3]).tolist()
        [4, 4, 4]
    """
    wanted = dtypes.int64 if dtype is None else as_dtype(dtype)
    return finish(_randint(low, high, as_ints(shape, "shape"), wanted, as_place(None)), name)


@public
def randint_like(
    x: Tensor,
    low: IntLike = 0,
    high: IntLike | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Return `randint` in the shape of `x`, and by default with its dtype."""
    wanted = x.dtype if dtype is None else as_dtype(dtype)
    if wanted is dtypes.bool:  # true for all but 0
        return finish(_randint(low, high, shape_of(x), dtypes.int64, x.place) != 0, name)
    return finish(_randint(low, high, shape_of(x), wanted, x.place), name)


@public(aliases={"from": "from_"})
def random_(
    x: Tensor, from_: int = 0, to: int | None = None, *, generator: Generator | None = None
) -> Tensor:
    """Fill `x` with integers drawn evenly from [`from_`, `to`), and return it.

    One argument is the end. With none, they go from 0 as far as the dtype counts exactly.
    """
    if generator is not None and generator._place != x.place:
        raise ValueError(f"the generator is on {generator._place}, but the tensor on {x.place}")
    if to is None and from_ == 0:
        to = _whole_numbers(x.dtype)[1] + 1
    return finish(_randint(from_, to, shape_of(x), x.dtype, x.place), None, x)


@public
def randperm(
    n: IntLike,
    dtype: DTypeLike = "int64",
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Return the integers from 0 to `n - 1` in a random order."""
    count, wanted = as_int(n, "n"), as_dtype(dtype)
    _check_holds(wanted, 0, count - 1)
    result = _permutation((count,), wanted, creation_place(device, pin_memory))
    return created(result, name, out, requires_grad, pin_memory)


def _probability(p: float | Tensor) -> Tensor:
    return within(p, 0, 1, "a probability")


def _trials(x: Tensor, chance: Tensor) -> Tensor:
    check_broadcasts_to(shape_of(chance), shape_of(x))
    # Double precision, since a float32 below 2**-24 would come up far too often.
    noise = unit_uniform(*draw(shape_of(x), x.place), dtype=dtypes.float64)
    return as_type(noise < doubled(chance), x.dtype)


@public
def bernoulli(x: Tensor, p: float | None = None, name: str | None = None) -> Tensor:
    """Return 1 with the probability in each element of `x`, or with `p` if given, and else 0.

    Examples:
        >>> yuloh.bernoulli(yuloh.to_tensor([0.0, 1.0])).tolist()
        [0.0, 1.0]
    """
    return finish(_trials(x, _probability(x if p is None else p)), name)


@public
def bernoulli_(x: Tensor, p: float | Tensor = 0.5, name: str | None = None) -> Tensor:
    """Fill `x` with 1 at probability `p`, and else with 0. Return `x`.

    A tensor `p` broadcasts, and its elements beyond 0 or 1 count as 0 or 1.
    """
    chance = within(p, -math.inf, math.inf, "a probability") if is_tensor(p) else _probability(p)
    return finish(_trials(x, chance), name, x)


_TRIALS_NEEDED: Final = Elementwise(
    "geometric", dtype=promote, scalar=lambda m, u, p: m.floor(m.log(u) / m.log1p(-p)) + 1
)


@public(aliases={"p": "probs"})
def geometric_(x: Tensor, probs: float | Tensor, name: str | None = None) -> Tensor:
    """Fill `x` with how many trials, each a success at `probs`, the first success takes."""
    chance = doubled(within(probs, math.ulp(0), 1, "a probability"))
    return finish(_TRIALS_NEEDED(open_unit_like(x), chance), name, x)


@public
def binomial(count: Tensor, prob: Tensor, name: str | None = None) -> Tensor:
    """Return, as int64, how many of `count` trials succeed at `prob` each. The two broadcast."""
    shape = broadcast(shape_of(count), shape_of(prob))
    checked = within(count, 0, 2.0**62, "a count"), _probability(prob)
    return finish(_binomial(shape, dtypes.int64, count.place, *checked), name)


@public
def poisson(x: Tensor, name: str | None = None) -> Tensor:
    """Return a Poisson count for the mean in each element of `x`, in the dtype of `x`."""
    return finish(_poisson(shape_of(x), x.dtype, x.place, within(x, 0, 2.0**62, "a mean")), name)


@public
def standard_gamma(x: Tensor, name: str | None = None) -> Tensor:
    """Return a gamma number of scale 1 for the shape in each element of `x`. None is zero."""
    if x.dtype.kind != "float":
        raise TypeError(f"the dtype must be a float, not {x.dtype.label}")
    result = _gamma(shape_of(x), x.dtype, x.place, within(x, 0, math.inf, "a shape parameter"))
    return finish(MAXIMUM(result, float(float_limits(x.dtype).tiny)), name)


def _shares_kernel(weights: HostArray, needed: int) -> HostArray:
    if weights.size and not (weights.min() >= 0 and weights.max() < np.inf):
        raise ValueError("every weight must be finite and not negative")
    fewest = np.min(np.count_nonzero(weights, -1), initial=needed)
    if fewest < needed:
        raise ValueError(f"each row needs {needed} weights above 0, but one has {fewest}")
    shares: HostArray = weights / weights.max(-1, keepdims=True, initial=0).astype(np.float64)
    return shares


# Each row of weights in proportion to its largest, so that their sum is finite.
_SHARES: Final = Primitive(
    "check_weights",
    infer=lambda weights, needed: Spec(weights.shape, dtypes.float64),
    kernel=_shares_kernel,
)


def _inverse_cdf(weights: Tensor, units: Tensor, most: Tensor | None = None) -> Tensor:
    """Return the index that each number in (0, 1) falls on, within the first `most` of a row."""
    last = weights.ndim - 1
    running = CUMSUM(weights, axis=last, reverse=False)
    total = sliced(running, last, shape_of(running)[last] - 1, 1)
    return SEARCH(running, units * (total if most is None else MINIMUM(total, most)), right=True)


@public
def multinomial(
    x: Tensor,
    num_samples: IntLike = 1,
    replacement: bool = False,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Return indices drawn from each row of `x` in proportion to its weights.

    Examples:
        >>> yuloh.multinomial(yuloh.to_tensor([0.0, 7.0, 0.0]), 2, replacement=True).tolist()
        [1, 1]
    """
    count, shape = as_int(num_samples, "num_samples"), shape_of(x)
    if x.ndim not in (1, 2) or shape[-1] == 0 or x.dtype.kind == "complex":
        raise ValueError(f"the weights must be one or more rows of real numbers, not {x._type}")
    if below(count, 1):
        raise ValueError(f"num_samples must be positive, not {count}")
    weights = _SHARES(x, needed=1 if replacement else count)
    if replacement or count == 1:
        result = _inverse_cdf(weights, open_unit(*draw((*shape[:-1], count), x.place)))
    else:  # each index waits an exponential time at its own rate, and the first to arrive win
        waits = LOG(-LOG(open_unit_like(weights))) - LOG(weights)
        result = ORDER(waits, axis=x.ndim - 1, count=count, descending=False)
    return finish(result, name, out)


@overload
def top_p_sampling(
    x: Tensor, ps: Tensor, threshold: Tensor | None = ..., topp_seed: Tensor | None = ...,
    seed: int = ..., k: int = ..., mode: TopPMode = ..., return_top: Literal[False] = ...,
    name: str | None = ...,
) -> tuple[Tensor, Tensor]: ...  # fmt: skip
@overload
def top_p_sampling(
    x: Tensor, ps: Tensor, threshold: Tensor | None = ..., topp_seed: Tensor | None = ...,
    seed: int = ..., k: int = ..., mode: TopPMode = ..., *, return_top: Literal[True],
    name: str | None = ...,
) -> tuple[Tensor, Tensor, Tensor, Tensor]: ...  # fmt: skip
@overload
def top_p_sampling(
    x: Tensor, ps: Tensor, threshold: Tensor | None = ..., topp_seed: Tensor | None = ...,
    seed: int = ..., k: int = ..., mode: TopPMode = ..., return_top: bool = ...,
    name: str | None = ...,
) -> tuple[Tensor, ...]: ...  # fmt: skip
@public
def top_p_sampling(
    x: Tensor,
    ps: Tensor,
    threshold: Tensor | None = None,
    topp_seed: Tensor | None = None,
    seed: int = -1,
    k: int = 0,
    mode: TopPMode = "truncated",
    return_top: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Draw one index from the likeliest of each row of probabilities, whose sum reaches `ps`.

    Returns its probability and the index, each as [rows, 1], and with `return_top` the `k`
    likeliest and their indices too. The one that crosses `ps` keeps only its part below `ps`,
    unless `mode` is "non-truncated". Those under a row's `threshold` are left out, but the
    likeliest always stays. A `seed` of 0 or more, or a `topp_seed` for each row, fixes the draw.
    """
    check_choice("mode", mode, get_args(TopPMode))
    if x.ndim != 2 or x.dtype.kind != "float":
        raise ValueError(f"the probabilities must be rows of floats, not {x._type}")
    column = (shape_of(x)[0], 1)
    scores, order = leading(detached(x), None, 1, descending=True)
    weights, mass = doubled(scores), doubled(reshaped(ps, column))
    kept = (CUMSUM(weights, axis=1, reverse=False) - weights < mass) & (weights > 0)
    if threshold is not None:
        kept = kept & (weights >= doubled(reshaped(threshold, column)))
    weights = WHERE(kept | (positions(x, 1) == 0), within(weights, -math.inf, math.inf, "x"), 0)
    if topp_seed is None:
        units = open_unit(*draw(column, x.place, max(seed + 1, 0)))
    else:  # the start cancels the row's position, so that its seed alone decides
        keys = as_type(reshaped(topp_seed, column), dtypes.int64)
        units = open_unit(keys, -positions(x, 0))
    rank = _inverse_cdf(weights, units, mass if mode == "truncated" else None)
    rank = WHERE(rank < shape_of(x)[1], rank, 0)  # a row without any weight
    chosen = finish(picked(scores, rank, 1), name), picked(order, rank, 1)
    return (*chosen, *leading(x, as_int(k, "k"), 1, descending=True)) if return_top else chosen
