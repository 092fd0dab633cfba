"""Building a `Program`."""

from __future__ import annotations

import contextlib
import textwrap
import threading
import weakref
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from typing import Final, Literal, TypeAlias, cast

from yuloh._array.dims import is_open, open_dim
from yuloh._array.dtypes import DTypeLike, as_dtype, default_float
from yuloh._array.places import PlaceLike, as_place
from yuloh._array.protocol import HostArray, array_type
from yuloh._array.shapes import Shape, as_int
from yuloh._engine.errors import check_choice
from yuloh._engine.graph import Graph, Value, needed, replay
from yuloh._engine.modes import grad_mode, intercepting, modes, tracing
from yuloh._engine.programs import ProgramTracer, Role, building
from yuloh._engine.public import public
from yuloh._engine.routines import snapshot
from yuloh._engine.storage import alias_of
from yuloh._engine.tracer import Tracer
from yuloh._ops.creation import full
from yuloh._ops.generators import seed as seed_generators
from yuloh._tensor import Tensor
from yuloh.device import set_device
from yuloh.nn import Parameter
from yuloh.static._blocks import Block
from yuloh.static._rewriting import leave_out
from yuloh.static._scopes import DenseTensor, Scope, at_once, finders, scope_or_global
from yuloh.static._state import assign_state, optimizer_state

StateMode: TypeAlias = Literal["all", "param", "opt"]
_programs: Final[weakref.WeakValueDictionary[int, Program]] = weakref.WeakValueDictionary()


def _lengths(shape: Sequence[int | None]) -> Shape:
    lengths = tuple(-1 if n is None else as_int(n, "a length") for n in shape)
    if min(lengths, default=0) < -1:
        raise ValueError(f"the shape {list(lengths)} has a negative length other than -1")
    return lengths


