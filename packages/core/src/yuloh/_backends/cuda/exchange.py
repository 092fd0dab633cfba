"""DLPack and the CUDA array interface, in stream order. CuPy makes and consumes capsules."""

from __future__ import annotations

import ctypes
from typing import Any, Final, cast

import numpy as np
from typing_extensions import CapsuleType

from yuloh._array.dtypes import DType, as_dtype
from yuloh._array.places import CUDAPlace, as_place
from yuloh._array.protocol import array_type
from yuloh._backends.cuda import driver
from yuloh._backends.cuda.arrays import DeviceArray, from_cupy, to_cupy, using_cupy
from yuloh._backends.cuda.card import card_at
from yuloh._backends.cuda.copies import copied
from yuloh._backends.cuda.libraries import module
from yuloh._backends.cuda.queues import LEGACY, Mark

_DEVICE_ORDINAL: Final = 9  # an attribute of a pointer


def capsule_of(
    array: DeviceArray, dtype: DType, stream: int | None, max_version: tuple[int, int] | None
) -> CapsuleType:
    """Return a capsule for `array` as `dtype`, and have `stream` wait until it is computed."""
    with using_cupy(card_at(array.type.place)):
        shared = to_cupy(array.arranged(array.shape, array.type.strides, 0, dtype))
        return cast(CapsuleType, shared.__dlpack__(stream=stream, max_version=max_version))


def array_of(offer: object, index: int, dtype: DType | None) -> DeviceArray:
    """Return the memory that `offer` hands over on the card `index`, as `dtype` if one is given."""
    card = card_at(CUDAPlace(index))
    with using_cupy(card):
        array = from_cupy(module("cupy").from_dlpack(offer), card)
    return array.arranged(array.shape, array.type.strides, 0, dtype)


def copy_of(source: object) -> DeviceArray:
    """Return a copy of what `source.__cuda_array_interface__` describes, on its own card."""
    facts: dict[str, Any] = source.__cuda_array_interface__  # type: ignore[attr-defined]  # the caller saw it
    element, address, steps = np.dtype(facts["typestr"]), facts["data"][0], facts.get("strides")
    odd = any(n % element.itemsize for n in (address, *(steps or ())))
    if odd or not element.isnative or facts.get("mask") is not None:
        raise ValueError("the array on the GPU is masked, unaligned or in the other byte order")
    card = card_at(CUDAPlace(as_place(None).index))
    if address:
        card.enter()
        index = driver.integer("cuPointerGetAttribute", _DEVICE_ORDINAL, ctypes.c_void_p(address))
        card = card_at(CUDAPlace(index))
    strides = tuple(step // element.itemsize for step in steps) if steps else None
    type = array_type(tuple(facts["shape"]), as_dtype(element), card.place, strides)
    ours, theirs = card.current.queue, card.queue_of(facts.get("stream") or LEGACY)
    ours.follow(Mark(theirs))
    result = copied(DeviceArray(type, address, source))
    theirs.follow(Mark(ours))  # its owner may write or free it next
    return result
