"""Clipping by norms, when each rank has only a part of the gradients."""

from __future__ import annotations

from collections.abc import Sequence

import yuloh
from yuloh import Tensor, nn
from yuloh.distributed import _functional as functional
from yuloh.distributed._group import Group
from yuloh.extend.optimizers import ClipGradBase, Pairs, rescaled, sum_of_squares


def any_rank(flag: Tensor, groups: Sequence[Group]) -> Tensor:
    """Return whether `flag` is set anywhere in the grid that `groups` span."""
    for group in groups:
        flag = functional.all_reduce(flag, group, "max")
    return flag


class SpreadClip(ClipGradBase):
    """Does what `clip` would do on the whole model.

    The ranks of each of `slices` have slices of the same tensors. Those of `pieces` have pieces of
    the tensors that are `is_distributed`, and copies of the rest. Those of each of `stages` have
    different tensors.
    """

    def __init__(
        self,
        clip: nn.ClipGradByGlobalNorm | nn.ClipGradByNorm,
        slices: Sequence[Group] = (),
        pieces: Group | None = None,
        stages: Sequence[Group] = (),
    ) -> None:
        self.clip_norm: float = clip.clip_norm
        self._clip, self._slices, self._pieces, self._stages = clip, slices, pieces, stages

    def _squares(self, pairs: Pairs, zero: Tensor) -> Tensor:
        """Return the squared norm of each whole tensor, and a last 0 in case there are none."""
        copies = self._pieces is not None and self._pieces.rank > 0
        squares = yuloh.stack([
            *(zero if copies and not getattr(p, "is_distributed", False) else sum_of_squares(g)
              for p, g in pairs),
            zero,
        ])  # fmt: skip
        if isinstance(self._clip, nn.ClipGradByGlobalNorm):
            firsts = [bool(getattr(p, "is_firstly_shared", True)) for p, _ in pairs]
            squares = yuloh.sum(squares * yuloh.to_tensor([*firsts, True], "float64", zero.place))
        for group in (*self._slices, *filter(None, [self._pieces])):
            squares = functional.all_reduce(squares, group)
        return squares

    def _dygraph_clip(self, params_grads: Pairs) -> Pairs:
        pairs = [(p, g) for p, g in params_grads if getattr(p, "need_clip", True)]
        zero = yuloh.zeros([], "float64", device=pairs[0][1].place if pairs else None)
        squares = self._squares(pairs, zero)
        joint = isinstance(self._clip, nn.ClipGradByGlobalNorm)
        for group in self._stages if joint else ():
            squares = functional.all_reduce(squares, group)
        factors = self.clip_norm / yuloh.clip(yuloh.sqrt(squares), min=self.clip_norm or 1e-300)
        clipped = {
            id(p): rescaled(g, factors if joint else factors[i]) for i, (p, g) in enumerate(pairs)
        }
        return [(p, clipped.get(id(p), g)) for p, g in params_grads]


def spread(
    clip: ClipGradBase,
    slices: Sequence[Group] = (),
    pieces: Group | None = None,
    stages: Sequence[Group] = (),
) -> ClipGradBase:
    """Return `clip`, taking its norms over these groups too. See `SpreadClip`."""
    if isinstance(clip, SpreadClip):
        slices, stages = (*clip._slices, *slices), (*clip._stages, *stages)
        return SpreadClip(clip._clip, slices, clip._pieces or pieces, stages)
    if isinstance(clip, nn.ClipGradByGlobalNorm | nn.ClipGradByNorm):
        return SpreadClip(clip, slices, pieces, stages)
    return clip
