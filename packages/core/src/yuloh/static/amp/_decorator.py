"""Mixed precision for a program whose forward pass is built already."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Iterable
from typing import Final

import numpy as np

from yuloh._array.dtypes import DTypeLike, DTypeName, float16, float32
from yuloh._array.places import PlaceLike
from yuloh._engine.basics import ADD, CAST, FILL, as_type
from yuloh._engine.graph import GraphNode, subgraphs
from yuloh._engine.modes import Tensors, tracing
from yuloh._engine.programs import labelled, training_only
from yuloh._engine.public import public
from yuloh._engine.routines import snapshot
from yuloh._engine.views import UPDATE, View, reshaped
from yuloh._tensor import Tensor
from yuloh.amp import AmpScaler
from yuloh.amp._autocast import Level, checked_level, half_dtype
from yuloh.amp._lists import BLACK, WHITE, operations
from yuloh.nn._clip import Pairs, rescaled, sum_of_squares
from yuloh.optimizer import Optimizer
from yuloh.optimizer._update import skip_flag, updating
from yuloh.static._program import Program, program_with
from yuloh.static._rewriting import redefined
from yuloh.static._scopes import Scope
from yuloh.utils import unique_name


class AutoMixedPrecisionLists:
    """The operations that run in `dtype` (white) and in float32 (black), with the user's changes.

    A step that reads or gives one of `custom_black_varnames` stays in float32.
    """

    def __init__(
        self,
        custom_white_list: Iterable[str] | None = None,
        custom_black_list: Iterable[str] | None = None,
        custom_black_varnames: Iterable[str] | None = None,
        dtype: DTypeLike = "float16",
    ) -> None:
        white, black = operations(custom_white_list), operations(custom_black_list)
        if white & black:
            raise ValueError(f"{sorted(white & black)} are in both of the custom lists")
        self.amp_dtype: DTypeName = half_dtype(dtype).label
        self.white_list: set[str] = set((WHITE - black) | white)
        self.black_list: set[str] = set((BLACK - white) | black)
        self.black_varnames: set[str] = set(custom_black_varnames or ())


CustomOpLists: Final = AutoMixedPrecisionLists


def fp16_guard() -> contextlib.AbstractContextManager[None]:
    """Mark the steps of a `with` block as those that `use_fp16_guard` lets run in 16 bits."""
    return labelled("in_fp16_guard", lambda _: True)


def _narrow(
    program: Program, lists: AutoMixedPrecisionLists, dtype: DTypeLike, everything: bool,
    guarded: bool,
) -> None:  # fmt: skip
    """Run steps in 16 bits. Their variables stay float32, so the gradients stay right."""
    tracer, half = program._tracer, half_dtype(dtype)
    barred = {program._value(name) for name in lists.black_varnames}

    def is_narrowed(node: GraphNode) -> bool:
        name, labels = node.op.name.replace("_grad", ""), tracer.labels.get(node.outputs[0], {})
        if labels.get("narrowed") or not barred.isdisjoint((*node.inputs, *node.outputs)):
            return False
        if not any(v.type.dtype is float32 and not v.type.weak for v in node.inputs):
            return False
        if guarded and not labels.get("in_fp16_guard"):
            return False
        if name in lists.white_list:
            return True
        moves = isinstance(node.op, View) or node.op in (CAST, FILL, UPDATE) or any(subgraphs(node))
        kept = name in lists.black_list or name.endswith("_norm") or labels.get("role")
        return everything and not (moves or kept or name in ("py_func", "effect"))

    def narrowed(node: GraphNode) -> Tensors:
        args = [snapshot(v) if v.constant is None else v.constant for v in node.inputs]
        cast = [as_type(x, half) if x.dtype is float32 and not x._type.weak else x for x in args]
        return node.op.apply(tuple(cast), node.attrs)

    nodes = []
    for node in list(tracer.nodes):
        if not is_narrowed(node):
            nodes.append(node)
            continue
        labels = tracer.labels.get(node.outputs[0], {}) | {"narrowed": True}
        for new in redefined(tracer, node.outputs, functools.partial(narrowed, node), node.line):
            tracer.labels[new.outputs[0]] = labels
            nodes.append(new)
    tracer.nodes[:] = nodes
    program._revision += 1


@public
def cast_model_to_fp16(
    program: Program,
    amp_lists: AutoMixedPrecisionLists | None = None,
    use_fp16_guard: bool = True,
    dest_type: DTypeLike = float16,
    level: Level = "O2",
) -> None:
    """Run the steps of `program` in `dest_type`: at "O1" the white ones, at "O2" all but black."""
    if checked_level(level) != "O0":
        lists = amp_lists or AutoMixedPrecisionLists()
        _narrow(program, lists, dest_type, level.upper() == "O2", use_fp16_guard)


class OptimizerWithMixedPrecision:
    """An optimizer that narrows its program and scales the loss. `decorate` makes it."""

    def __init__(
        self, optimizer: Optimizer, scaler: AmpScaler, narrow: Callable[[Program], None]
    ) -> None:
        self._optimizer, self._scaler, self._narrow = optimizer, scaler, narrow
        self._scaled_loss: Tensor | None = None
        for key in ("scale", "incr_count", "decr_count") if scaler.is_enable() else ():
            state = getattr(scaler, f"_{key}")
            state.name, state.persistable = unique_name.generate(f"loss_{key}"), True

    def get_loss_scaling(self) -> Tensor:
        """Return the scale, which can be fetched."""
        return self._scaler._scale

    def get_scaled_loss(self) -> Tensor | None:
        """Return the loss times the scale, once `backward` has been appended."""
        return self._scaled_loss

    def amp_init(
        self,
        place: PlaceLike,  # noqa: ARG002
        scope: Scope | None = None,  # noqa: ARG002
        test_program: Program | None = None,
        use_fp16_test: bool = False,
    ) -> None:
        """With `use_fp16_test`, narrow `test_program` too.

        Parameters stay float32 and are their own master weights, so in no `place` and no `scope`
        is there anything to convert.
        """
        if use_fp16_test and test_program is not None:
            self._narrow(test_program)

    def backward(
        self,
        loss: Tensor,
        startup_program: Program | None = None,
        parameter_list: Iterable[Tensor | str] | None = None,
        no_grad_set: Collection[Tensor | str] | None = None,
    ) -> Pairs:
        """Append the backward pass of the scaled loss, and return the scaled gradients."""
        program = program_with(loss)
        if not program._tracer.owns(loss):
            raise ValueError("backward: the loss must belong to a program; see amp.GradScaler")
        with tracing(program._tracer), training_only():
            self._scaled_loss = self._scaler.scale(loss)
        pairs = self._optimizer.backward(
            self._scaled_loss, startup_program, parameter_list, no_grad_set
        )
        self._narrow(program)
        return pairs

    def apply_gradients(self, params_grads: Pairs) -> list[object]:
        """Unscale the gradients, step unless one has overflowed, and adjust the scale."""
        scaler = self._scaler
        if not (scaler.is_enable() and params_grads):
            return self._optimizer.apply_gradients(params_grads)
        with tracing(program_with(params_grads[0][1])._tracer):
            with updating():
                inverse = 1 / reshaped(scaler._scale, ())
                pairs = [(param, rescaled(grad, inverse)) for param, grad in params_grads]
                size = functools.reduce(ADD.binary, [sum_of_squares(grad) for _, grad in pairs])
                scaler._overflows[id(self)] = overflow = ~(size < np.inf)
            token = skip_flag.set(overflow)
            try:
                return self._optimizer.apply_gradients(pairs)
            finally:
                skip_flag.reset(token)
                scaler._update()

    def minimize(
        self,
        loss: Tensor,
        startup_program: Program | None = None,
        parameter_list: Iterable[Tensor | str] | None = None,
        no_grad_set: Collection[Tensor | str] | None = None,
    ) -> tuple[list[object], Pairs]:
        """Do `backward` and then `apply_gradients`, and return the results of both."""
        pairs = self.backward(loss, startup_program, parameter_list, no_grad_set)
        return self.apply_gradients(pairs), pairs


@public(aliases={"use_amp_guard": "use_fp16_guard"})
def decorate(
    optimizer: Optimizer,
    amp_lists: AutoMixedPrecisionLists | None = None,
    init_loss_scaling: float = 32768.0,
    incr_every_n_steps: int = 1000,
    decr_every_n_nan_or_inf: int = 2,
    incr_ratio: float = 2.0,
    decr_ratio: float = 0.8,
    use_dynamic_loss_scaling: bool | None = None,
    use_pure_fp16: bool = False,
    use_fp16_guard: bool | None = None,
    use_bf16: bool = False,
    use_promote: bool = False,  # noqa: ARG001
    *,
    level: Level | None = None,
    dtype: DTypeLike | None = None,
    master_weight: bool | None = None,
    master_grad: bool = False,  # noqa: ARG001
) -> OptimizerWithMixedPrecision:
    """Return `optimizer` such that `minimize` also puts its program into mixed precision.

    At "O1" the white steps and their gradients run in `dtype`. At "O2" (`use_pure_fp16`) so do the
    other forward steps that are not black; with `use_fp16_guard`, only those in `fp16_guard`.
    Variables and gradients stay float32, so `use_promote` and `master_grad` change nothing. A
    float16 loss is scaled as by `amp.GradScaler`. Branches and loops keep their precision.
    """
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"optimizer must be an Optimizer, not {type(optimizer).__name__}")
    if use_fp16_guard is None:
        use_fp16_guard = use_pure_fp16
    level = checked_level(level or ("O2" if use_pure_fp16 else "O1"))
    lists = amp_lists or AutoMixedPrecisionLists()
    half = half_dtype(dtype or ("bfloat16" if use_bf16 else lists.amp_dtype))
    if master_weight is not None:
        optimizer._multi_precision = master_weight
    scales = level != "O0" and (half is float16 or bool(use_dynamic_loss_scaling))
    scaler = AmpScaler(
        scales, init_loss_scaling, incr_ratio, decr_ratio, incr_every_n_steps,
        decr_every_n_nan_or_inf, use_dynamic_loss_scaling is not False,
    )  # fmt: skip
    narrow = functools.partial(
        cast_model_to_fp16, amp_lists=lists, use_fp16_guard=use_fp16_guard and level == "O2",
        dest_type=half, level=level,
    )  # fmt: skip
    return OptimizerWithMixedPrecision(optimizer, scaler, narrow)
