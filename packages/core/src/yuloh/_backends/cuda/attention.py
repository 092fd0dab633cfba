"""Attention that never stores its scores, by cuDNN's graph API."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Final, TypeAlias, cast

from yuloh._array import dtypes
from yuloh._array.protocol import ArrayType, array_type
from yuloh._array.shapes import packed_strides
from yuloh._backends.cuda.arrays import DeviceArray, empty
from yuloh._backends.cuda.card import Card
from yuloh._backends.cuda.copies import copy_into
from yuloh._backends.cuda.libraries import Missing, library, module
from yuloh._backends.cuda.tiling import ALIGNMENT
from yuloh._engine.backend import Plan, Types
from yuloh._engine.modes import Attrs
from yuloh._engine.op import Primitive
from yuloh._engine.views import as_attrs
from yuloh._ops.nn.attention_blocks import _BLOCKWISE

Node: TypeAlias = Any  # a tensor of cuDNN's frontend, which is optional and ships no types
_DATA_TYPES: Final = {dtypes.float16: "HALF", dtypes.bfloat16: "BFLOAT16", dtypes.float32: "FLOAT"}
_POSITIONS_FIRST: Final = (0, 2, 1, 3)  # the order that the layers around attention work in
_WIDEST_HEAD: Final = 128


@functools.cache
def _handle(_: Card) -> object:
    library("cudnn")
    return module("cudnn").create_handle()


def _laid_out(type: ArrayType) -> ArrayType:
    return array_type(
        type.shape, type.dtype, type.place, packed_strides(type.shape, _POSITIONS_FIRST)
    )


def _usable(type: ArrayType) -> ArrayType:
    """Return `type` if cuDNN can read that, or else the type of a copy."""
    *outer, inner = zip(type.shape, type.strides, strict=True)
    whole = all(n == 1 or (s > 0 and s * type.dtype.itemsize % ALIGNMENT == 0) for n, s in outer)
    return type if whole and inner[1] == 1 else _laid_out(type)


def _as(array: DeviceArray, type: ArrayType) -> DeviceArray:
    if array.type.strides == type.strides and array.address % ALIGNMENT == 0:
        return array
    # The strides may leave gaps, so the copy gets as much memory as they reach over.
    low, high = DeviceArray(type, 0, None).span()
    memory = empty(array_type((high - low,), dtypes.uint8, type.place))
    result = DeviceArray(type, memory.address, memory.owner)
    copy_into(result, array)
    return result


class _Graph:
    """One pass of attention. Its inputs and results are numbered as they are declared."""

    def __init__(self, card: Card, inputs: Sequence[ArrayType]) -> None:
        self._card, self._cudnn = card, module("cudnn")
        wide = self._cudnn.data_type.FLOAT
        self.graph = self._cudnn.pygraph(
            io_data_type=self._data_type(inputs[0]),
            intermediate_data_type=wide,
            compute_data_type=wide,
            handle=_handle(card),
        )
        self.inputs, self.results = inputs, list[ArrayType]()
        self.nodes: list[Node] = [
            self.graph.tensor(list(t.shape), self._strides(t), self._data_type(t)) for t in inputs
        ]

    def _data_type(self, type: ArrayType) -> object:
        return getattr(self._cudnn.data_type, _DATA_TYPES[type.dtype])

    @staticmethod
    def _strides(type: ArrayType) -> list[int]:
        """An axis of length 1 needs a stride too, and that of the last axis must be 1."""
        whole = max(n * stride for n, stride in zip(type.shape, type.strides, strict=True))
        return [*(stride or whole for stride in type.strides[:-1]), 1]

    def finish(self, nodes: Sequence[Node], results: Sequence[ArrayType]) -> None:
        for node, type in zip(nodes, results, strict=True):
            node.set_output(True).set_dim(list(type.shape)).set_stride(self._strides(type))
            node.set_data_type(self._data_type(type))
        self.nodes += nodes
        self.results += results
        self.graph.build([self._cudnn.heur_mode.A])
        self._workspace = self.graph.get_workspace_size()

    def __call__(self, *arrays: DeviceArray) -> list[DeviceArray]:
        with self._card.lock:
            operands, results = list(map(_as, arrays, self.inputs)), list(map(empty, self.results))
            addresses = [array.address for array in (*operands, *results)]
            workspace = self._card.allocate(self._workspace + 1)
            self._cudnn.set_stream(_handle(self._card), self._card.current.queue.handle)
            self.graph.execute(
                dict(zip(self.nodes, addresses, strict=True)),
                workspace.address,
                handle=_handle(self._card),
            )
        return results


@functools.lru_cache(maxsize=64)
def _forward(card: Card, types: Types, scale: float, causal: bool) -> _Graph:
    """Return the graph that gives the mixed values, and the logarithm of each softmax's sum."""
    query, _, value = types
    made = _Graph(card, list(map(_usable, types)))
    nodes = made.graph.sdpa(
        *made.nodes, generate_stats=True, attn_scale=scale, use_causal_mask=causal
    )
    mixed = _laid_out(array_type((*query.shape[:3], value.shape[3]), query.dtype, card.place))
    made.finish(nodes, [mixed, array_type((*query.shape[:3], 1), dtypes.float32, card.place)])
    return made


@functools.lru_cache(maxsize=64)
def _backward(card: Card, forward: _Graph, scale: float, causal: bool) -> _Graph:
    mixed, sums = forward.results
    made = _Graph(card, [*forward.inputs, mixed, mixed, sums])
    nodes = made.graph.sdpa_backward(*made.nodes, attn_scale=scale, use_causal_mask=causal)
    made.finish(nodes, list(map(_laid_out, forward.inputs)))
    return made


def _fits(types: Types, options: Attrs, card: Card) -> bool:
    """Return whether this is plain or causal attention, on types that cuDNN has kernels for."""
    query, key, value, *others = types
    plain = len(others) == bool(options.get("causal")) and not any(
        options[name] for name in ("cap", "p", "extra")
    )
    widths = all(t.shape[3] % 8 == 0 and 0 < t.shape[3] <= _WIDEST_HEAD for t in (query, value))
    shapes = query.shape[:2] == key.shape[:2] and min(query.shape[2], key.shape[2]) > 1
    return plain and widths and shapes and query.dtype.itemsize == 2 and card.properties.major >= 8


def attention_plan(op: Primitive, types: Types, attrs: Attrs, card: Card) -> Plan | None:
    """Return the plan for attention by blocks or for its gradient, if cuDNN can do this call."""
    if op is _BLOCKWISE:
        options, needs = attrs, None
    elif op is _BLOCKWISE._gradient:
        options, needs = as_attrs(attrs["options"]), cast("tuple[bool, ...]", attrs["needs"])
    else:
        return None
    if not _fits(types if needs is None else types[: len(needs)], options, card):
        return None
    scale, causal = cast(float, options["scale"]), bool(options.get("causal"))
    try:
        frontend = module("cudnn")
    except Missing:
        return None
    card.enter()
    try:
        forward = _forward(card, types[:3], scale, causal)
        if needs is None:
            return Plan(lambda *arrays: forward(*arrays[:3])[:1])
        backward = _backward(card, forward, scale, causal)
    except frontend.cudnnGraphNotSupportedError:
        return None

    def run(*arrays: DeviceArray) -> list[DeviceArray]:
        mixed, sums = forward(*arrays[:3])  # the operation saves only its inputs
        grads = backward(*arrays[:3], mixed, arrays[-1], sums)
        return [grad for grad, need in zip(grads, needs, strict=False) if need]

    return Plan(run)
