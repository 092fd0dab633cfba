"""Checking arguments against `InputSpec`s, and describing a static function by them."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from yuloh._nests import leaves, map_structure
from yuloh._tensor import Tensor
from yuloh.nn import Layer
from yuloh.static import InputSpec, Program, data, program_guard


def _mismatch(spec: object, value: object, *, lengths: bool) -> str | None:
    inner = functools.partial(_mismatch, lengths=lengths)
    if isinstance(spec, Tensor):
        spec = InputSpec.from_tensor(spec)
    if isinstance(spec, InputSpec):
        if not isinstance(value, Tensor | np.ndarray):
            return f"must be a tensor, not {type(value).__name__}"
        found = InputSpec(list(value.shape), value.dtype)
        pairs = zip(spec.shape, found.shape, strict=False)
        differs = lengths and any(n not in (-1, m) for n, m in pairs)
        if differs or len(spec.shape) != len(found.shape):
            return f"must have shape {list(spec.shape)}, not {list(found.shape)}"
        if spec.dtype is not found.dtype:
            return f"must be {spec.dtype.label}, not {found.dtype.label}"
    elif isinstance(spec, Mapping):
        if not (isinstance(value, Mapping) and spec.keys() <= value.keys()):
            return f"must be a dict with the keys {list(spec)}"
        return next(filter(None, (inner(part, value[key]) for key, part in spec.items())), None)
    elif isinstance(spec, list | tuple) and any(isinstance(x, InputSpec) for x in leaves(spec)):
        if not (isinstance(value, list | tuple) and len(value) >= len(spec)):
            return f"must be a list of {len(spec)} items"
        return next(filter(None, map(inner, spec, value)), None)
    return None


def check_arguments(
    function: Callable[..., object], specs: Sequence[object], args: Sequence[object],
    kwargs: Mapping[str, object],
) -> None:  # fmt: skip
    """Refuse arguments that are not as `specs` describes the first few; warn of other lengths."""
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    names = [*bound.arguments, *[""] * len(specs)]
    for name, spec, value in zip(names, specs, bound.args, strict=False):
        if problem := _mismatch(spec, value, lengths=False):
            raise ValueError(f"to_static: by input_spec, the argument {name!r} {problem}")
        if problem := _mismatch(spec, value, lengths=True):
            message = f"to_static: for an export by input_spec, the argument {name!r} {problem}"
            warnings.warn(message, stacklevel=4)


@dataclass(frozen=True)
class ConcreteProgram:
    """A static function as a `Program`, with the tensors to feed and to fetch."""

    function: Callable[..., object]
    main_program: Program
    startup_program: Program
    inputs: list[Tensor]
    outputs: list[Tensor]
    parameters: list[Tensor]


def concrete_program(
    static: Callable[..., object], function: Callable[..., object], args: Sequence[object],
    kwargs: Mapping[str, object],
) -> ConcreteProgram:  # fmt: skip
    """Call `static`, the static form of `function`, on new inputs of a new `Program`."""
    main, startup, inputs = Program(), Program(), list[Tensor]()

    def declared(spec: object) -> object:
        if isinstance(spec, Tensor):
            spec = InputSpec(spec.shape, spec.dtype)
        if not isinstance(spec, InputSpec):
            return spec
        inputs.append(data(spec.name or f"x{len(inputs)}", spec.shape, spec.dtype))
        return inputs[-1]

    with program_guard(main, startup):
        result = static(*map_structure(declared, list(args)), **map_structure(declared, kwargs))
    outputs = [y for y in leaves(result) if isinstance(y, Tensor)]
    layer = getattr(function, "__self__", None)
    parameters: list[Tensor] = [*layer.parameters()] if isinstance(layer, Layer) else []
    return ConcreteProgram(function, main, startup, inputs, outputs, parameters)
