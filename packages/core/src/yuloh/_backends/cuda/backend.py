"""The GPU's answers to the engine. Importing this raises `Missing` if no card can be used."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from typing import Final

from yuloh._array.dims import is_open
from yuloh._array.dtypes import DType
from yuloh._array.places import Place
from yuloh._array.protocol import ArrayType, HostArray, Spec, array_type
from yuloh._backends.cuda import copies, exchange, pinned
from yuloh._backends.cuda.arrays import DeviceArray
from yuloh._backends.cuda.card import all_cards, card_at
from yuloh._backends.cuda.fallbacks import fallback_plan
from yuloh._backends.cuda.program import planned
from yuloh._backends.cuda.schedules import graph_of, schedule_of
from yuloh._compiler.listing import Listing
from yuloh._engine.backend import Plan, Types
from yuloh._engine.graph import Graph
from yuloh._engine.modes import Attrs
from yuloh._engine.op import Primitive, common_place
from yuloh._engine.views import View


def _view_plan(op: View, type: ArrayType, attrs: Attrs, spec: Spec) -> Plan | None:
    found = op.restride and op.restride(type.shape, type.strides, **attrs)
    if not found:
        return None
    result, moved = array_type(*spec, type.place, found[0]), found[1] * type.dtype.itemsize
    return Plan(lambda x: (DeviceArray(result, x.address + moved, x.owner),), (result,))


class CudaBackend:
    """Runs everything that it can on generated kernels, however small."""

    def __init__(self) -> None:
        all_cards()

    def describe(self, array: DeviceArray) -> ArrayType:
        return array.type

    def from_host(self, array: HostArray, place: Place) -> DeviceArray:
        return copies.upload(array, place)

    def to_host(self, array: DeviceArray) -> HostArray:
        return copies.download(array)

    def page_locked(self, array: HostArray, place: Place) -> HostArray:
        return pinned.page_locked(array, card_at(place))

    def send(self, array: HostArray, place: Place, *, stays: bool) -> DeviceArray:
        return pinned.send(array, card_at(place), stays=stays)

    def from_interface(self, source: object) -> DeviceArray:
        return exchange.copy_of(source)

    def stream_of(self, place: Place) -> int:
        return card_at(place).current.queue.handle

    def assign(self, target: DeviceArray, source: DeviceArray) -> None:
        copies.assign(target, source)

    def plan(self, op: Primitive, types: Types, attrs: Attrs, specs: Sequence[Spec]) -> Plan:
        card, plan = card_at(common_place(types, attrs)), None
        if isinstance(op, View):
            plan = _view_plan(op, types[0], attrs, specs[0])
        elif not any(is_open(length) for spec in specs for length in spec.shape):
            graph = graph_of(op, types, attrs, card.place)
            if graph is not None:
                plan = planned(card, types, functools.partial(schedule_of, graph, types))
        return plan or fallback_plan(op, types, attrs, specs, card)

    def compiles(self, *, worthwhile: bool) -> bool:  # noqa: ARG002
        return True

    def multiplies_in(self, dtype: DType) -> bool:  # noqa: ARG002
        return True

    def compile(self, graph: Graph, types: Types, steady: Collection[int]) -> Plan:  # noqa: ARG002
        card = card_at(common_place(types, {}))
        if any(types[index].place != card.place for index in graph.writes):
            raise ValueError(f"the tensors are on different devices: cpu and {card.place.label}")
        return planned(card, types, functools.partial(schedule_of, graph, types))

    def explain(self, graph: Graph, types: Types, steady: Collection[int]) -> str:  # noqa: ARG002
        schedule = schedule_of(graph, types, aligned=True)
        return Listing(schedule.inputs).text(schedule.steps)


BACKEND: Final = CudaBackend()
