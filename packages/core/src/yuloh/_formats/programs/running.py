"""A program that can be called."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Final, NamedTuple, TypeAlias

from yuloh._array.dims import differ
from yuloh._array.places import as_place
from yuloh._engine.basics import copy
from yuloh._engine.modes import grad_mode, modes
from yuloh._engine.mutation import write
from yuloh._engine.op import common_place
from yuloh._engine.tensor import is_tensor, shape_of, types_of
from yuloh._formats.programs.interpreter import Frame
from yuloh._formats.programs.items import Item, Known, as_list, as_tensor, leaves, mapped
from yuloh._formats.programs.model import Model, TensorType, Value
from yuloh._formats.programs.steps import Plan, Routine
from yuloh._formats.programs.stretches import Stretches

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

Watcher: TypeAlias = "Callable[[str, str, Tensor], object]"


def _misfit(name: str, declared: TensorType, x: Tensor) -> str:
    return f"the input {name!r} must have shape {list(declared.shape)}, not {list(shape_of(x))}"


def _has_other_lengths(declared: TensorType, x: Tensor) -> bool:
    return any(m != -1 and differ(n, m) for n, m in zip(shape_of(x), declared.shape, strict=True))


def check_input(name: str, declared: TensorType, x: Tensor) -> None:
    """Refuse an input of another rank or dtype. Its lengths are for the operators to judge."""
    if len(shape_of(x)) != len(declared.shape):
        raise ValueError(_misfit(name, declared, x))
    autocast = modes.interceptors and x.dtype.kind == declared.dtype.kind == "float"
    if x.dtype is not declared.dtype and not autocast:
        raise ValueError(f"the input {name!r} must be {declared.dtype.label}, not {x.dtype.label}")


class Watchers(NamedTuple):
    """Functions that see each operand and each result: the operator, a name and the tensor."""

    before: Sequence[Watcher]
    after: Sequence[Watcher]

    def run(self, routine: Routine, frame: Frame) -> None:
        """Do `routine` in `frame`."""

        def show(watchers: Sequence[Watcher], label: str, wanted: Sequence[Value | None]) -> None:
            for index, item in enumerate(leaves(frame.read(wanted))):
                for watcher in watchers if item is not None else ():
                    watcher(f"pd_op.{step.name}", f"{label}{index}", as_tensor(item, frame.place))

        for position, step in enumerate(routine.steps):
            show(self.before, f"{step.name}_{position}.input_", step.operands)
            frame.do(step)
            show(self.after, f"{step.name}_{position}.output_", step.results)


class Runner:
    """Runs a program on tensors. It holds no weights, and threads may share it."""

    def __init__(self, model: Model) -> None:
        self.model: Final = model
        self._plan = plan = Plan(model)
        self.inputs: Final = {name: declared for name, (_, declared) in plan.inputs.items()}
        self.outputs: Final = [(name, value.type) for name, value in plan.outputs]
        self._stored = model.stored()
        self._written = [p for p in self._stored if p.value in plan.main.writes]
        self._stretches = Stretches()

    def __reduce__(self) -> tuple[type[Runner], tuple[Model]]:
        return Runner, (self.model,)

    def __call__(
        self, inputs: Sequence[Tensor], state: Mapping[str, Tensor], *, training: bool = False,
        compiled: bool = True, watchers: Watchers | None = None,
    ) -> list[Item]:  # fmt: skip
        """Return the outputs, each a tensor of its own or a list of them.

        `state` has the stored parameters by name. In `training`, dropout drops and batch
        normalisation learns. Outside it the program is `compiled`, unless a graph is being built.
        """
        if len(inputs) != len(self.inputs):
            raise ValueError(
                f"the model takes {len(self.inputs)} inputs, {list(self.inputs)}, "
                f"but was given {len(inputs)}"
            )
        items: dict[Value, Item] = {p.value: state[p.name] for p in self._stored}
        for (name, (value, declared)), x in zip(self._plan.inputs.items(), inputs, strict=True):
            check_input(name, declared, x)
            items[value] = x
        given = (*inputs, *state.values())
        place = common_place(types_of(given), {}) if given else as_place(None)
        compiles = compiled and modes.plain and not training
        runs = watchers.run if watchers else self._stretches if compiles else None
        frame = Frame(items, place, training, runs, exports=modes.tracer is not None)
        try:
            results = frame.call(self._plan.main)
        except (ValueError, IndexError) as error:
            pairs = zip(self.inputs.items(), inputs, strict=True)
            misfits = [_misfit(name, t, x) for (name, t), x in pairs if _has_other_lengths(t, x)]
            if not misfits:
                raise
            raise ValueError(
                f"{'; '.join(misfits)}. Other lengths were tried, and failed: {error}"
            ) from error
        taken = set(map(id, given))

        def own(y: Item) -> Item:
            if isinstance(y, Known) or (is_tensor(y) and (y._alias is not None or id(y) in taken)):
                return copy(as_tensor(y, place))
            taken.add(id(y))
            return y

        results = as_list(mapped(own, results))
        with grad_mode(False):
            news = [copy(as_tensor(items[p.value], place)) for p in self._written]
            for parameter, new in zip(self._written, news, strict=True):
                write(state[parameter.name], new)
        return results

    def tensors(self, inputs: Sequence[Tensor], state: Mapping[str, Tensor]) -> list[Tensor]:
        """Return the outputs in evaluation mode, which must all be tensors."""
        return [as_tensor(y, as_place(None)) for y in self(inputs, state)]
