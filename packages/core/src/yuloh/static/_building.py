"""Small things for building programs: state, labels and lists of devices."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence

from yuloh._array.dtypes import DTypeLike
from yuloh._array.places import CPU, CPUPlace, CUDAPlace, Place
from yuloh._engine.basics import copy
from yuloh._engine.programs import labelled
from yuloh._engine.public import public
from yuloh._ops.creation import TensorData
from yuloh._ops.indexing import Key
from yuloh._tensor import Tensor
from yuloh.device.cuda import device_count as count_of_gpus
from yuloh.static._program import default_main_program
from yuloh.utils import unique_name


@public
def create_global_var(
    shape: Sequence[int],
    value: float,
    dtype: DTypeLike,
    persistable: bool = False,
    force_cpu: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return state that starts as `value` and keeps what runs write to it.

    If `persistable`, it is saved with the program, and each scope has its own.
    """
    program, name = default_main_program(), name or unique_name.generate("global_var")
    tensor = program._add_state(name, shape, dtype, value, CPU if force_cpu else None)
    if not persistable:
        tensor.persistable = False
        for listing in (program._tracer.persistent, program._tracer.shared):
            listing.pop(name, None)
        program._tracer.note_name(tensor, name)
    return tensor


@public
def setitem(x: Tensor, index: Key, value: TensorData) -> Tensor:
    """Return a copy of `x` after `[index] = value`."""
    result = copy(x)
    result[index] = value
    return result


def name_scope(prefix: str | None = None) -> contextlib.AbstractContextManager[None]:
    """Give the steps of a `with` block the label "op_namescope": the nested prefixes as a path."""
    if not (prefix and isinstance(prefix, str)):
        raise ValueError(f"name_scope: prefix must be some text, not {prefix!r}")
    return labelled("op_namescope", lambda inner: f"/{prefix}{inner or '/'}")


def device_guard(device: str | None = None) -> contextlib.AbstractContextManager[None]:
    """Give the steps of a `with` block the label "op_device".

    It is a hint: a step runs where its inputs are, and `Tensor.to` moves those.
    """
    if device is not None and not re.fullmatch(r"cpu|gpu(:(\d+|all))?", device):
        raise ValueError(f"device_guard: device must be 'cpu', 'gpu', 'gpu:N' or None: {device!r}")
    return labelled("op_device", lambda inner: inner or device)


@public
def cpu_places(device_count: int | None = None) -> list[Place]:
    """Return the CPU `device_count` times; by default as often as `CPU_NUM` says, or once."""
    count = int(os.environ.get("CPU_NUM", "1")) if device_count is None else device_count
    return [CPUPlace() for _ in range(count)]


@public
def cuda_places(device_ids: int | Sequence[int] | None = None) -> list[Place]:
    """Return these GPUs; by default those in `FLAGS_selected_gpus`, or else all."""
    count, selected = count_of_gpus(), os.environ.get("FLAGS_selected_gpus")  # noqa: SIM112
    if device_ids is None:
        device_ids = [int(n) for n in selected.split(",")] if selected else range(max(count, 1))
    ids = [device_ids] if isinstance(device_ids, int) else device_ids
    if absent := [n for n in ids if not 0 <= n < count]:
        raise ValueError(f"there is no GPU {absent[0]}; this machine has {count}")
    return [CUDAPlace(n) for n in ids]
