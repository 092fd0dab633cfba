"""Saving layers and functions as programs that run without their source."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TypedDict, Unpack

from yuloh._engine.graph import Graph, needed
from yuloh._engine.modes import intercepting, tracing
from yuloh._engine.public import public
from yuloh._formats.export import pir
from yuloh._formats.export.program import Source, State
from yuloh.jit._capture import capture
from yuloh.nn import Layer, Parameter


class SaveConfigs(TypedDict, total=False):
    """The further options of `save`."""

    output_spec: Sequence[int] | None
    input_names_after_prune: Sequence[str] | None
    skip_forward: bool
    with_hook: bool
    combine_params: bool
    clip_extra: bool
    skip_prune_program: bool
    separate_parameters: bool


@contextlib.contextmanager
def _evaluating(target: object) -> Iterator[None]:
    owner = target if isinstance(target, Layer) else getattr(target, "__self__", None)
    layers = owner.sublayers(include_self=True) if isinstance(owner, Layer) else []
    modes = [layer.training for layer in layers]
    try:
        if isinstance(owner, Layer):
            owner.eval()
        yield
    finally:
        for layer, training in zip(layers, modes, strict=True):
            layer.training = training


def _positions(output_spec: Sequence[int] | None, count: int) -> Sequence[int]:
    if output_spec is None:
        return range(count)
    if not isinstance(output_spec, Sequence) or any(type(n) is not int for n in output_spec):
        raise TypeError("output_spec must be a list of positions among the flattened results")
    if not all(0 <= position < count for position in output_spec):
        raise ValueError(f"output_spec is {list(output_spec)}, but there are {count} results")
    return output_spec


def source_of(
    target: Callable[..., object],
    input_spec: Sequence[object] | None,
    output_spec: Sequence[int] | None = None,
    input_names: Sequence[str] | None = None,
) -> Source:
    """Trace a layer or a function in evaluation mode, and keep the results and inputs asked for."""
    if not callable(target):
        raise TypeError(f"expected a Layer or a function, not {type(target).__name__}")
    if not isinstance(input_spec, list | tuple | None):
        raise TypeError(f"input_spec must be a list or a tuple, not {type(input_spec).__name__}")
    with _evaluating(target), tracing(None):
        found = capture(target, input_spec)
    graph, count = found.graph, len(found.input_names)
    outputs = [graph.outputs[n] for n in _positions(output_spec, len(graph.outputs))]
    if not outputs:
        raise ValueError("there is no tensor among the results, and so nothing to export")
    writes = {index: new for index, new in graph.writes.items() if index >= count}
    nodes, read = needed(graph.nodes, [*outputs, *writes.values()], set(graph.inputs).__contains__)
    inputs = dict(zip(found.input_names, graph.inputs, strict=False))
    if input_names is not None:
        if unknown := [name for name in input_names if name not in inputs]:
            raise ValueError(f"there is no input {unknown[0]!r}; there are {list(inputs)}")
        if lost := [name for name, x in inputs.items() if x in read and name not in input_names]:
            raise ValueError(f"the results need the input {lost[0]!r}, so it cannot be pruned")
        inputs = {name: value for name, value in inputs.items() if name in input_names}
    writes = {index - count + len(inputs): new for index, new in writes.items()}
    state = [
        State(x, x.name, not x.stop_gradient) if key or isinstance(x, Parameter) else State(x)
        for x, key in zip(found.state, found.state_names, strict=True)
    ]
    kept = Graph([*inputs.values(), *graph.inputs[count:]], nodes, outputs, writes)
    return Source(kept, list(inputs), state, [f"fetch_name_{n}" for n in range(len(outputs))])


@public
def save(
    layer: Callable[..., object],
    path: str | os.PathLike[str],
    input_spec: Sequence[object] | None = None,
    **configs: Unpack[SaveConfigs],
) -> None:
    """Write a layer or a function to `path`.json and `path`.pdiparams, which Paddle loads too."""
    source = source_of(layer, input_spec, configs.get("output_spec"), configs.get("input_names_after_prune"))
    pir.save({os.fspath(path): pir.exported(source)})


def check_configs(configs: Iterable[str], known: Collection[str]) -> None:
    """Refuse options other than the `known` ones."""
    for name in configs:
        if name not in known:
            raise ValueError(f"there is no option {name!r}; there are {', '.join(known)}")
