"""The tracer of a hand-built `Program`, and what operations tell it beside their nodes.

A program outlives its building: it is cloned, switched to inference, and asked for things by name.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import (
    TYPE_CHECKING,
    Final,
    Literal,
    NamedTuple,
    ParamSpec,
    Self,
    TypeAlias,
    TypeVar,
    cast,
)

from yuloh._engine.basics import copy
from yuloh._engine.graph import Value
from yuloh._engine.modes import grad_mode, intercepting, modes, tracing
from yuloh._engine.regions import Region
from yuloh._engine.routines import snapshot
from yuloh._engine.storage import Storage
from yuloh._engine.tensor import is_tensor
from yuloh._engine.tracer import Tracer
from yuloh._nests import leaves, map_structure

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

P = ParamSpec("P")
R = TypeVar("R")
# Why a step belongs to training alone: it learns, or it is a layer's training form.
Role: TypeAlias = Literal["update", "mode"]
Start: TypeAlias = "Callable[[Tensor], object]"  # writes first values into its argument


class Alternative(NamedTuple):
    """What a value is when the steps of `role` are left out: another value, or what makes one."""

    role: Role
    instead: Value | Callable[[], Tensor]


class ProgramTracer(Tracer):
    """A tracer that may go on from others, whose values are then its own as well."""

    def __init__(self) -> None:
        super().__init__(hides_dims=True)
        self.ancestors: Final[set[Tracer]] = set()
        self.names: dict[str, Tensor] = {}
        self.persistent: dict[str, Tensor] = {}  # parameters and the like, made for this program
        self.shared: dict[str, Tensor] = {}  # those made for its startup program
        self.starts: dict[int, tuple[Tensor, Start]] = {}  # of the state made for it, by id
        self.optimizers: dict[int, object] = {}
        self.labels: dict[Value, dict[str, object]] = {}  # of the node that each is first result of
        self.alternatives: dict[Value, Alternative] = {}

    def go_on_from(self, origin: Tracer) -> Self:
        """Take over the values and the state of `origin`, but not its nodes."""
        self.ancestors.add(origin)
        self._first_with |= origin._first_with
        for storage, (value, stand_in) in origin.captured.items():
            self.captured[storage] = value, Storage(stand_in.data, stand_in.type)
            self.captured[storage][1].version = stand_in.version
        self.users.update({storage: dict(users) for storage, users in origin.users.items()})
        self.grad_slots.update(origin.grad_slots)
        if isinstance(origin, ProgramTracer):
            self.ancestors.update(origin.ancestors)
            for name in ("names", "persistent", "starts", "optimizers", "labels", "alternatives"):
                getattr(self, name).update(getattr(origin, name))
        return self

    def made(self, data: object) -> bool:
        return isinstance(data, Value) and (data.tracer is self or data.tracer in self.ancestors)

    def note_name(self, tensor: Tensor, name: str) -> None:
        self.names[name] = tensor

    def find_persistent(self, name: str) -> Tensor | None:
        """Return the state of this name that was made for this program or its startup program."""
        return self.persistent.get(name, self.shared.get(name))

    def keep(self, tensor: Tensor, start: Start | None = None) -> None:
        """Count `tensor` among the program's state, whether or not an operation uses it."""
        self.persistent[tensor.name] = self.shared[tensor.name] = tensor
        if start is not None:
            self.starts[id(tensor)] = tensor, start


def building() -> ProgramTracer | None:
    """Return the tracer of the program that this thread's operations go to, if there is one."""
    tracer = modes.tracer
    while isinstance(tracer, Region):
        tracer = tracer.parent
    return tracer if isinstance(tracer, ProgramTracer) else None


@contextlib.contextmanager
def outside_programs() -> Iterator[None]:
    """Run operations at once even in static mode, for work that is no part of any program."""
    with tracing(None) if building() else contextlib.nullcontext():
        yield


def tracer_of(x: Tensor) -> Tracer | None:
    """Return the graph that goes on from `x`: the one being built, if it has `x`."""
    data = x._data
    if not isinstance(data, Value):
        return None
    program = building()
    return modes.tracer if program is not None and program.made(data) else data.tracer


@contextlib.contextmanager
def labelled(key: str, label: Callable[[object], object]) -> Iterator[None]:
    """Label the nodes that a program gets in a `with` block. `label` sees the one they have."""
    program, tracer = building(), modes.tracer
    start = 0 if tracer is None else len(tracer.nodes)
    yield
    if program is not None and tracer is not None:
        for node in tracer.nodes[start:]:
            labels = program.labels.setdefault(node.outputs[0], {})
            labels[key] = label(labels.get(key))


@contextlib.contextmanager
def training_only(role: Role = "update") -> Iterator[None]:
    """Have a program's clone for testing leave out the steps and the writes of a `with` block."""
    program, tracer = building(), modes.tracer
    if program is None or tracer is None:
        yield
        return
    before = {storage: stand_in.data for storage, (_, stand_in) in tracer.captured.items()}
    start = len(tracer.nodes)
    with labelled("role", lambda inner: inner or role):
        yield
        made = {value for node in tracer.nodes[start:] for value in node.outputs}
        for storage, (first, stand_in) in list(tracer.captured.items()):
            old = cast(Value, before.get(storage, first))
            if stand_in.data is not old:
                if stand_in.data not in made:  # it is another tensor's value too
                    with grad_mode(False), intercepting():
                        stand_in.data = tracer.value_of(copy(stand_in.root()))
                new = stand_in.data
                made.discard(new)
                program.alternatives.setdefault(new, Alternative(role, old))


def in_tests(**settings: object) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Have a program's clone for testing call the function with these arguments changed."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            tracer = modes.tracer
            program = None if tracer is None else building()
            if program is None or tracer is None:
                return function(*args, **kwargs)
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            if all(bound.arguments[name] == value for name, value in settings.items()):
                return function(*args, **kwargs)
            given = map_structure(
                lambda x: snapshot(tracer.value_of(x)) if is_tensor(x) else x, bound.arguments
            )
            with training_only("mode"):
                result = function(*args, **kwargs)

            def part(index: int) -> Tensor:
                again = cast("Callable[..., object]", function)(**given | settings)
                return cast("Tensor", leaves(again)[index])

            inputs = {x._data for x in leaves(given) if is_tensor(x)}
            for index, y in enumerate(leaves(result)):
                if is_tensor(y) and (value := tracer.value_of(y)) not in inputs:
                    program.alternatives[value] = Alternative(
                        "mode", functools.partial(part, index)
                    )
            return result

        return call

    return decorate
