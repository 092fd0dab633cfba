"""What every public operation has in common: its other spellings, its errors, `name` and `out`."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Final, TypeVar, cast, overload

from yuloh._engine.basics import copy
from yuloh._engine.errors import BAD_INPUT, blame
from yuloh._engine.graph import Value
from yuloh._engine.modes import modes
from yuloh._engine.mutation import rebind, write_result
from yuloh._engine.storage import stand_alone, whole
from yuloh._engine.tensor import TensorBase, is_tensor

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

F = TypeVar("F", bound=Callable[..., object])

# PyTorch's keywords, which Paddle accepts. Each means the first of these that a function has.
_SPELLINGS: Final = {
    "input": ("x", "arr"),
    "other": ("y",),
    "tensors": ("x",),
    "dim": ("axis",),
    "dims": ("axis", "axes", "perm"),
    "size": ("shape",),
    "eps": ("epsilon",),
}


def _not_a_tensor(
    function: Callable[..., object], args: tuple[object, ...], kwargs: Mapping[str, object]
) -> str | None:
    code = function.__code__
    given = dict(zip(code.co_varnames[: code.co_argcount], args, strict=False)) | dict(kwargs)
    for name, value in given.items():
        declared = function.__annotations__.get(name)
        wanted = declared == "Tensor" or (declared == "Tensor | None" and value is not None)
        if wanted and not is_tensor(value):
            return f"{name} must be a Tensor, not {type(value).__name__}"
    return None


def _hide_temporary(result: Tensor, arguments: tuple[object, ...]) -> None:
    """Make `result` look like fresh, contiguous memory if it is a view of no argument."""
    alias = result._alias
    if alias is None or alias.path is None or alias.layout == whole(result._type):
        return
    for argument in arguments:
        for x in argument if isinstance(argument, list | tuple) else (argument,):
            if is_tensor(x) and x._alias is not None:
                tracer, storage = modes.tracer, x._alias.storage
                if alias.storage in (storage, tracer and tracer.known_as(storage)):
                    return
    stand_alone(result)


def _published(function: F, aliases: Mapping[str, str | None], spread: str | None) -> F:
    code, name = function.__code__, function.__name__
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    usual = {
        alias: next((meant for meant in meanings if meant in parameters), None)
        for alias, meanings in _SPELLINGS.items()
        if alias not in parameters
    }
    spellings = {alias: meant for alias, meant in (usual | dict(aliases)).items() if meant}
    position = parameters.index(spread) if spread else -1

    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        try:
            if kwargs and not spellings.keys().isdisjoint(kwargs):
                for alias in spellings.keys() & kwargs:
                    if spellings[alias] in kwargs:
                        raise TypeError(f"{alias} and {spellings[alias]} are the same argument")
                    kwargs[spellings[alias]] = kwargs.pop(alias)
            if spread and len(args) > position and _is_length(args[position]):
                items = tuple(itertools.takewhile(_is_length, args[position:]))
                args = (*args[:position], items, *args[position + len(items) :])
            result = function(*args, **kwargs)
            for item in result if isinstance(result, tuple) else (result,):
                if isinstance(item, TensorBase) and item._alias is not None:
                    _hide_temporary(cast("Tensor", item), (*args, *kwargs.values()))
            return result
        except (*BAD_INPUT, AttributeError) as error:
            # Looking only after a failure keeps the check off the path of correct calls.
            reason = _not_a_tensor(function, args, kwargs)
            if reason is None:
                if not isinstance(error, AttributeError):
                    blame(error, name)
                raise
        mistake = TypeError(reason)
        blame(mistake, name)
        raise mistake

    return cast(F, call)  # the other spellings stay out of the signature, as in Paddle


def _is_length(value: object) -> bool:
    return hasattr(type(value), "__index__") and getattr(value, "ndim", 0) == 0


@overload
def public(function: F, /) -> F: ...
@overload
def public(
    *, aliases: Mapping[str, str | None] = ..., spread: str | None = ...
) -> Callable[[F], F]: ...
def public(
    function: F | None = None, /, *, aliases: Mapping[str, str | None] | None = None,
    spread: str | None = None,
) -> F | Callable[[F], F]:  # fmt: skip
    """Make errors name this function, and let it take PyTorch's spellings of its arguments.

    `aliases` adds spellings, or removes a usual one by mapping it to None. The list argument
    `spread` may also be given item by item, as in `reshape(x, 2, 3)`.
    """
    decorate = functools.partial(_published, aliases=aliases or {}, spread=spread)
    return decorate if function is None else decorate(function)


def finish(result: Tensor, name: str | None, out: Tensor | None = None) -> Tensor:
    """Return `result`, written into `out` and called `name` where those are given."""
    if out is not None and out._type.size == 0 and result._type.size != 0:
        rebind(out, copy(result))  # an empty tensor is the usual way to leave the shape open
        result = out
    elif out is not None:
        result = write_result(out, result)
    if name is not None:
        if not isinstance(name, str):
            raise TypeError(f"name must be a string, not {type(name).__name__}")
        result._name = name
        if isinstance(result._data, Value):
            result._data.tracer.note_name(result, name)
    return result
