"""Appending gradients to a program."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TypeAlias

from yuloh._engine.backward import backpropagate
from yuloh._engine.modes import tracing
from yuloh._engine.programs import tracer_of, training_only
from yuloh._engine.public import public
from yuloh._tensor import Tensor
from yuloh._tensor.gradients import open_ended
from yuloh.static._program import default_main_program, program_with

Variables: TypeAlias = Collection[Tensor | str]


def _found(variables: Variables | None) -> list[Tensor]:
    find = default_main_program().get_output_value_by_name
    return [find(x) if isinstance(x, str) else x for x in variables or ()]


def listed(tensors: Tensor | Sequence[Tensor]) -> list[Tensor]:
    """Return one tensor or several as a list."""
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


@public
def gradients(
    targets: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    target_gradients: Tensor | Sequence[Tensor | None] | None = None,
    no_grad_set: Variables | None = None,
) -> list[Tensor | None]:
    """Append the gradients of `targets` to their program, and return one for each of `inputs`.

    It is None for an input that has `stop_gradient` set or that no target depends on. Gradients
    do not flow through the tensors in `no_grad_set`. The results can be differentiated again.
    """
    outputs = listed(targets)
    seeds: Sequence[Tensor | None] = [None] * len(outputs)
    if target_gradients is not None:
        seeds = [target_gradients] if isinstance(target_gradients, Tensor) else target_gradients
    if len(seeds) != len(outputs):
        raise ValueError(f"there are {len(outputs)} targets but {len(seeds)} target_gradients")
    owners = set(map(tracer_of, outputs))
    if len(owners) != 1 or None in owners:
        raise ValueError("the targets must all belong to one program; yuloh.grad works eagerly")
    xs = listed(inputs)
    with tracing(tracer := owners.pop()):
        grads = backpropagate(
            outputs, seeds, xs, retain_graph=True, create_graph=True, barriers=_found(no_grad_set)
        )
    for x, grad in zip(xs, grads, strict=True):
        if grad is not None and tracer is not None:
            tracer.note_name(open_ended(grad), x.grad_name)
    return grads


@public
def append_backward(
    loss: Tensor,
    parameter_list: Sequence[Tensor | str] | None = None,
    no_grad_set: Variables | None = None,
    callbacks: None = None,
    checkpoints: Sequence[Tensor] | None = None,  # noqa: ARG001
    distop_context: None = None,
) -> list[tuple[Tensor, Tensor]]:
    """Append the backward pass of `loss`, and return each trained parameter with its gradient.

    `checkpoints` is a hint that changes no value: fused operations compute again what is cheap.
    """
    if callbacks or distop_context is not None:
        raise ValueError("there are no callbacks and no distop_context; use Tensor.register_hook")
    tracer = tracer_of(loss)
    if tracer is None:
        raise ValueError("the loss must belong to a program; loss.backward() works eagerly")
    program = program_with(loss) if parameter_list is None else None
    params = program.all_parameters() if program else _found(parameter_list)
    barred = _found(no_grad_set)
    params = [p for p in params if not any(p is x for x in barred)]
    with tracing(tracer), training_only():
        grads = gradients(loss, params, no_grad_set=barred)
    return [(p, grad) for p, grad in zip(params, grads, strict=True) if grad is not None]
