"""Copies within a card and to and from it, and views, for every dtype."""

from __future__ import annotations

import ctypes
from typing import Final

import numpy as np

from yuloh._array import dtypes
from yuloh._array.dtypes import DType
from yuloh._array.places import Place
from yuloh._array.protocol import ArrayType, HostArray, Spec, array_type
from yuloh._array.shapes import Axes, memory_order, packed_strides
from yuloh._backends.cuda import driver, faults
from yuloh._backends.cuda.arrays import DeviceArray, empty
from yuloh._backends.cuda.card import card_at
from yuloh._backends.cuda.libraries import driver_library
from yuloh._backends.cuda.program import planned
from yuloh._compiler.expressions import cast, load
from yuloh._compiler.memory import Buffer, Ref
from yuloh._compiler.steps import Loop, Schedule, Store
from yuloh._engine.backend import Plan, PlanCache
from yuloh._engine.modes import Attrs
from yuloh._engine.views import View

UNSIGNED: Final = {1: dtypes.uint8, 2: dtypes.uint16, 4: dtypes.uint32, 8: dtypes.uint64}
_MEMORY_TYPE: Final = 2  # an attribute that only memory known to the driver has
_copies: Final[PlanCache[Plan]] = PlanCache()


def _whole(type: ArrayType, *, as_bits: bool) -> Ref:
    dtype, shape, strides = type.dtype, type.shape, type.strides
    if as_bits:
        if dtype.itemsize == 16:
            shape, strides = (*shape, 2), (*(2 * stride for stride in strides), 1)
        dtype = UNSIGNED[min(dtype.itemsize, 8)]
    return Ref(Buffer(dtype, type.size, "input"), 0, shape, strides)


def copy_schedule(target: ArrayType, source: ArrayType) -> Schedule:
    """Return the steps that copy the second input into the first."""
    refs = [_whole(type, as_bits=target.dtype is source.dtype) for type in (target, source)]
    store = Store(refs[0], cast(load(refs[1]), refs[0].dtype))
    return Schedule(refs, [Loop(refs[0].shape, [store])], [])


def copy_into(target: DeviceArray, source: DeviceArray) -> None:
    """Copy `source`, which lies apart from `target`. Real dtypes are converted."""
    types = target.type, source.type
    if target.type.size:
        plan = _copies.get(types) or _copies.keep(
            types, planned(card_at(target.type.place), types, lambda _: copy_schedule(*types))
        )
        plan.run(target, source)


def copied(
    array: DeviceArray, order: Axes | None = None, dtype: DType | None = None
) -> DeviceArray:
    """Return `array` in new memory, in `order` or else row-major."""
    type = array.type
    strides = packed_strides(type.shape, order)
    result = empty(array_type(type.shape, dtype or type.dtype, type.place, strides))
    copy_into(result, array)
    return result


def assign(target: DeviceArray, source: DeviceArray) -> None:
    """Copy `source`, which may overlap `target`, into it."""
    (low, high), (start, end) = target.span(), source.span()
    copy_into(target, copied(source) if start < high and low < end else source)


def viewed(array: DeviceArray, op: View, attrs: Attrs, spec: Spec) -> DeviceArray:
    """Return the view `op` of `array`, or of a row-major copy if strides cannot express it."""
    type = array.type
    found = op.restride and op.restride(type.shape, type.strides, **attrs)
    if found:
        return array.arranged(spec.shape, *found)
    if type.strides != packed_strides(type.shape) or array.address % spec.dtype.itemsize:
        return viewed(copied(array), op, attrs, spec)
    return array.arranged(spec.shape, None, 0, spec.dtype)


def is_page_locked(array: HostArray) -> bool:
    """Return whether a card reads `array` directly. A card must have been entered."""
    start, kind = ctypes.c_void_p(array.ctypes.data), ctypes.c_uint()
    return not driver_library().cuPointerGetAttribute(ctypes.byref(kind), _MEMORY_TYPE, start)


def upload(array: HostArray, place: Place) -> DeviceArray:
    """Return a copy of `array` on a card. It has been read when this returns."""
    array = np.asarray(array, order="C")
    result = empty(array_type(array.shape, dtypes.FROM_NUMPY[array.dtype], place))
    if array.size:
        queue = card_at(place).current.queue
        addresses = ctypes.c_void_p(result.address), ctypes.c_void_p(array.ctypes.data)
        driver.call(
            "cuMemcpyHtoDAsync_v2", *addresses, ctypes.c_size_t(array.nbytes), queue.pointer
        )
        if is_page_locked(array):  # only ordinary memory is read before the call returns
            queue.synchronize()
    return result


def download(array: DeviceArray) -> HostArray:
    """Wait for `array`, and return a copy of it in main memory."""
    type = array.type
    order = memory_order(type.ndim, type.strides)
    if type.strides != packed_strides(type.shape, order):
        array = copied(array, order)
    result = np.empty([type.shape[axis] for axis in order], type.dtype.numpy)
    queue = card_at(type.place).current.queue
    queue.enter()
    if result.size:
        addresses = ctypes.c_void_p(result.ctypes.data), ctypes.c_void_p(array.address)
        size = ctypes.c_size_t(result.nbytes)
        if queue.handle:
            driver.call("cuMemcpyDtoHAsync_v2", *addresses, size, queue.pointer)
            queue.synchronize()
        else:
            driver.call("cuMemcpyDtoH_v2", *addresses, size)
        faults.raise_pending()
    return result.transpose([order.index(axis) for axis in range(type.ndim)])
