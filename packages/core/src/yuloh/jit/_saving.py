"""Saving layers and functions as programs that run without their source."""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypedDict, Unpack

from yuloh._engine.errors import check_options
from yuloh._engine.graph import Graph, Value, needed
from yuloh._engine.modes import intercepting, tracing
from yuloh._engine.public import public
from yuloh._formats.export.program import Source, State, checked_prefix, named, output_names
from yuloh._nests import Nest, leaves
from yuloh.jit._capture import Capture, capture
from yuloh.jit._function import StaticFunction
from yuloh.jit._loading import TranslatedLayer
from yuloh.nn import Layer, Parameter
from yuloh.static import InputSpec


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
def _evaluating(owner: Layer | None) -> Iterator[None]:
    layers = [] if owner is None else owner.sublayers(include_self=True)
    modes = [layer.training for layer in layers]
    try:
        if owner is not None:
            owner.eval()
        yield
    finally:
        for layer, training in zip(layers, modes, strict=True):
            layer.training = training


def _by_key(nest: Nest) -> Nest:
    """Return `nest` with each dict in the order of its keys, in which Paddle's exports list it."""
    if type(nest) in (list, tuple):
        return type(nest)(map(_by_key, nest))
    if type(nest) is dict and all(isinstance(key, str) for key in nest):
        return {key: _by_key(nest[key]) for key in sorted(nest)}
    return nest


def _declared(layer: TranslatedLayer, method: str) -> list[InputSpec]:
    return [InputSpec(x.shape, x.dtype, name) for name, x in layer._runner(method).inputs.items()]


def _flattened(found: Capture) -> list[Value]:
    """Return the outputs in the order in which a loaded model gives them."""
    outputs = found.graph.outputs
    ordered = [x for x in leaves(_by_key(found.structured(outputs))) if isinstance(x, Value)]
    return ordered if set(ordered) == set(outputs) else outputs  # objects may hold some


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
    method: str = "forward",
) -> Source:
    """Trace a layer or a function in evaluation mode, and keep the results and inputs asked for."""
    if not callable(target):
        raise TypeError(f"expected a Layer or a function, not {type(target).__name__}")
    if not isinstance(input_spec, list | tuple | None):
        raise TypeError(f"input_spec must be a list or a tuple, not {type(input_spec).__name__}")
    if isinstance(target, TranslatedLayer) and input_spec is None:
        input_spec = _declared(target, method)
    bound = (target, getattr(inspect.unwrap(target), "__self__", None))
    owner = next((x for x in bound if isinstance(x, Layer)), None)
    with _evaluating(owner), tracing(None), intercepting():
        function = target if method == "forward" else getattr(target, method)
        found = capture(function, _by_key(input_spec))
    graph, count = found.graph, len(found.input_names)
    outputs = _flattened(found)
    outputs = [outputs[n] for n in _positions(output_spec, len(outputs))]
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
    members = set(map(id, owner.to_static_state_dict().values() if owner is not None else ()))
    state = [
        named(x) if key or id(x) in members or isinstance(x, Parameter) else State(x)
        for x, key in zip(found.state, found.state_names, strict=True)
    ]
    kept = Graph([*inputs.values(), *graph.inputs[count:]], nodes, outputs, writes)
    return Source(kept, list(inputs), state, output_names(len(outputs)))


def _other_methods(layer: object) -> list[str]:
    """Return the names of the methods beside `forward` that are exported with a layer."""
    if isinstance(layer, TranslatedLayer):
        names = list(layer._programs)
    else:
        members = inspect.getmembers_static(layer) if isinstance(layer, Layer) else ()
        names = [name for name, member in members if isinstance(member, StaticFunction)]
    return [name for name in names if name != "forward"]


@public
def save(
    layer: Callable[..., object],
    path: str | os.PathLike[str],
    input_spec: Sequence[object] | None = None,
    **configs: Unpack[SaveConfigs],
) -> None:
    """Write a layer or a function, in evaluation mode, to `path`.json and `path`.pdiparams.

    `jit.load` runs these files without the source, and so does Paddle. `input_spec` has an item
    for each argument: an `InputSpec`, where None leaves a length open, an example tensor, a nest
    of them, or a plain value, which becomes part of the model. It defaults to that of
    `to_static`. A layer's other `to_static` methods go to `path`.method.json.

    `output_spec` keeps the results at these positions, and `input_names_after_prune` the inputs
    with these names. `skip_forward` saves the other methods only. `combine_params` puts their
    parameters into `path`.pdiparams too, and `separate_parameters` gives each parameter a file.
    `with_hook`, `clip_extra` and `skip_prune_program` change nothing: hooks always count, and a
    file holds only what its results need.

    Examples:
        >>> import tempfile
        >>> layer, spec = yuloh.nn.Linear(4, 2), yuloh.static.InputSpec([None, 4], "float32")
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     yuloh.jit.save(layer, f"{folder}/linear", [spec])
        ...     loaded = yuloh.jit.load(f"{folder}/linear")
        >>> list(loaded(yuloh.ones([3, 4])).shape)
        [3, 2]
    """
    from yuloh._formats.export import pir  # it is large, and few programs need it

    prefix = checked_prefix(path)
    check_options(configs, SaveConfigs)
    models = {
        f"{prefix}.{name}": pir.exported(source_of(layer, None, method=name), f"{name}_constant")
        for name in _other_methods(layer)
    }
    if not configs.get("skip_forward"):
        kept = configs.get("output_spec"), configs.get("input_names_after_prune")
        others = list(models.values()) if configs.get("combine_params") else []
        models[prefix] = pir.exported(source_of(layer, input_spec, *kept), others=others)
    if not models:
        raise ValueError("with skip_forward there is nothing to save: no other method is to_static")
    pir.save(models, separately=configs.get("separate_parameters", False))
