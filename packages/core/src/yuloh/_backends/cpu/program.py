"""Compile graphs and single primitives for the CPU."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Sequence
from typing import Final

from yuloh._array.places import CPU
from yuloh._backends.cpu import jit, lookups, products, scans
from yuloh._backends.cpu.assembly import Program
from yuloh._compiler.listing import Listing
from yuloh._compiler.lowering import Rule, rules_for
from yuloh._compiler.memory import Ref
from yuloh._compiler.pipeline import lower
from yuloh._compiler.steps import HostCall, Schedule, Step
from yuloh._engine.backend import Plan, Prologue, Types
from yuloh._engine.graph import Graph
from yuloh._engine.modes import Attrs
from yuloh._engine.op import Op, Primitive
from yuloh._engine.tracer import Tracer
from yuloh._ops.lookup import GATHER, SCATTER_ADD
from yuloh._ops.matmul import MATMUL
from yuloh._ops.nn.windows import CONV, CONV_INPUT, CONV_WEIGHT
from yuloh._ops.placing import SCATTER_SET
from yuloh._ops.scans import CUMPROD, CUMSUM

_TEMPLATES: Final[dict[Op, Rule]] = {
    MATMUL: products.matmul,
    CONV: products.conv,
    CONV_INPUT: products.conv_input,
    CONV_WEIGHT: products.conv_weight,
    GATHER: lookups.gather,
    SCATTER_SET: lookups.overwrite,
    SCATTER_ADD: lookups.scatter_add,
    CUMSUM: scans.scan,
    CUMPROD: scans.scan,
}


def _planned(schedule: Schedule) -> Plan:
    program = Program(schedule)
    simple = len(program.results) == len(program.allocators) == len(program.actions) == 1
    if program.adopted:
        plan = Plan(program.run_adopting, program.results)
    else:
        plan = Plan(program.run, program.results, program.run_single if simple else None)
        plan.repeat = program.repeater()
    program.pieces.clear()  # they are large, and only a listing needs them
    return plan


def compile_graph(graph: Graph, types: Types, steady: Collection[int]) -> Plan:
    """Return a plan that runs `graph` on generated kernels, where there are any."""
    schedule = lower(graph, types, _TEMPLATES, steady)
    plan, early = _planned(schedule), schedule.prologue
    if early is None:
        return plan
    read = {ref.buffer for step in early.steps for ref in step.reads}
    reads = tuple(index for index, ref in enumerate(early.inputs) if ref.buffer in read)
    if not reads:
        constants = Program(early._replace(inputs=[])).run()
        return Plan(lambda *arrays: plan.run(*arrays, *constants), plan.results)
    listing = Listing(early.inputs[index] for index in reads)
    text = listing.text(early.steps) + listing.described(early.outputs)
    plan.prologue = Prologue(Program(early).run, reads, hashlib.sha256(text.encode()).digest())
    return plan


def explain_graph(graph: Graph, types: Types, steady: Collection[int]) -> str:
    """Return the steps after each pass, and the LLVM source of each kernel."""
    parts: list[str] = []
    listing = Listing()

    def watch(name: str, inputs: Sequence[Ref], steps: Sequence[Step]) -> None:
        listing.described(inputs)  # numbers them in their order
        parts.append(f"# After {name}\n{listing.text(steps)}")

    schedule = lower(graph, types, _TEMPLATES, steady, watch)
    program = Program(schedule)
    native = sum(isinstance(piece, list) for piece in program.pieces)
    parts.append(
        f"# After planning memory\n{program.arena_bytes} bytes of temporaries, "
        f"{native} native call(s) and {len(program.pieces) - native} host call(s)"
    )
    launches = (launch for piece in program.pieces if isinstance(piece, list) for launch in piece)
    kernels = dict.fromkeys(k for launch in launches for k in (launch.kernel, *launch.calls))
    parts += [f"# Kernel {n}\n{jit.source_at(kernel)}" for n, kernel in enumerate(kernels)]
    return "\n\n".join(parts)


def compile_primitive(op: Primitive, types: Types, attrs: Attrs) -> Plan | None:
    """Return a plan for one operation, or None if only its reference kernel can do it."""
    if not rules_for(op, _TEMPLATES):
        return None
    tracer = Tracer(inlines=True)
    args = tuple(map(tracer.input, types))
    results = tracer.append(op, args, attrs, op.specs(types, attrs), CPU)
    graph, _ = tracer.extract(
        list(map(tracer.value_of, args)), list(map(tracer.value_of, results)), {}
    )
    schedule = lower(graph, types, _TEMPLATES)
    declined = any(isinstance(step, HostCall) and step.op is op for step in schedule.steps)
    return None if declined else _planned(schedule)