class Program:
    """A graph that operations are appended to inside `program_guard`.

    Examples:
        >>> main = yuloh.static.Program()
        >>> with yuloh.static.program_guard(main):
        ...     x = yuloh.static.data("x", [None, 2])
        ...     total = x.sum()
        >>> feed = {"x": np.ones((3, 2), "float32")}
        >>> yuloh.static.Executor().run(main, feed, [total])
        [array(6., dtype=float32)]
    """

    def __init__(self) -> None:
        self._tracer = ProgramTracer()
        self._feeds: dict[str, Value] = {}
        self._seed = 0
        self._revision = 0  # the number of times that its nodes were rewritten
        self._startup: Program | None = None
        # Of the programs whose startup program this is, those that a run has let write state.
        self._begun: weakref.WeakValueDictionary[int, Program] = weakref.WeakValueDictionary()
        _programs[id(self)] = self

    # Adding variables.

    def _add_feed(self, name: str, shape: Sequence[int | None], dtype: DTypeLike) -> Tensor:
        if (known := self._feeds.get(name)) is not None:  # as when a notebook's cell runs again
            declared = tuple(-1 if is_open(n) else n for n in known.shape)
            if (declared, known.type.dtype) != (_lengths(shape), as_dtype(dtype)):
                raise ValueError(f"the program has an input called {name!r} already: {known.type}")
            return self._tracer.names[name]
        dims = tuple(open_dim() if n == -1 else n for n in _lengths(shape))
        tensor = self._tracer.input(array_type(dims, as_dtype(dtype), as_place(None)))
        tensor.name = name
        self._feeds[name] = self._tracer.value_of(tensor)
        return tensor

    def _add_state(
        self, name: str, shape: Sequence[int | None], dtype: DTypeLike, value: float,
        place: PlaceLike | None = None,
    ) -> Tensor:  # fmt: skip
        if -1 in (lengths := _lengths(shape)):
            raise ValueError(f"state needs fixed lengths, not {list(shape)}")
        if name in self._tracer.persistent:
            raise ValueError(f"the program has a variable called {name!r} already")
        with at_once():
            tensor = full(lengths, value, dtype, device=place)
        tensor.name, tensor.persistable = name, True
        self._tracer.keep(tensor, lambda values: values.fill_(value))
        return tensor

    # Looking into it.

    def _state(self, mode: StateMode = "all") -> dict[str, Tensor]:
        """Return the parameters ("param"), the other state that is saved ("opt"), or both."""
        check_choice("mode", mode, ("all", "param", "opt"))
        tracer = self._tracer
        used = [x for users in tracer.users.values() for x in users.values() if x.persistable]
        state: dict[str, Tensor] = {}
        for x in {id(x): x for x in (*tracer.persistent.values(), *used)}.values():
            name, count = x.name, 0
            while name in state:  # layers that were built under different `unique_name.guard`s
                count += 1
                name = f"{x.name}@{count}"
            state[name] = x
        state |= optimizer_state(tracer)
        wanted = mode == "param"
        return {k: x for k, x in state.items() if mode == "all" or x.is_parameter == wanted}

    def _named(self) -> dict[str, Tensor]:
        return self._state() | self._tracer.names

    def list_vars(self) -> list[Tensor]:
        """Return the inputs, the state and the result of each step."""
        names = self._tracer.names
        named = {x._data: x for x in names.values() if isinstance(x._data, Value)}
        feeds, made = self._feeds.values(), [v for node in self._tracer.nodes for v in node.outputs]
        inputs, results = (
            [named[v] if v in named else snapshot(v) for v in side] for side in (feeds, made)
        )
        return [*inputs, *self._state().values(), *results]

    def all_parameters(self) -> list[Parameter]:
        """Return the parameters, in the order in which they were made or first used."""
        return cast("list[Parameter]", list(self._state("param").values()))

    def get_all_parameter_values(self) -> dict[str, Tensor]:
        """Return the parameters by name."""
        return self._state("param")

    def parameters_num(self) -> int:
        """Return how many parameters there are."""
        return len(self._state("param"))

    def get_parameter_value_by_name(self, name: str) -> Tensor:
        """Return the parameter of this name."""
        if name not in (parameters := self._state("param")):
            raise ValueError(f"the program has no parameter called {name!r}")
        return parameters[name]

    def get_output_value_by_name(self, name: str) -> Tensor:
        """Return the variable of this name."""
        found = self._tracer.names.get(name)
        if found is None and (found := self._state().get(name)) is None:
            raise ValueError(f"the program has no variable called {name!r}")
        return found

    def get_value_by_op_id(self, op_ids: int | Sequence[int]) -> list[Tensor]:
        """Return the results of the steps with these `id()`s."""
        steps = {op.id(): op for block in self.blocks for op in block.ops}
        wanted = [op_ids] if isinstance(op_ids, int) else op_ids
        if unknown := [key for key in wanted if key not in steps]:
            raise ValueError(f"the program has no step with the id {unknown[0]}")
        return [result for key in wanted for result in steps[key].results()]

    def global_block(self) -> Block:
        """Return the outermost block."""
        return Block(self, self._tracer.nodes)

    current_block: Final = global_block

    @property
    def blocks(self) -> list[Block]:
        """The outermost block, and then those of branches and loops."""
        found = [self.global_block()]
        for block in found:
            found += [inner for op in block.ops for inner in op.blocks()]
        return found

    @property
    def num_blocks(self) -> int:
        """The number of `blocks`."""
        return len(self.blocks)

    def block(self, index: int) -> Block:
        """Return one of `blocks`."""
        return self.blocks[index]

    def num_ops(self) -> int:
        """Return the number of steps in the outermost block."""
        return len(self._tracer.nodes)

    def __str__(self) -> str:
        tracer = self._tracer
        names = {value: name for name, value in self._feeds.items()}
        state = {alias_of(x).storage: name for name, x in self._state().items()}
        inputs, writes = list(names), {}
        for storage, (value, stand_in) in tracer.captured.items():
            if stand_in.version:
                writes[len(inputs)] = cast(Value, stand_in.data)
            inputs.append(value)
            if storage in state:
                names[value] = state[storage]
        for name, x in tracer.names.items():
            names.setdefault(cast(Value, x._data), name)
        return Graph(inputs, tracer.nodes, [], writes).listing(names)

    def to_string(self, throw_on_error: bool = True, with_details: bool = False) -> str:  # noqa: ARG002
        """Return the printed form; `with_details`, also the line that made each step."""
        lines = [f"{op!r} at {op._node.line}" for op in self.global_block().ops if with_details]
        return "\n".join([str(self), *(textwrap.indent(line, "# ") for line in lines)])

    # Copying it.

    def _leave_out(self, *roles: Role) -> None:
        leave_out(self._tracer, roles)
        self._revision += 1

    def clone(self, for_test: bool = False) -> Program:
        """Return a program with the same variables and state, which can go on separately.

        `for_test` leaves out the backward pass and the optimizer's writes, and switches dropout,
        batch norm and the like to inference.
        """
        twin = Program()
        twin._tracer.go_on_from(self._tracer).nodes.extend(self._tracer.nodes)
        twin._feeds, twin._seed, twin._startup = dict(self._feeds), self._seed, self._startup
        if for_test:
            twin._leave_out("update", "mode")
        return twin

    def set_is_test_attr(self) -> None:
        """Switch dropout, batch norm and the like to inference."""
        self._leave_out("mode")

    def copy_to_block(self, mapping: MutableMapping[str, Tensor], block: Block) -> None:
        """Append the steps to another program's `block`, without the writes to state.

        `mapping` gives the inputs by name, and receives the copies of the variables with names.
        """
        named = {k: x for k, x in self._tracer.names.items() if k not in self._feeds}
        feeds = [self._tracer.names[name] for name in self._feeds if name in mapping]
        graph, state = self._function(feeds, list(named.values()))
        with tracing(block.program._tracer):
            results, _ = replay(graph, (*(mapping[x.name] for x in feeds), *state))
        mapping.update(zip(named, results, strict=True))

    def _value(self, variable: Tensor | str) -> Value:
        """Return what a variable, or its name, stands for at the end of the program."""
        if isinstance(variable, str):
            variable = self.get_output_value_by_name(variable)
        if not isinstance(variable, Tensor):
            raise TypeError(f"expected a tensor or its name, not {type(variable).__name__}")
        if isinstance(variable._data, Value) and not self._tracer.owns(variable):
            raise ValueError(f"the {variable._type} tensor belongs to another program")
        return self._tracer.value_of(variable)

    def _check_fed(self, unfed: Sequence[Value]) -> None:
        if missing := [name for name, value in self._feeds.items() if value in unfed]:
            raise ValueError(f"the feed lacks {', '.join(map(repr, missing))}")
        if unfed:
            raise ValueError(
                f"a {unfed[0].type} tensor is not part of this program: it was made after the "
                "program was cloned, left out of a clone for testing, or made inside a branch"
            )

    def _function(
        self, feed_vars: Sequence[Tensor], fetch_vars: Sequence[Tensor]
    ) -> tuple[Graph, list[Tensor]]:
        """Return the graph from `feed_vars` and the returned state to `fetch_vars`."""
        tracer = self._tracer
        inputs = [self._feeds.get(x._name or "") or self._value(x) for x in feed_vars]
        graph, others = tracer.extract(inputs, list(map(self._value, fetch_vars)), {})
        storages = {value: storage for storage, (value, _) in tracer.captured.items()}
        self._check_fed([value for value in others if value not in storages])
        state, named, scope = [], set(map(id, self._state().values())), scope_or_global(None)
        for storage in map(storages.__getitem__, others):
            whole = [x for x in tracer.users.get(storage, {}).values() if not alias_of(x).path]
            x = max(whole, key=lambda x: x.persistable) if whole else storage.root()
            state.append(scope.holder(x) if id(x) in named else x)
        fresh = Tracer()  # in which each value has one definition, unlike after a rewriting
        args = tuple(fresh.input(value.type) for value in graph.inputs)
        with tracing(fresh), intercepting(), grad_mode(False):
            outputs = list(map(fresh.value_of, replay(graph, args)[0]))
        graph, tables = fresh.extract(list(map(fresh.value_of, args)), outputs, {})
        roots = {value: storage.root() for storage, (value, _) in fresh.captured.items()}
        return graph, [*state, *(roots[value] for value in tables)]

    def _pruned(self, feed_vars: Sequence[Tensor], fetch_vars: Sequence[Tensor]) -> Program:
        """Return a clone for testing with only what leads from `feed_vars` to `fetch_vars`."""
        twin = self.clone(for_test=True)
        tracer = twin._tracer
        twin._feeds = {x.name: self._feeds.get(x.name) or twin._value(x) for x in feed_vars}
        given = set(twin._feeds.values())
        nodes, sources = needed(tracer.nodes, map(twin._value, fetch_vars), given.__contains__)
        tracer.nodes[:], read = nodes, set(sources)
        for storage, (value, stand_in) in list(tracer.captured.items()):
            stand_in.version = 0
            given.add(value)
            if value not in read:
                del tracer.captured[storage]
                tracer.users.pop(storage, None)
        self._check_fed([value for value in sources if value not in given])
        tracer.persistent = {}
        kept = {*twin._feeds.values(), *(value for node in nodes for value in node.outputs)}
        tracer.names = {name: x for name, x in tracer.names.items() if x._data in kept}
        return twin

    # Its state.

    def state_dict(self, mode: StateMode = "all", scope: Scope | None = None) -> dict[str, Tensor]:
        """Return the live values of the parameters ("param"), the other state ("opt") or both."""
        holder = scope_or_global(scope).holder
        return {name: DenseTensor(holder(x)) for name, x in self._state(mode).items()}

    def set_state_dict(
        self, state_dict: Mapping[str, Tensor | HostArray], scope: Scope | None = None
    ) -> None:
        """Copy in values by name, and warn of unknown ones. If one does not fit, change nothing."""
        assign_state(self._state(), state_dict, scope_or_global(scope))

    def set_parameters_from(self, other: Program) -> None:
        """Copy in the values of the parameters that `other` has under the same names."""
        mine = self._state("param")
        self.set_state_dict({k: x for k, x in other.state_dict("param").items() if k in mine})

    @property
    def random_seed(self) -> int:
        """The last seed that was set here. Setting one other than 0 does `yuloh.seed`."""
        return self._seed

    @random_seed.setter
    def random_seed(self, seed: int) -> None:
        if as_int(seed, "random_seed"):
            with at_once():
                seed_generators(seed)
        self._seed = seed

    def global_seed(self, seed: int = 0) -> None:
        """Set `random_seed`."""
        self.random_seed = seed


