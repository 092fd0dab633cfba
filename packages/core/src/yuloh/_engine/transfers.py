"""Copies between devices, now or as a node of a graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Final, Protocol, cast

from yuloh._array.places import CPU, CUDAPlace, Place, as_place
from yuloh._array.protocol import Array, HostArray
from yuloh._engine.backend import Backend, backend_of
from yuloh._engine.compound import assemble, compound_of, parts_of
from yuloh._engine.graph import Graph, subgraphs
from yuloh._engine.modes import Attrs, Tensors, modes
from yuloh._engine.op import Op
from yuloh._engine.tape import Call, Grads, record
from yuloh._engine.tensor import fresh, from_host, to_host, wrap

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


class CardBackend(Backend, Protocol):
    """The further ways onto a GPU."""

    def page_locked(self, array: HostArray, place: Place) -> HostArray:
        """Return a copy of `array` in main memory that cards read directly."""

    def send(self, array: HostArray, place: Place, *, stays: bool) -> Array:
        """Start a copy of `array`. If that `stays` as it is, it may be read after the call."""

    def from_interface(self, source: object) -> Array:
        """Return a copy of an array that has `__cuda_array_interface__`, on its card."""

    def stream_of(self, place: Place) -> int:
        """Return the `cudaStream_t` that this thread gives its work to."""


def card_backend() -> CardBackend:
    """Return the backend of GPUs, or raise ValueError with what is missing."""
    return cast(CardBackend, backend_of(CUDAPlace(0)))


def on_card(data: Array) -> Tensor:
    """Return a tensor for one of that backend's arrays."""
    return wrap(data, card_backend().describe(data))


def sent(array: HostArray, place: Place, *, stays: bool = False) -> Tensor:
    """Return a copy of `array` on a GPU. It is made beside the work that the card has."""
    return on_card(card_backend().send(array, place, stays=stays))


def _moved(x: Tensor, place: Place, blocking: bool) -> Tensor:
    array = to_host(x)
    if place.is_cuda_pinned_place():
        return from_host(card_backend().page_locked(array, CUDAPlace(as_place(None).index)), CPU)
    if not place.is_gpu_place():
        return from_host(array.copy(), place)
    return from_host(array, place) if blocking else sent(array, place, stays=True)


class _Transfer(Op):
    """Copies to another device. No one backend can plan that, so it is no primitive."""

    def apply(self, args: Tensors, attrs: Attrs) -> Tensors:
        [x], place = args, cast(Place, attrs["place"])
        if (array := compound_of(x)) is not None:
            parts = [self.apply((part,), attrs)[0] for part in parts_of(x)]
            return (assemble(array.form, array.shape, parts),)
        if modes.tracer is None or x._type.kind == "custom":
            results: Tensors = (_moved(x, place, bool(attrs["blocking"])),)
        else:
            place = CPU if place.is_cuda_pinned_place() else place
            results = modes.tracer.append(self, args, attrs, [fresh(x)._type.spec], place)
        record(self, args, attrs, results)
        return results

    def pull_back(self, call: Call, grads: Grads, needs: Sequence[bool]) -> Grads:  # noqa: ARG002
        return [None if g is None else transferred(g, call.types[0].place) for g in grads]


_TRANSFER: Final = _Transfer("transfer")


def transferred(x: Tensor, place: Place, *, blocking: bool = True) -> Tensor:
    """Return `x` at `place`, which is `x` itself if it is there. Pinned memory is the CPU's."""
    if place == x.place:
        return x
    return _TRANSFER.apply((x,), {"place": place, "blocking": blocking})[0]


def stays_on(graph: Graph, place: Place) -> bool:
    """Return whether `graph` does all its work at `place`, where numbers from the CPU go along."""
    return all(
        node.op is not _TRANSFER
        and all(
            y.type.place == place or (y.type.place == CPU and not y.shape) for y in node.outputs
        )
        and not any(map(_transfers, subgraphs(node)))
        for node in graph.nodes
    )


def _transfers(graph: Graph) -> bool:
    return any(n.op is _TRANSFER or any(map(_transfers, subgraphs(n))) for n in graph.nodes)
