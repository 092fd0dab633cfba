"""Functions and layers that run as compiled graphs."""

from __future__ import annotations

import ast
import functools
import inspect
import textwrap
import types
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import (
    Any,
    Concatenate,
    Final,
    Generic,
    ParamSpec,
    Protocol,
    Self,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

from yuloh._engine.backend import Types
from yuloh._engine.modes import modes
from yuloh._tensor import Tensor
from yuloh.amp._autocast import _Autocast
from yuloh.jit._control.flow import callee
from yuloh.jit._control.sources import rewritten
from yuloh.jit._settings import settings
from yuloh.jit._specs import ConcreteProgram, check_arguments, concrete_program
from yuloh.jit._tracing.arguments import Arguments, active_interceptors
from yuloh.jit._tracing.cache import LOCK, Cache, Eagerly
from yuloh.jit._tracing.outlines import Outline, build
from yuloh.jit._tracing.refusal import Refusal, as_type_error
from yuloh.jit._tracing.watch import Watch, current
from yuloh.nn import Layer
from yuloh.static import InputSpec, Program

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
T = TypeVar("T")
L = TypeVar("L", bound=Layer)
_BOUND: Final = "_static_functions"


class _Bound(dict["StaticFunction[..., Any]", "StaticFunction[..., Any]"]):
    """The static methods of one instance. A copy of the instance starts without any."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Bound, ()


class StaticFunction(Generic[P, R]):
    """What `to_static` returns: a function that is traced and compiled for each kind of call."""

    _is_static_function = True
    __wrapped__: Callable[P, R]

    def __init__(
        self, function: Callable[P, R], input_spec: Sequence[object] | None = None,
        full_graph: bool = False,
    ) -> None:  # fmt: skip
        functools.update_wrapper(self, function, updated=())
        self._input_spec = input_spec
        self._full_graph = full_graph
        self._name: str = getattr(function, "__qualname__", type(function).__name__)
        self._cache = Cache(self._name, function, callee)
        self._warned: set[str | None] = set()
        self._last: tuple[tuple[Outline, ...], Types] | None = None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if not (modes.plain and settings.enabled) or current.watch is not None:
            if modes.tracer is not None:
                return self._inlined(args, kwargs)
            # A check for NaN, or a count of operations, wants to see each of them.
            watched = any(not isinstance(seer, _Autocast) for seer in active_interceptors())
            if watched or not settings.enabled or current.watch is not None:
                return self.__wrapped__(*args, **kwargs)
        cache = self._cache
        if not cache.variables:
            given = Arguments(args, kwargs, ())
            trace = cache.find(given)
            if trace is not None and not trace.program.entangled(given.dense):
                self._last = given.shape, given.types
                result: R = trace(given)
                return result
        return self._call_slowly(args, kwargs)

    def _call_slowly(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> R:
        if self._input_spec is not None:
            check_arguments(self.__wrapped__, self._input_spec, args, kwargs)
        with LOCK:
            try:
                trace, given = self._cache.prepare(args, kwargs)
            except Eagerly as found:
                eagerly = found
            else:
                self._last = given.shape, given.types
                result: R = trace(given)
                return result
        refusal = eagerly.refusal
        if refusal is not None and self._full_graph:
            raise self._error(refusal, eagerly.cause)
        result = self.__wrapped__(*args, **kwargs)  # if this raises, the fault is not the trace's
        self._cache.refuse(eagerly)
        if refusal is not None and refusal.line not in self._warned:
            self._warned.add(refusal.line)
            warnings.warn(
                f"to_static runs {self._name} eagerly: {self._located(refusal)}", stacklevel=3
            )
        return result

    def _located(self, refusal: Refusal) -> str:
        code = getattr(inspect.unwrap(self.__wrapped__), "__code__", None)
        start = None if code is None else f"{code.co_filename}:{code.co_firstlineno}"
        return str(Refusal(refusal.reason, refusal.line or start))

    def _error(self, refusal: Refusal, cause: BaseException | None) -> Exception:
        if isinstance(cause, Exception):
            return cause
        error = RuntimeError(f"{self._name} cannot be one graph: {self._located(refusal)}")
        return error.with_traceback(refusal.__traceback__)

    def _inlined(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> R:
        """Add the function's operations to the graph that is being built."""
        function, watch = self.__wrapped__, current.watch
        if watch is not None:
            return (callee(function) if watch.rewrites else function)(*args, **kwargs)
        with as_type_error(), Watch(rewrites=True).active():
            result: R = callee(function)(*args, **kwargs)
        return result

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: StaticFunction[Concatenate[T, Q], R], instance: T, owner: type | None = None
    ) -> StaticFunction[Q, R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> StaticFunction[..., R]:
        function = self.__wrapped__
        if instance is None or not isinstance(function, types.FunctionType):
            return self
        attributes = getattr(instance, "__dict__", None)
        if not isinstance(attributes, dict):
            return types.MethodType(self, instance)  # type: ignore[return-value]  # called alike
        bound = attributes.setdefault(_BOUND, _Bound())
        if self not in bound or bound[self].__wrapped__.__self__ is not instance:
            if self in bound:  # `copy.copy` shares the table
                bound = attributes[_BOUND] = _Bound()
            method = types.MethodType(function, instance)
            bound[self] = StaticFunction(method, self._input_spec, self._full_graph)
        found: StaticFunction[..., R] = bound[self]
        return found

    def __reduce__(self) -> str | tuple[type, tuple[object, ...]]:
        if isinstance(self.__wrapped__, types.FunctionType):
            return self._name
        return StaticFunction, (self.__wrapped__, self._input_spec, self._full_graph)

    def __repr__(self) -> str:
        return f"<static function {self._name}>"

    def _example(self) -> tuple[Sequence[object], Mapping[str, object]] | None:
        """Return the arguments that `input_spec` describes, or else those of the last call."""
        if self._input_spec is not None:
            return self._input_spec, {}
        if self._last is None:
            return None
        (args, kwargs, _), types = self._last
        specs = [InputSpec(type.shape, type.dtype) for type in types]
        return build(args, specs), build(kwargs, specs) if kwargs else {}

    @property
    def dygraph_function(self) -> Callable[P, R]:
        """The function as it was given."""
        return self.__wrapped__

    @property
    def code(self) -> str:
        """The function's text, with its control flow rewritten if that is possible."""
        function = getattr(self.__wrapped__, "__func__", self.__wrapped__)
        new = rewritten(function) if isinstance(function, types.FunctionType) else None
        return (
            textwrap.dedent(inspect.getsource(function)) if new is None else ast.unparse(new.tree)
        )

    @property
    def concrete_program(self) -> ConcreteProgram:
        """The function as a `Program`, for `input_spec` or else for the shapes of the last call."""
        example = self._example()
        if example is None:
            raise ValueError(f"give {self._name} an input_spec, or call it once")
        return concrete_program(self, self.__wrapped__, *example)

    @property
    def main_program(self) -> Program:
        """The program of `concrete_program`."""
        return self.concrete_program.main_program

    @property
    def inputs(self) -> list[Tensor]:
        """The inputs of `concrete_program`."""
        return self.concrete_program.inputs

    @property
    def outputs(self) -> list[Tensor]:
        """The outputs of `concrete_program`."""
        return self.concrete_program.outputs

    def get_traced_count(self) -> int:
        """Return how many times the function has been traced into a graph."""
        return self._cache.count

    def rollback(self) -> Callable[P, R]:
        """Return the function as it was given. A layer, and those below it, run eagerly again."""
        function = self.__wrapped__
        owner = getattr(function, "__self__", None)
        if isinstance(owner, Layer):
            for layer in owner.sublayers(include_self=True):
                if isinstance(forward := layer.forward, StaticFunction):
                    vars(layer)["forward"] = forward.__wrapped__
            if isinstance(getattr(owner, function.__name__, None), StaticFunction):
                vars(owner)[function.__name__] = function
        return function

    def explain(self, *args: P.args, **kwargs: P.kwargs) -> str:
        """Return the graph of such a call after each pass of the compiler, and its kernels.

        The call is traced, but does not run.
        """
        with LOCK:
            try:
                trace, given = self._cache.prepare(args, kwargs)
            except Eagerly as eagerly:
                refusal = eagerly.refusal or Refusal("such calls have proved to run eagerly")
                raise self._error(refusal, eagerly.cause) from None
            return trace.program.explain(given.dense)


class _Options(TypedDict, total=False):
    full_graph: bool | None


class _Decorator(Protocol):
    @overload
    def __call__(self, function: L, /) -> L: ...  # type: ignore[overload-overlap]  # it stays a layer
    @overload
    def __call__(self, function: Callable[P, R], /) -> StaticFunction[P, R]: ...


@overload
def to_static(  # type: ignore[overload-overlap]  # a layer is callable, but stays a layer
    function: L, input_spec: Sequence[object] | None = ..., build_strategy: object = ...,
    backend: str | None = ..., **kwargs: Unpack[_Options],
) -> L: ...  # fmt: skip
@overload
def to_static(
    function: Callable[P, R], input_spec: Sequence[object] | None = ...,
    build_strategy: object = ..., backend: str | None = ..., **kwargs: Unpack[_Options],
) -> StaticFunction[P, R]: ...  # fmt: skip
@overload
def to_static(
    function: None = None, input_spec: Sequence[object] | None = ..., build_strategy: object = ...,
    backend: str | None = ..., **kwargs: Unpack[_Options],
) -> _Decorator: ...  # fmt: skip
def to_static(
    function: Callable[..., object] | None = None,
    input_spec: Sequence[object] | None = None,
    build_strategy: object = None,
    backend: str | None = "CINN",
    **kwargs: Unpack[_Options],
) -> Callable[..., object]:
    """Make a function, a method or a layer's `forward` run as a compiled graph.

    It gives what the function would, gradients and changes in place included, and may be a whole
    training step. `if`, `while` and `for` may depend on tensors. What no graph can do runs eagerly
    with one warning, or raises under `full_graph=True`. `input_spec` checks the first arguments,
    and is what an export uses. There is one compiler, so `backend` and `build_strategy` are
    accepted for Paddle's sake and change nothing.

    Examples:
        >>> @yuloh.jit.to_static
        ... def clipped(x):
        ...     if x.norm() > 1:
        ...         return x / x.norm()
        ...     return x
        >>> [clipped(yuloh.to_tensor(x)).tolist() for x in ([0.0, 4.0], [0.5, 0.0])]
        [[0.0, 1.0], [0.5, 0.0]]
    """
    if unknown := [name for name in kwargs if name != "full_graph"]:
        raise TypeError(f"to_static: there is no option {unknown[0]!r}")
    if backend not in ("CINN", None):
        raise ValueError(f"to_static: backend must be 'CINN' or None, not {backend!r}")
    if not isinstance(input_spec, list | tuple | None):
        raise TypeError(f"to_static: input_spec must be a list, not {type(input_spec).__name__}")
    if function is None:
        return lambda function: to_static(function, input_spec, build_strategy, backend, **kwargs)
    if not callable(function):
        raise TypeError(f"to_static: expected a function or a Layer, not {type(function).__name__}")
    target = function.forward if isinstance(function, Layer) else function
    if isinstance(target, StaticFunction):
        input_spec = target._input_spec if input_spec is None else input_spec
        target = target.__wrapped__
    static = StaticFunction(target, input_spec, bool(kwargs.get("full_graph")))
    if not isinstance(function, Layer):
        return static
    vars(function)["forward"] = static
    return function
