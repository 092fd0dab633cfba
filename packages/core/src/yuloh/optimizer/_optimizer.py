"""What all optimizers share: groups, the rate, clipping, decay, master weights and saving."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Final, Generic, NotRequired, TypeAlias, TypedDict, cast

from typing_extensions import TypeVar

from yuloh._engine.backward import backpropagate
from yuloh._engine.errors import BAD_INPUT, blame
from yuloh._engine.grads import (
    ZEROS,
    grad_state,
    read_grad,
    set_grad_state,
    wants_grad,
)
from yuloh._engine.modes import Tensors, modes, tracing
from yuloh._engine.programs import building, tracer_of, training_only
from yuloh._engine.tape import Leaf, Node
from yuloh._engine.tensor import fresh, shape_of
from yuloh._engine.tracer import Tracer
from yuloh._engine.views import detached
from yuloh._formats.shards import ShardedWeight
from yuloh._ops.row_gradients import rows_of
from yuloh._tensor import Tensor
from yuloh.nn._clip import ClipGradBase, Pairs
from yuloh.optimizer._checks import Number, amount, real
from yuloh.optimizer._rate import Rate
from yuloh.optimizer._rows import update_rows
from yuloh.optimizer._state import (
    MASTER,
    Saved,
    Slot,
    SlotLayout,
    State,
    flattened,
    matched,
    names_of,
    regrouped,
    sharded_slots,
)
from yuloh.optimizer._update import Options, Update, skip_flag, updating
from yuloh.optimizer.lr._base import LRScheduler
from yuloh.regularizer import L1Decay, L2Decay, WeightDecayRegularizer

Decay: TypeAlias = Number | WeightDecayRegularizer | None
# Tensors, the schedule's numbers and a dict of master weights lie side by side in it.
StateDict: TypeAlias = dict[str, Any]


class ParameterGroup(TypedDict):
    """Parameters with settings of their own. `learning_rate` multiplies the optimizer's."""

    params: Iterable[Tensor]
    learning_rate: NotRequired[float]
    weight_decay: NotRequired[Decay]
    grad_clip: NotRequired[ClipGradBase | None]
    name: NotRequired[str]


G = TypeVar("G", bound=ParameterGroup, default=Any)  # bare `Optimizer` means any optimizer
_FUSED_PENALTIES: Final[dict[type, str]] = {L1Decay: "l1", L2Decay: "l2"}


class _Call:
    """The options of an update, split into those that are constants and those that are tensors."""

    __slots__ = ("extras", "keywords", "mastered", "penalises", "penalty")

    def __init__(self, options: Options, decay: Decay) -> None:
        merged = dict(options)
        self.penalty: WeightDecayRegularizer | None = None  # one that the update cannot do itself
        if not isinstance(decay, WeightDecayRegularizer):
            if isinstance(decay, Tensor) or decay:
                merged["l2"] = decay if isinstance(decay, Tensor) else float(decay)
        elif type(decay) not in _FUSED_PENALTIES:
            self.penalty = decay
        elif decay._coeff:
            merged[_FUSED_PENALTIES[type(decay)]] = decay._coeff
        self.penalises: Final = "l1" in merged or "l2" in merged  # every row then has a gradient
        if (skip := skip_flag.get()) is not None:
            merged["skip"] = skip
        extras = {k: v for k, v in merged.items() if isinstance(v, Tensor)}
        self.extras: Final[Tensors] = tuple(extras.values())
        self.keywords: Final = {k: v for k, v in merged.items() if k not in extras}
        self.mastered: Final = self.keywords | {"named": (MASTER, *extras)}
        if extras:
            self.keywords["named"] = tuple(extras)


def program_of(x: Tensor) -> Tracer | None:
    """Return the graph of `x` if that is a `static.Program`, which has no `backward` calls."""
    tracer = tracer_of(x)
    return tracer if tracer is not None and tracer.hides_dims else None


def graph_of(grads: Iterable[Tensor]) -> AbstractContextManager[None]:
    """Send the operations of a `with` block to the `static.Program` of `grads`, if any."""
    return tracing(next(filter(None, map(program_of, grads)), modes.tracer))


def master_of(optimizer: Optimizer, param: Tensor) -> Tensor:
    """Return the tensor that updates of `param` start from: its master weight, or itself."""
    state = optimizer._states.get(id(param))
    return param if state is None or state.master is None else state.master


