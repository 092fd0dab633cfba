"""The forms of streams and events that insist on a GPU."""

from __future__ import annotations

from yuloh._array.places import Place
from yuloh._array.shapes import as_int
from yuloh._engine.public import public
from yuloh._tensor.devices import DeviceLike
from yuloh.device import _streams
from yuloh.device._cards import card, gpu_place, is_available


class Event(_streams.Event):
    """A mark in a GPU's work."""

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        super().__init__(enable_timing, blocking, interprocess)
        self.device: Place = gpu_place(None)


class Stream(_streams.Stream):
    """A queue of work on a GPU."""

    def __init__(
        self,
        device: DeviceLike | None = None,
        priority: int = 2,
        stream_base: _streams.Stream | None = None,
    ) -> None:
        super().__init__(gpu_place(device), priority, stream_base)


@public
def current_stream(device: DeviceLike | None = None) -> _streams.Stream:
    """Return the stream that this thread gives a GPU's work to."""
    return _streams.current_stream(gpu_place(device))


@public
def get_stream_from_external(data_ptr: int, device: DeviceLike | None = None) -> _streams.Stream:
    """Return another library's `cudaStream_t` as a stream. It must exist while this is in use."""
    if as_int(data_ptr, "data_ptr") < 0:
        raise ValueError(f"{data_ptr} is not the address of a stream")
    return _streams.Stream._existing(gpu_place(device), int(data_ptr))


@public
def synchronize(device: DeviceLike | None = None) -> None:
    """Wait until a GPU has done all its work."""
    card(device).synchronize()


def is_initialized() -> bool:
    """Return whether a GPU is ready for work."""
    return is_available()


def check_error(res: int) -> None:
    """Raise RuntimeError unless `res` is CUDA's code for success."""
    if res != 0:
        raise RuntimeError(f"a CUDA call failed with the code {int(res)}")
