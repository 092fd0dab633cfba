"""Code that works on each rank's own pieces."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import yuloh
from yuloh import Tensor, nn
from yuloh.distributed._nests import each_tensor, items_in
from yuloh.distributed.auto_parallel._array import layout_of, resharded
from yuloh.distributed.auto_parallel._mesh import ProcessMesh, checked_mesh
from yuloh.distributed.auto_parallel._placements import SUMMED, Placement, box
from yuloh.distributed.auto_parallel._tensors import (
    dtensor_from_local,
    dtensor_to_local,
    layout_for,
)
from yuloh.extend import shape_of

Placing: TypeAlias = tuple[ProcessMesh, Sequence[Placement]]


def _local(x: Tensor, mesh: ProcessMesh | None, placements: Sequence[Placement] | None) -> Tensor:
    piece = dtensor_to_local(x, mesh, placements)
    if (layout := layout_of(x)) is None or x._is_initialized():
        return piece
    # Off the mesh the code runs on zeros, which tells the shapes of its results.
    shape = box(shape_of(x), layout.placements, layout.mesh.shape, [0] * layout.mesh.ndim)[1]
    return yuloh.zeros(shape, x.dtype, device=x.place) + yuloh.sum(piece, dtype=x.dtype)


def _placed(results: object, placings: Sequence[Placing | None], who: str) -> object:
    items = results if isinstance(results, list | tuple) else [results]
    if len(items) != len(placings):
        raise ValueError(f"{who}: there are {len(items)} results and {len(placings)} placements")
    placed = []
    for item, placing in zip(items, placings, strict=True):
        if isinstance(item, Tensor) != (placing is not None):
            raise ValueError(f"{who}: each result that is a tensor needs placements, and no other")
        placed.append(
            dtensor_from_local(item, *placing) if isinstance(item, Tensor) and placing else item
        )
    return (
        placed[0] if items is not results else list(placed) if type(items) is list else (*placed,)
    )


def _varying(all_placements: Iterable[Sequence[Placement] | None]) -> set[int]:
    return {d for ps in all_placements for d, p in enumerate(ps or ()) if not p.is_replicated()}


def local_map(
    func: Callable[..., object],
    out_placements: Sequence[Sequence[Placement] | None],
    in_placements: Sequence[Sequence[Placement] | None] | None = None,
    process_mesh: ProcessMesh | None = None,
    reshard_inputs: bool = False,
) -> Callable[..., Any]:  # it returns what `func` does, on a mesh
    """Return `func` as a function that runs on the pieces of its arguments, and joins the results.

    Arguments that lack their `in_placements` are refused, or with `reshard_inputs` moved. Along a
    mesh axis on which the ranks work on different data, their gradients of a replicated argument
    are added up.
    """

    def expected(x: object, placements: Sequence[Placement] | None) -> object:
        if placements is None or not isinstance(x, Tensor) or (layout := layout_of(x)) is None:
            return x
        wanted = layout_for(process_mesh or layout.mesh, placements, x.ndim)
        if wanted != layout and not reshard_inputs:
            raise ValueError(
                f"local_map: an argument has the placements {x.placements}, not "
                f"{list(wanted.placements)}. Pass reshard_inputs=True to have it moved."
            )
        return resharded(x, wanted)

    @functools.wraps(func)
    def mapped(*args: object, **kwargs: object) -> object:
        if in_placements is not None:
            if len(in_placements) != len(args):
                counts = f"{len(args)} arguments and {len(in_placements)} in_placements"
                raise ValueError(f"local_map: there are {counts}")
            args = tuple(map(expected, args, in_placements))
        layouts = [layout for x in items_in(Tensor, (args, kwargs)) if (layout := layout_of(x))]
        if not layouts:
            return func(*args, **kwargs)
        varying = _varying([*(layout.placements for layout in layouts), *out_placements])

        def local(x: Tensor) -> Tensor:
            if (layout := layout_of(x)) is None:
                return x
            pairs = enumerate(zip(layout.placements, layout.of_gradient().placements, strict=True))
            arrives = [SUMMED if d in varying and p.is_replicated() else q for d, (p, q) in pairs]
            return _local(x, None, arrives)

        mesh = checked_mesh(process_mesh or layouts[0].mesh)
        results = func(*each_tensor(local, args), **each_tensor(local, kwargs))
        placings = [None if ps is None else (mesh, ps) for ps in out_placements]
        return _placed(results, placings, "local_map")

    return mapped


class LocalLayer(nn.Layer):
    """A layer whose `forward` sees each rank's own pieces.

    `out_dist_attrs` has a (mesh, placements) for each result. `grad_dist_attrs` has one for the
    gradient of each input, or None where that is placed like the input.
    """

    def __init__(
        self,
        out_dist_attrs: Sequence[Placing | None],
        grad_dist_attrs: Sequence[Placing | None] | None = None,
    ) -> None:
        super().__init__()
        self.out_dist_attrs: Sequence[Placing | None] = out_dist_attrs
        self.grad_dist_attrs: Sequence[Placing | None] | None = grad_dist_attrs

    def __call__(self, *inputs: Any, **kwargs: Any) -> Any:  # as the subclass's `forward` has it
        attrs = [None] * len(inputs) if self.grad_dist_attrs is None else self.grad_dist_attrs
        if len(attrs) != len(inputs):
            counts = f"{len(inputs)} inputs and {len(attrs)} grad_dist_attrs"
            raise ValueError(f"{type(self).__name__}: there are {counts}")

        def local(value: object, placing: Placing | None) -> object:
            how = placing or (None, None)
            return each_tensor(lambda x: _local(x, *how) if x.is_dist() else x, value)

        pieces = map(local, inputs, attrs)
        results = super().__call__(*pieces, **{k: local(v, None) for k, v in kwargs.items()})
        return _placed(results, self.out_dist_attrs, type(self).__name__)
