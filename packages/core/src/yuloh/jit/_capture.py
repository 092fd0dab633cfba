"""A layer or a function as a graph with open dimensions, for exporters."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from yuloh._array.dims import open_dim
from yuloh._array.places import as_place
from yuloh._array.protocol import array_type
from yuloh._engine.graph import Graph, Value
from yuloh._engine.modes import grad_mode, tracing
from yuloh._engine.storage import alias_of
from yuloh._engine.traced import written_inputs
from yuloh._engine.tracer import Tracer
from yuloh._tensor import Tensor
from yuloh.jit._control.flow import callee
from yuloh.jit._function import StaticFunction
from yuloh.jit._tracing.gradients import whole
from yuloh.jit._tracing.outlines import Outline, Outliner, ResultOutliner, build
from yuloh.jit._tracing.refusal import Refusal, as_type_error
from yuloh.jit._tracing.watch import Watch
from yuloh.nn import Layer
from yuloh.static import InputSpec


@dataclass(frozen=True)
class Capture:
    """A graph whose inputs are one for each of `input_names`, followed by `state`.

    `state` holds the parameters, buffers and constant tables that the graph reads or writes.
    `state_names` has the key in the layer's state dict of each, or None.
    """

    graph: Graph
    input_names: list[str]
    state: list[Tensor]
    state_names: list[str | None]
    outline: Outline

    def structured(self, outputs: Sequence[object]) -> Any:  # the structure is the function's
        """Return `outputs`, one for each of the graph's, nested as the function returned them."""
        return build(self.outline, outputs)


class _Specs(Outliner):
    """Takes `InputSpec`s and example tensors for the inputs of a graph."""

    __slots__ = ("_tracer",)

    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self._tracer = tracer

    def tensor(self, value: Tensor) -> Outline:
        x = self._tracer.input(value._type)
        x._name = value._name
        return super().tensor(x)

    def other(self, value: object) -> Outline:
        if not isinstance(value, InputSpec):
            return super().other(value)
        shape = tuple(open_dim() if n == -1 else n for n in value.shape)
        x = self._tracer.input(array_type(shape, value.dtype, as_place(None)))
        x._name = value.name
        return super().tensor(x)


def _positional_names(function: Callable[..., object]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _input_names(inputs: Sequence[Tensor], arguments: Sequence[str]) -> list[str]:
    given = [x._name for x in inputs if x._name]
    if len(set(given)) < len(given):
        raise ValueError(f"the inputs must have different names, not {given}")
    names, taken = [], set(given)
    for x, argument in zip(inputs, arguments, strict=True):
        name, count = x._name or argument, 0
        while not x._name and name in taken:
            count += 1
            name = f"{argument}_{count}"
        taken.add(name)
        names.append(name)
    return names


def _arguments(
    static: object, input_spec: Sequence[object] | None
) -> tuple[Sequence[object], Mapping[str, object]]:
    if input_spec is not None:
        return input_spec, {}
    found = static._example() if isinstance(static, StaticFunction) else None
    if found is None:
        raise ValueError("give input_spec, or call the function once after to_static")
    return found


def capture(target: Callable[..., object], input_spec: Sequence[object] | None = None) -> Capture:
    """Trace a layer or a function, in the training mode that it is in, without gradients.

    `input_spec` has an item for each argument: an `InputSpec`, an example tensor, a nest of them,
    or any other value, which is passed as it is. It defaults to the one given to `to_static`, and
    then to the arguments of the last call. Composites stay named nodes, and control flow on
    tensors becomes `cond` and `while` nodes. Python's side effects happen while it is traced.
    """
    function = target.forward if isinstance(target, Layer) else target
    args, kwargs = _arguments(function, input_spec)
    names = [*_positional_names(function), *(f"x{i}" for i in range(len(args)))][: len(args)]
    given = [*zip(names, args, strict=True), *kwargs.items()]
    with contextlib.suppress(Refusal, Exception):  # most code needs no rewriting
        return _captured(target, given, len(args), Watch(rewrites=False))
    with as_type_error():
        return _captured(target, given, len(args), Watch(rewrites=True))


def _captured(
    target: Callable[..., object], given: list[tuple[str, object]], positional: int, watch: Watch
) -> Capture:
    tracer = Tracer()
    specs, arguments, outlines = _Specs(tracer), list[str](), []
    for name, spec in given:
        outlines.append(specs.outline(spec))
        arguments += [name] * (len(specs.tensors) - len(arguments))
    args = tuple(specs.tensors)
    inputs = list(map(tracer.value_of, args))
    values = [build(outline, args) for outline in outlines]
    keywords = {
        name: value
        for (name, _), value in zip(given[positional:], values[positional:], strict=True)
    }
    survey = watch.survey
    results = ResultOutliner(lambda _: False)
    try:
        survey.reach((target, *specs.objects), "the model")
        with tracing(tracer), grad_mode(False):
            with watch.active():
                call = callee(target) if watch.rewrites else target
                returned = call(*values[:positional], **keywords)
            outline = results.outline(returned)
            outputs = list(map(tracer.value_of, results.tensors))
            writes = written_inputs(tracer, args)
    except BaseException:
        survey.restore()
        raise
    finally:
        tracer.restore()
    survey.drop_symbolic()
    changed = {value: new.data for value, new in tracer.captured.values() if new.version}
    writes |= dict(enumerate(cast("Iterable[Value]", changed.values()), len(inputs)))
    graph, read = tracer.extract([*inputs, *changed], outputs, writes)
    others = [*changed, *read]
    storages = {value: storage for storage, (value, _) in tracer.captured.items()}
    members = target.to_static_state_dict() if isinstance(target, Layer) else {}
    named = {alias_of(x).storage: key for key, x in reversed(members.items())}
    state = [whole(tracer, storages[value]) for value in others]
    state_names = [named.get(storages[value]) for value in others]
    return Capture(graph, _input_names(args, arguments), state, state_names, outline)
