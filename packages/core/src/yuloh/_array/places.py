"""Where a tensor's memory is."""

from __future__ import annotations

import copy
import os
import re
from typing import Final, TypeAlias


class Place:
    """A device: its kind, such as "cpu" or "gpu", and its number."""

    _shared: bool = False  # tensors and cache keys hold it, so it must not change

    def __init__(self, kind: str = "cpu", index: int = 0) -> None:
        self.kind: str = kind
        self.index: int = index

    def is_cpu_place(self) -> bool:
        """Return whether this is main memory."""
        return self.kind == "cpu"

    def is_gpu_place(self) -> bool:
        """Return whether this is an NVIDIA card."""
        return self.kind == "gpu"

    def is_cuda_pinned_place(self) -> bool:
        """Return whether this is main memory that a card reads directly."""
        return self.kind == "gpu_pinned"

    def is_xpu_place(self) -> bool:
        """Return False: every place is main memory or an NVIDIA card."""
        return False

    is_xpu_pinned_place = is_xpu_place
    is_custom_place = is_xpu_place

    def _equals(self, other: Place) -> bool:
        return self == other

    def gpu_device_id(self) -> int:
        """Return the card's number."""
        return self.index

    def set_place(self, place: Place) -> None:
        """Make this object name the same device as `place`."""
        if self._shared:
            raise ValueError("a tensor's place cannot be changed; use x.to(place) to move it")
        self.kind, self.index = place.kind, place.index

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and (self.kind, self.index) == (other.kind, other.index)

    def __hash__(self) -> int:
        return hash((self.kind, self.index))

    def __str__(self) -> str:
        return f"Place({self.label})"

    __repr__ = __str__

    @property
    def label(self) -> str:
        """The text that `set_device` takes, such as "cpu" or "gpu:0"."""
        return f"gpu:{self.index}" if self.kind == "gpu" else self.kind


class CPUPlace(Place):
    """Main memory."""

    def __init__(self) -> None:
        super().__init__("cpu")


class CUDAPlace(Place):
    """The memory of the NVIDIA card numbered `index`."""

    def __init__(self, index: int) -> None:
        super().__init__("gpu", index)


class CUDAPinnedPlace(Place):
    """Main memory that a card reads directly."""

    def __init__(self) -> None:
        super().__init__("gpu_pinned")


PlaceLike: TypeAlias = "Place | str"
_places: Final[dict[tuple[str, int], Place]] = {}


def _the(place: Place) -> Place:
    """Return the one unchanging object for a device."""
    key = place.kind, place.index
    if key not in _places:
        _places[key] = copy.copy(place)
        _places[key]._shared = True
    return _places[key]


CPU: Final = _the(CPUPlace())
_default: Place = CPU


def as_place(value: PlaceLike | None) -> Place:
    """Return the place that `value` names; None is the default place."""
    if value is None:
        return _default
    if isinstance(value, Place):
        return value if value is CPU else _the(value)
    match = re.fullmatch(r"(cpu|gpu|cuda)(?::(\d+))?", str(value).lower())
    if not match:
        raise ValueError(f"{value!r} is not a device; use 'cpu', 'gpu' or 'gpu:N'")
    if match[1] == "cpu":
        return CPU
    own = os.environ.get("FLAGS_selected_gpus", "").partition(",")[0]  # noqa: SIM112  # of a rank
    return _the(CUDAPlace(int(match[2] or own or 0)))


def set_default_place(place: Place) -> None:
    """Set where new tensors are made."""
    global _default
    _default = _the(place)