class _Current(threading.local):
    def __init__(self) -> None:
        self.main, self.startup = _MAIN, _STARTUP


_MAIN: Final = Program()
_STARTUP: Final = Program()
_MAIN._startup = _STARTUP
_current: Final = _Current()


def _find_state(name: str) -> Tensor | None:
    for program in (_current.main, *reversed(list(_programs.values()))):
        if name in (state := program._state()):
            return state[name]
    return None


finders.append(_find_state)


def default_main_program() -> Program:
    """Return the program that static mode appends to."""
    return _current.main


def default_startup_program() -> Program:
    """Return the program to run first. Running it after some training starts that afresh."""
    return _current.startup


def enable_static() -> None:
    """Append this thread's operations to the default main program, and do not run them."""
    modes.switch(_current.main._tracer, modes.interceptors)


def disable_static(place: PlaceLike | None = None) -> None:
    """Run this thread's operations at once again. With `place`, make that the default device."""
    if place is not None:
        set_device(place)
    modes.switch(None, modes.interceptors)


def in_dynamic_mode() -> bool:
    """Return whether this thread's operations run at once."""
    return modes.tracer is None


@contextlib.contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Append this thread's operations to `main_program` inside a `with` block."""
    for program in (main_program, startup_program or main_program):
        if not isinstance(program, Program):
            raise TypeError(f"program_guard: expected a Program, not {type(program).__name__}")
    before = _current.main, _current.startup
    _current.main, _current.startup = main_program, startup_program or _current.startup
    if startup_program is not None or main_program._startup is None:
        main_program._startup = _current.startup
    if startup_program is not None:
        main_program._tracer.shared = startup_program._tracer.persistent
    try:
        with tracing(main_program._tracer):
            yield
    finally:
        main_program._tracer.restore()
        _current.main, _current.startup = before


def program_in_use() -> Program:
    """Return the program that this thread's operations go to."""
    if building() is not _current.main._tracer:
        raise ValueError("there is no program to add to; use enable_static or program_guard")
    return _current.main


def program_with(variable: Tensor) -> Program:
    """Return the default main program if it has `variable`, and else the one that made it."""
    data = variable._data
    if not isinstance(data, Value) or _current.main._tracer.made(data):
        return _current.main
    for program in list(_programs.values()):
        if program._tracer is data.tracer:
            return program
    raise ValueError(f"the {variable._type} tensor is not a variable of a program")


@public
def data(
    name: str, shape: Sequence[int | None], dtype: DTypeLike | None = None, lod_level: int = 0
) -> Tensor:
    """Declare an input of the current program. A length of None or -1 is left open."""
    if lod_level:
        raise ValueError("tensors with levels of detail do not exist here; pad the sequences")
    return program_in_use()._add_feed(name, shape, dtype or default_float())
