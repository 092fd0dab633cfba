"""Kernels that other packages give their primitives, for one kind of device."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Final, Literal, TypeAlias, get_args

from yuloh._array.protocol import HostArray
from yuloh._engine.backend import Types, forget_plans
from yuloh._engine.errors import check_choice
from yuloh._engine.modes import Attrs
from yuloh._engine.op import Primitive

Device: TypeAlias = Literal["cpu", "gpu"]
Kernel: TypeAlias = Callable[..., HostArray | Sequence[HostArray]]
Chooser: TypeAlias = Callable[..., Kernel | None]

_choosers: Final[weakref.WeakKeyDictionary[Primitive, dict[Device, Chooser]]] = (
    weakref.WeakKeyDictionary()
)
_even_tiny: Final[weakref.WeakSet[Primitive]] = weakref.WeakSet()


def register_kernel(op: Primitive, device: Device, choose: Chooser, *, tiny: bool = False) -> None:
    """Give `op` a faster kernel on `device`, for eager calls and compiled graphs alike.

    `choose(*types, **attrs)` returns a function that takes the place of the reference kernel, or
    None to leave this call to that. It is asked when a call is first planned, so it is the place
    to import what the kernel needs. On the CPU, where `extend.cpu` builds kernels, it is not asked
    under `YULOH_KERNELS=reference`, nor for arrays of under 2,048 elements unless `tiny` is set,
    which suits a reference kernel that loops in Python. On a GPU the arrays are CuPy's.
    """
    check_choice("register_kernel: device", device, get_args(Device))
    _choosers.setdefault(op, {})[device] = choose
    if device == "cpu":
        (_even_tiny.add if tiny else _even_tiny.discard)(op)
    forget_plans()


def repays_when_tiny(op: Primitive) -> bool:
    """Whether `op` has a kernel for the CPU that was registered for tiny arrays too."""
    return op in _even_tiny


def registered_kernel(op: Primitive, device: Device, types: Types, attrs: Attrs) -> Kernel | None:
    """Return the kernel that has been registered for this call, if there is one."""
    choose = _choosers.get(op, {}).get(device)
    return None if choose is None else choose(*types, **attrs)