def _parameters_behind(loss: Tensor) -> list[Tensor]:
    seen: set[Node] = set()
    stack = [fresh(loss)._node]
    while stack:
        if (node := stack.pop()) is not None and node not in seen:
            seen.add(node)
            stack.extend(node.edges)
    leaves = sorted((n for n in seen if isinstance(n, Leaf)), key=lambda leaf: leaf.time)
    return [x for leaf in leaves if (x := leaf.tensor()) is not None and not tracer_of(x)]


class Optimizer(Generic[G]):
    """The base of optimizers. `parameters` holds tensors, or groups with their own settings.

    A float `weight_decay` adds that multiple of a parameter to its gradient; a parameter's own
    regularizer replaces it. With `multi_precision`, a 16-bit parameter is rounded from a float32
    master copy at each step. Only a `static.Program` can do without `parameters`.
    """

    _group_type: ClassVar[type] = ParameterGroup
    _takes_complex: ClassVar[bool] = False
    _rule: ClassVar[Update | None] = None
    _slot_layout: SlotLayout | None = None

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        parameters: Iterable[Tensor | G] | None = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        if parameters is None and modes.tracer is None:
            raise AttributeError(
                f"{type(self).__name__}: say what to train, as in parameters=model.parameters()"
            )
        if not isinstance(learning_rate, LRScheduler):
            learning_rate = real(self, "learning_rate", learning_rate)
        self._learning_rate = learning_rate
        self.regularization: Decay = self._checked_decay(weight_decay)
        self._grad_clip = self._checked_clip(grad_clip)
        self._name = name
        self._multi_precision = False
        self._rate = Rate()
        self._states: dict[int, State] = {}
        self._parameter_list: list[Tensor] = []
        self._groups: list[G] = []
        self._finds_parameters = parameters is None
        if isinstance(parameters, Tensor | Mapping):
            raise TypeError(
                f"{type(self).__name__}: parameters must be a list of tensors or of groups, not "
                f"one {type(parameters).__name__}"
            )
        items = list(parameters or ())
        if loose := [item for item in items if not isinstance(item, Mapping)]:
            self._add_param_group({"params": loose})
        for item in items:
            if isinstance(item, Mapping):
                self._add_param_group(cast(G, item))
        self._grouped = len(loose) < len(items)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_states": list(self._states.values())}  # a copy has other ids

    def __setstate__(self, state: StateDict) -> None:
        vars(self).update(state, _states={id(s.param): s for s in state["_states"]})

    # What an optimizer defines, beside `_rule`.

    def _options(self, group: G) -> Options:  # noqa: ARG002
        """Return the checked options of the formula for `group`."""
        return {}

    def _slots(self, param: Tensor, group: G) -> Sequence[Slot]:  # noqa: ARG002
        """Return the slots that the formula takes, in its order."""
        return ()

    def _own_settings(self, param: Tensor, group: G) -> tuple[float, Options]:  # noqa: ARG002
        """Return the factor of the rate and the options that hold for `param` alone."""
        return 1.0, {}

    def _group_decay(self, group: ParameterGroup) -> Decay:
        """Return the penalty that is added to the gradients of `group`."""
        return group.get("weight_decay", self.regularization)

    def _is_lazy(self, group: G) -> bool:  # noqa: ARG002
        """Return whether the rows that a sparse gradient lacks stay as they are."""
        return False

    def _operands(self, state: State) -> Tensors:
        """Return the tensors that the formula gets as its slots."""
        return state.tensors

    def _completed(self, name: str, saved: Saved, param: Tensor, group: G) -> Saved:
        """Return `saved` with every slot."""
        for slot in self._slots(param, group):
            if slot.name not in saved:
                raise ValueError(f"the state saved for {name!r} has no {slot.name}")
        return saved

    # Groups.

    def _checked_decay(self, decay: Decay) -> Decay:
        if decay is None or isinstance(decay, WeightDecayRegularizer):
            return decay
        return amount(self, "weight_decay", decay)

    def _checked_clip(self, clip: ClipGradBase | None) -> ClipGradBase | None:
        if clip is not None and not callable(clip):
            raise TypeError(
                f"{type(self).__name__}: grad_clip must be a rule such as "
                f"nn.ClipGradByGlobalNorm(1.0), not {type(clip).__name__}"
            )
        return clip

    def _add_param_group(self, param_group: ParameterGroup) -> None:
        who, given = type(self).__name__, param_group.get("params")
        if given is None or isinstance(given, set):
            raise TypeError(f'{who}: a group needs "params", a list of tensors in a fixed order')
        params = list(
            {id(p): p for p in ([given] if isinstance(given, Tensor) else given)}.values()
        )
        known = set(map(id, self._parameter_list))
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"{who}: parameters must be Tensors, not {type(param).__name__}")
            if id(param) in known:
                raise ValueError(f"{who}: the parameter {param.name!r} is in more than one group")
        keys = self._group_type.__annotations__
        if unknown := [key for key in param_group if key not in keys]:
            message = f"{who} has no use for the group's {unknown}; it reads {', '.join(keys)}"
            warnings.warn(message, stacklevel=4)
        real(self, "a group's learning_rate", param_group.get("learning_rate", 1.0))
        self._checked_decay(param_group.get("weight_decay"))
        self._checked_clip(param_group.get("grad_clip"))
        self._groups.append(cast(G, {**param_group, "params": params}))
        self._parameter_list += params

    def _check_options(self) -> None:
        """Refuse bad options now, and not at the first step. A constructor ends with this."""
        for group in (cast(G, {"params": []}), *self._groups):
            self._options(group)

    @property
    def _param_groups(self) -> list[Tensor] | list[G]:
        return self._groups if self._grouped else self._parameter_list

    # The rate.

    def get_lr(self) -> float:
        """Return the present learning rate."""
        rate = self._learning_rate
        return float(rate()) if isinstance(rate, LRScheduler) else rate

    def set_lr(self, value: float) -> None:
        """Set the learning rate, unless a schedule sets it."""
        value = real(self, "the learning rate", value)
        if isinstance(self._learning_rate, LRScheduler):
            raise RuntimeError("set_lr: a schedule sets the rate of this optimizer")
        self._learning_rate = value
        self._rate.set(value)

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        """Take the learning rate from `scheduler` from now on."""
        if not isinstance(scheduler, LRScheduler):
            kind = type(scheduler).__name__
            raise TypeError(f"set_lr_scheduler: expected an LRScheduler, not {kind}")
        if isinstance(self._learning_rate, LRScheduler):
            self._learning_rate._followers -= {self._rate}
        self._learning_rate = scheduler
        scheduler._followers |= {self._rate}
        self._rate.set(self.get_lr())

    def _follow_rate(self) -> None:
        """Bring the rate's tensors up to date. `to_static` calls this before each compiled step."""
        if modes.tracer is not None and isinstance(self._learning_rate, LRScheduler):
            self._learning_rate._followers |= {self._rate}
        self._rate.set(self.get_lr())

    def _factor(self, param: Tensor, group: G) -> float:
        """Return the multiple of the rate that the group asks for, or else the parameter."""
        if "learning_rate" in group:
            return group["learning_rate"]
        attributes: Mapping[str, float] | None = getattr(param, "optimize_attr", None)
        return attributes.get("learning_rate", 1.0) if attributes else 1.0

    # Stepping.

    def _state(self, param: Tensor, group: G) -> State:
        """Return the state of `param`, made on first use and when its dtype or place changes."""
        state = self._states.get(id(param))
        if state is None or state.type is not fresh(param)._type:
            if not param.dtype.inexact or not (self._takes_complex or param.dtype.kind == "float"):
                raise TypeError(
                    f"{type(self).__name__} cannot train {param.name!r}, which is "
                    f"{param.dtype.label}"
                )
            slots = self._slots(param, group)
            if state is None or (state.type.spec, state.type.place) != (
                param._type.spec, param.place,
            ):  # fmt: skip
                state = State(param, slots, self._multi_precision, state, self._slot_layout)
                whole = getattr(param, "share_of", param)  # users' functions know only that one
                state.factor, state.options = self._own_settings(whole, group)
                self._states[id(param)] = state
            state.type = param._type
        return state

    def _clipped(self, group: ParameterGroup, pairs: Pairs, stored: bool) -> Pairs:
        """Apply the group's clipping; to `.grad` too, if the gradients are the `stored` ones."""
        clip = group.get("grad_clip", self._grad_clip)
        if clip is None:
            return pairs
        given, pairs = {id(grad) for _, grad in pairs}, clip(pairs)
        for param, grad in pairs:
            if stored and id(grad) not in given:
                set_grad_state(param, grad)
        return pairs

    def _apply(self, group: G, pairs: Pairs, stored: bool) -> None:
        rule = type(self)._rule
        if rule is None:
            raise NotImplementedError(f"{type(self).__name__} must define step")
        if modes.tracer is not None and (program := building()):
            program.optimizers[id(self)] = self
        self._follow_rate()
        options, decay = self._options(group), self._group_decay(group)
        usual, factor = _Call(options, decay), self._factor
        calls: dict[tuple[int, int], _Call] = {}
        lazy = self._is_lazy(group)
        states, rate_times, operands = self._states, self._rate.times, self._operands
        for param, grad in self._clipped(group, pairs, stored):
            state = states.get(id(param))
            if state is None or state.type is not param._type:
                state = self._state(param, group)
            call, own = usual, getattr(param, "regularizer", None)
            if own is not None or state.options:
                key = id(own), id(state.options)
                if key not in calls:
                    calls[key] = _Call({**options, **state.options}, decay if own is None else own)
                call = calls[key]
            if call.penalty is not None:
                grad = call.penalty(detached(param), grad, None)
            rate = rate_times(factor(param, group) * state.factor, state.type.place)
            if state.master is None:
                rest, keywords = (rate, *operands(state), *call.extras), call.keywords
            else:
                rest, keywords = (rate, *operands(state), state.master, *call.extras), call.mastered
            rows = rows_of(grad) if lazy and not call.penalises else None
            state.by_rows = rows is not None
            if rows is None:
                rule(param, grad, *rest, **keywords)
            else:
                update_rows(rule, param, rows, rest, keywords)

    def _stored_grads(self, group: G) -> Pairs:
        return [
            (param, grad)
            for param in group["params"]
            if param._node is not None
            and not self._has_no_rows(param)
            and (grad := read_grad(param)) is not None
        ]

    def _has_no_rows(self, param: Tensor) -> bool:
        """Return whether `param` is updated by rows, and none has been used since the clearing."""
        state = self._states.get(id(param))
        return state is not None and state.by_rows and grad_state(param) is ZEROS

    def step(self) -> None:
        """Update each parameter that is not frozen and has a gradient."""
        with updating():
            for group in self._groups:
                self._apply(group, self._stored_grads(group), stored=True)

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Make the gradients of the trained parameters zeros, or else None. Both cost nothing."""
        for param in self._parameter_list:
            if param._node is not None and grad_state(param) is not None:
                set_grad_state(param, ZEROS if set_to_zero else None)

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        """Do `clear_grad`."""
        self.clear_grad(set_to_zero)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Do `clear_grad`, but leave None by default."""
        self.clear_grad(not set_to_none)

    def backward(
        self,
        loss: Tensor,
        startup_program: object = None,  # noqa: ARG002  # slots get their values when made
        parameters: Iterable[Tensor | str] | None = None,
        no_grad_set: Collection[Tensor | str] | None = None,
        callbacks: None = None,
    ) -> Pairs:
        """Return (parameter, gradient) pairs for `parameters`, but for those in `no_grad_set`.

        In a `static.Program` this appends the backward pass. Elsewhere, call `loss.backward()`
        first: the gradients are those that the parameters have.
        """
        if not isinstance(loss, Tensor):
            raise TypeError(f"backward: loss must be a Tensor, not {type(loss).__name__}")
        if callbacks:
            raise ValueError("backward: there are no callbacks; use Tensor.register_hook")
        program, params = program_of(loss), self._parameter_list
        if program is not None and self._finds_parameters:
            params = _parameters_behind(loss)[::-1]  # Paddle lists the latest first
        if parameters is not None:
            by_name = {param.name: param for param in params}
            params = [by_name[p] if isinstance(p, str) else p for p in parameters]
        barred = {x if isinstance(x, str) else id(x) for x in no_grad_set or ()}
        params = [p for p in params if wants_grad(p) and barred.isdisjoint((id(p), p.name))]
        if program is None:
            grads = [param.grad for param in params]
        else:
            barriers = [x for x in no_grad_set or () if isinstance(x, Tensor)]
            with tracing(program), training_only():
                grads = backpropagate([loss], [None], params, retain_graph=True, barriers=barriers)
            for param, grad in zip(params, grads, strict=True):
                if grad is not None:
                    program.note_name(grad, param.grad_name)
        return [(p, grad) for p, grad in zip(params, grads, strict=True) if grad is not None]

    def apply_gradients(self, params_grads: Iterable[tuple[Tensor, Tensor | None]]) -> list[object]:
        """Update parameters with the given gradients. Return a list of operators, always empty."""
        pending = {id(p): (p, grad) for p, grad in params_grads if grad is not None}
        for param, grad in pending.values():
            if shape_of(param) != shape_of(grad):
                raise ValueError(
                    f"apply_gradients: {param.name!r} has shape {list(shape_of(param))}, but its "
                    f"gradient has {list(shape_of(grad))}"
                )
        known = set(map(id, self._parameter_list))
        if new := [param for key, (param, _) in pending.items() if key not in known]:
            self._add_param_group({"params": new})
        with graph_of(grad for _, grad in pending.values()), updating():
            for group in self._groups:
                pairs = [pending[id(p)] for p in group["params"] if id(p) in pending]
                self._apply(group, pairs, stored=False)
        return []

    def minimize(
        self,
        loss: Tensor,
        startup_program: object = None,
        parameters: Iterable[Tensor | str] | None = None,
        no_grad_set: Collection[Tensor | str] | None = None,
    ) -> tuple[list[object], Pairs]:
        """Do `backward` and then `apply_gradients`, and return the results of both."""
        pairs = self.backward(loss, startup_program, parameters, no_grad_set)
        return self.apply_gradients(pairs), pairs

    def append_regularization_ops(
        self, parameters_and_grads: Iterable[tuple[Tensor, Tensor]], regularization: Decay = None
    ) -> Pairs:
        """Return the pairs with each parameter's own penalty, or else `regularization`, added."""
        pairs = []
        for param, grad in parameters_and_grads:
            penalty = getattr(param, "regularizer", None) or regularization
            if isinstance(penalty, WeightDecayRegularizer):
                grad = penalty(detached(param), grad, None)
            elif penalty is not None:
                grad = grad + penalty * detached(param)
            pairs.append((param, grad))
        return pairs

    # Saving.

    def _named(self) -> dict[str, tuple[Tensor, G]]:
        members = [(param, group) for group in self._groups for param in group["params"]]
        return dict(zip(names_of(param for param, _ in members), members, strict=True))

    def _all_states(self) -> list[State]:
        """Return the state of each trained parameter, made now if it has had no step."""
        return [self._state(p, group) for p, group in self._named().values() if wants_grad(p)]

    def _flattened(self) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        states = {name: self._states.get(id(param)) for name, (param, _) in self._named().items()}
        return flattened({name: state for name, state in states.items() if state is not None})

    @property
    def _master_weights(self) -> dict[str, Tensor]:
        return self._flattened()[1]

    def get_opti_var_name_list(self) -> list[str]:
        """Return the names of the tensors that the optimizer has made so far."""
        return list(self._flattened()[0])

    def state_dict(self) -> StateDict:
        """Return the live slots by name, with "master_weights" and "LR_Scheduler" if there are."""
        if self._slot_layout is not None:  # a sharded checkpoint is loaded into what is there
            self._all_states()
        slots, masters = self._flattened()
        state: StateDict = dict(slots)
        if masters:
            state["master_weights"] = masters
        if isinstance(self._learning_rate, LRScheduler):
            state["LR_Scheduler"] = self._learning_rate.state_dict()
        return state

    def sharded_state_dict(
        self, model_sharded_state_dict: Mapping[str, ShardedWeight]
    ) -> dict[str, ShardedWeight]:
        """Return the live slots as pieces for `distributed.save_state_dict` and its reverse.

        Each is named and cut like its parameter in `Layer.sharded_state_dict()`, as in
        "weight.moment1_0". A master weight ends in ".w_0". The schedule is not among them.
        """
        return sharded_slots(self._all_states(), model_sharded_state_dict)

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy in a saved state. If it does not fit, raise and change nothing.

        The generated names of the parameters need not be those that they were saved under.
        """
        entries = dict(state_dict)
        schedule, masters = entries.pop("LR_Scheduler", None), entries.pop("master_weights", {})
        entries.pop("StructuredToParameterName@@", None)
        members = self._named()
        shapes = {
            name: {slot.name: slot.saved_shape(param) for slot in self._slots(param, group)}
            for name, (param, group) in members.items()
        }
        try:
            saved = regrouped(entries, masters, {k: None for v in shapes.values() for k in v})
            for name, (param, _) in members.items():
                shapes[name][MASTER] = shape_of(param)
            pairs = matched(saved, {name: param for name, (param, _) in members.items()}, shapes)
            loaded = {
                new: self._completed(old, saved[old], *members[new]) for old, new in pairs.items()
            }
        except BAD_INPUT as error:
            blame(error, "set_state_dict")
            raise
        if isinstance(self._learning_rate, LRScheduler):
            if schedule is None:
                message = "set_state_dict: the state has no schedule, so this one stays as it is"
                warnings.warn(message, stacklevel=2)
            else:
                self._learning_rate.set_state_dict(schedule)
        for name, (param, group) in members.items():
            if name in loaded or id(param) in self._states:
                self._state(param, group).load(loaded.get(name, {}))

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Do `set_state_dict`."""
        self.set_state_dict(state_dict)
