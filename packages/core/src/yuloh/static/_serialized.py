"""Programs for inference, and programs from bytes."""

from __future__ import annotations

import io

import numpy as np

from yuloh._array.places import as_place
from yuloh._engine.graph import needed
from yuloh._engine.public import public
from yuloh._engine.routines import snapshot
from yuloh._formats.programs.loading import blaming, read_program
from yuloh._formats.programs.model import TensorType
from yuloh.static._executor import Executor
from yuloh.static._files import checked_program, read_records
from yuloh.static._gradients import listed
from yuloh.static._loading import as_parameters, as_program
from yuloh.static._program import Program
from yuloh.static._saving import Variables, serialize_program


@public
def normalize_program(
    program: Program, feed_vars: Variables, fetch_vars: Variables, **kwargs: bool
) -> Program:
    """Return a clone for testing that has only what leads from `feed_vars` to `fetch_vars`.

    With `skip_prune_program=True`, it keeps the other steps.
    """
    whole = kwargs.pop("skip_prune_program", False)
    if kwargs:
        raise TypeError(f"there is no option {next(iter(kwargs))!r}")
    pruned = checked_program(program)._pruned(listed(feed_vars), listed(fetch_vars))
    return program.clone(for_test=True) if whole else pruned


def program_bytes(program: Program) -> bytes:
    """Return the whole clone for testing, whose outputs are the results that nothing uses."""
    test = program.clone(for_test=True)
    tracer = test._tracer
    used: set[object] = {value for node in tracer.nodes for value in node.inputs}
    used |= {stand_in.data for _, stand_in in tracer.captured.values()}
    ends = [v for node in tracer.nodes if used.isdisjoint(node.outputs) for v in node.outputs]
    if not ends:
        raise ValueError("the program computes nothing")
    sources = set(needed(tracer.nodes, ends, lambda _: False)[1])
    feeds = [tracer.names[name] for name, value in test._feeds.items() if value in sources]
    return serialize_program(feeds, list(map(snapshot, ends)), program=test)


@public
def deserialize_program(data: bytes) -> Program:
    """Return the program in the bytes of a `.json` or `.pdmodel` file. Its outputs have names.

    Its parameters are NaN, or 0 if integers, until `deserialize_persistables` or `load` sets them.
    """
    if not isinstance(data, bytes):
        raise TypeError(f"data must be bytes, not {type(data).__name__}")
    with blaming("the program"):
        runner = read_program(data)
    blanks = {}
    for parameter in runner.model.stored():
        declared = parameter.value.type
        if not isinstance(declared, TensorType) or -1 in declared.shape:
            raise ValueError(f"the program gives no shape for {parameter.name!r}")
        blank = np.nan if declared.dtype.inexact else 0
        blanks[parameter.name] = np.full(declared.shape, blank, declared.dtype.numpy)
    state = as_parameters(runner, blanks, as_place(None))
    program, _ = as_program(runner, state)
    for tensor in state.values():  # the weights have a record even for one that is not used
        program._tracer.keep(tensor)
    return program


@public
def deserialize_persistables(
    program: Program,
    data: bytes,
    executor: Executor,  # noqa: ARG001  # state is written directly
) -> None:
    """Give the state of `program` the values in the bytes of a `.pdiparams` file."""
    names = sorted(checked_program(program)._state())
    program.set_state_dict(read_records(io.BytesIO(data), names, "the data"))
