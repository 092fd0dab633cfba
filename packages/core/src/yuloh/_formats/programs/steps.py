"""A program made ready to run: each operator checked, and bound to its definition."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Final

from yuloh._formats.files import FormatError, damaged
from yuloh._formats.programs.items import Item
from yuloh._formats.programs.model import Block, Model, Operator, TensorType, Value
from yuloh._formats.programs.operators import TABLE, Definition
from yuloh._formats.programs.operators.table import REQUIRED, Operand

# The operators that the interpreter does itself, and those that only mark a value.
_BUILT_IN: Final = ("if", "while", "pylayer", "builtin.combine", "builtin.split")
_MARKERS: Final = ("data", "feed", "fetch", "cf.yield", "builtin.shadow_output")
_DEEPEST_LOOP: Final = 8  # a graph traces a body several times, and so each body inside it
_SUPPLIED: Final = ("place", "training")  # options that come from the run, not from the file


@dataclass(eq=False)
class Step:
    """One operator. An operator that works in place has its operand as its result."""

    name: str
    operands: list[Value | None]
    results: list[Value]
    definition: Definition | None = None
    defaults: list[object] = field(default_factory=list)  # what stands in for absent operands
    options: dict[str, object] = field(default_factory=dict)
    routines: list[Routine] = field(default_factory=list)
    reads: dict[Value, None] = field(default_factory=dict)  # these two are ordered sets
    writes: dict[Value, None] = field(default_factory=dict)
    frees: list[Value] = field(default_factory=list)  # what no later step needs
    loops: int = 0  # how deeply loops are nested in it
    constants: list[Item] | None = None  # the results, if they are always the same


@dataclass(eq=False)
class Routine:
    """A block. `reads` and `writes` are the values from outside that it uses and changes."""

    arguments: list[Value]
    steps: list[Step]
    results: list[Value | None]
    reads: dict[Value, None]
    writes: dict[Value, None]


def _definition(name: str) -> Definition | None:
    return TABLE.get(name) or (TABLE.get(name[:-1]) if name.endswith("_") else None)


def _changed_operand(operator: Operator) -> Value | None:
    if operator.name in ("batch_norm_", "sync_batch_norm_", "share_data_"):
        return None
    if not (operator.name.endswith("_") or operator.name == "array_pop"):
        return None
    return [*operator.operands, None, None][operator.name == "assign_out_"]


def _is_installed(package: str) -> bool:
    return importlib.util.find_spec(".".join(package.split(".")[:2])) is not None


def check_supported(model: Model) -> None:
    """Refuse a program with operators that cannot run, and list all of them."""
    operators = list(model.body.walk())
    used = {value for operator in operators for value in operator.operands}
    missing = set()
    for operator in operators:
        name, definition = operator.name, _definition(operator.name)
        if definition is None:
            if name not in _BUILT_IN and name not in _MARKERS:
                missing.add(name)
        elif definition.package and not _is_installed(definition.package):
            missing.add(f"{name} (install yuloh-{definition.package.split('.')[1]})")
        else:
            spare = enumerate(operator.results[definition.results :], definition.results)
            missing |= {f"result {index} of {name}" for index, value in spare if value in used}
    if missing:
        raise FormatError(f"uses operators that are not supported: {', '.join(sorted(missing))}")


def _default(operator: Operator, operand: Operand, given: Value | None) -> object:
    if given is not None:
        return None
    if operand.may_be_attribute and operand.name in operator.attributes:
        stored = operator.attributes[operand.name].plain()
        if operand.form in ("Ints", "Floats"):
            return stored if isinstance(stored, tuple) else (stored,)
        return stored[0] if isinstance(stored, tuple) and len(stored) == 1 else stored
    if operand.default is REQUIRED and operand.form != "Item":
        raise damaged(f"the operator {operator.name} lacks its operand {operand.name!r}")
    return None if operand.default is REQUIRED else operand.default


def _bind(step: Step, operator: Operator, definition: Definition) -> None:
    count = len(definition.operands)
    if any(step.operands[count:]):
        raise damaged(f"the operator {operator.name} has more than {count} operands")
    step.definition = definition
    step.operands = [*step.operands, *[None] * count][:count]
    step.defaults = [
        _default(operator, *pair) for pair in zip(definition.operands, step.operands, strict=True)
    ]
    for name, (keyword, required) in definition.options.items():
        if name in operator.attributes:
            step.options[keyword] = operator.attributes[name].plain()
        elif required and name not in _SUPPLIED:
            raise damaged(f"the operator {operator.name} lacks its attribute {name!r}")


def _check_blocks(step: Step) -> None:
    """Refuse blocks that do not take and give what their operator says."""
    given, count = len(step.operands), len(step.results)
    wanted = {
        "if": (1, [(0, count)] * 2),
        "while": (count + 1, [(count, count + 1)]),
        "pylayer": (given, [(0, count)]),
        "builtin.split": (1, []),
    }.get(step.name, (given, []))
    if wanted != (given, [(len(r.arguments), len(r.results)) for r in step.routines]):
        raise damaged(f"the operands, blocks and results of a {step.name} do not match")


class Plan:
    """The steps of a program, with its inputs and outputs by name, in order."""

    def __init__(self, model: Model) -> None:
        check_supported(model)
        self.inputs: Final[dict[str, tuple[Value, TensorType]]] = {}
        self._fetched: list[tuple[int, str, Value]] = []
        self._same: dict[Value, Value] = {}  # from results of in-place operators to their operands
        self._body = model.body
        self.main: Final = self._routine(model.body)
        self.outputs: Final = [(name, value) for _, name, value in self._in_order()]

    def _in_order(self) -> list[tuple[int, str, Value]]:
        return sorted(self._fetched, key=lambda fetched: fetched[0])

    def _slots(self, values: Iterable[Value | None]) -> list[Value | None]:
        return [None if value is None else self._same.get(value, value) for value in values]

    def _border(self, operator: Operator) -> Step | None:
        """Note an input or an output of the program."""
        plain = {key: attribute.plain() for key, attribute in operator.attributes.items()}
        name, position = plain.get("name"), plain.get("col", len(self._fetched))
        if not (isinstance(name, str) and isinstance(position, int)):
            raise damaged(f"a {operator.name} has no name or position")
        if operator.name == "fetch":
            if len(operator.operands) != 1 or operator.operands[0] is None:
                raise damaged(f"the output {name!r} is not one value")
            self._fetched.append((position, name, value := Value(operator.operands[0].type)))
            self._same |= dict.fromkeys(operator.results, value)
            return self._step(Operator("assign", operator.operands, [value]))
        declared = operator.results[0].type if len(operator.results) == 1 else None
        if not isinstance(declared, TensorType) or name in self.inputs:
            raise damaged(f"the input {name!r} is not one tensor")
        self.inputs[name] = operator.results[0], declared
        return None

    def _step(self, operator: Operator) -> Step:
        step = Step(operator.name, self._slots(operator.operands), list(operator.results))
        blocks = operator.blocks[:1] if operator.name == "pylayer" else operator.blocks
        step.routines = [self._routine(block) for block in blocks]
        _check_blocks(step)
        inner = (inner.loops for routine in step.routines for inner in routine.steps)
        step.loops = max(inner, default=0) + (step.name == "while")
        if step.loops > _DEEPEST_LOOP:
            raise FormatError(f"is nested too deeply; a program may nest {_DEEPEST_LOOP} loops")
        if (definition := _definition(operator.name)) is not None:
            _bind(step, operator, definition)
        [changed] = self._slots([_changed_operand(operator)])
        if changed is not None and step.results:
            self._same[operator.results[0]] = step.results[0] = changed
        step.reads = dict.fromkeys(filter(None, step.operands))
        step.writes = dict.fromkeys(step.results)
        for routine in step.routines:
            step.reads |= routine.reads | routine.writes
            step.writes |= routine.writes
        return step

    def _routine(self, block: Block) -> Routine:
        is_main = block is self._body
        steps: list[Step] = []
        results: list[Value | None] = []
        own = set(block.arguments)
        for operator in block.operators:
            if operator.name == "cf.yield":
                results = self._slots(operator.operands)
            elif operator.name in ("data", "feed", "fetch"):
                if not is_main:
                    raise damaged(f"a {operator.name} is inside a branch or a loop")
                steps += filter(None, [self._border(operator)])
            elif operator.name != "builtin.shadow_output":
                steps.append(self._step(operator))
            own.update(operator.results)
        if is_main:
            results = [value for _, _, value in self._in_order()]
        last = {value: step for step in steps for value in (*step.reads, *step.writes)}
        kept = dict.fromkeys(filter(None, results))
        for value, step in last.items():
            if value in own and value not in kept:
                step.frees.append(value)
        own.update(kept if is_main else ())
        reads = {
            v: None for part in (*(s.reads for s in steps), kept) for v in part if v not in own
        }
        writes = {value: None for step in steps for value in step.writes if value not in own}
        return Routine(block.arguments, steps, results, reads, writes)
