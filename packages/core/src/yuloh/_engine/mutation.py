"""In-place writes. The tape and graphs stay functional: a write gives tensors new values."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar, cast

from yuloh._array.dims import differ
from yuloh._array.places import CPU
from yuloh._array.shapes import Axes, packed_strides
from yuloh._engine.backend import backend_of
from yuloh._engine.basics import FILL, RELAY, as_type, copy
from yuloh._engine.compound import FIRST_PART, compound_of
from yuloh._engine.errors import BAD_INPUT, blame
from yuloh._engine.modes import grad_mode, modes, tracing
from yuloh._engine.op import Primitive
from yuloh._engine.spans import span
from yuloh._engine.storage import Alias, Step, alias_of, follow, live, steps_between, tick
from yuloh._engine.tape import Call, Leaf
from yuloh._engine.tensor import fresh, is_tensor, shape_of, spread_of, to_host, wrap
from yuloh._engine.views import RESHAPE, SAME, UPDATE, stretched, update

if TYPE_CHECKING:
    from yuloh._engine.tensor import SpreadArray
    from yuloh._tensor import Tensor

F = TypeVar("F", bound="Callable[..., Tensor]")


def _updated(base: Tensor, steps: list[Step], new: Tensor) -> Tensor:
    """Return `base` with `new` in place of the view that `steps` take."""
    parents = [base]
    for step in steps[:-1]:
        parents.append(follow(parents[-1], [step]))
    for parent, step in zip(reversed(parents), reversed(steps), strict=False):
        new = update(parent, step.op, step.attrs, new)
    return new


def _base_of(tensor: Tensor) -> Tensor:
    base = alias_of(fresh(tensor)).base
    return tensor if base is None else fresh(base)


def check_writable(target: Tensor) -> None:
    """Refuse a write that would lose the gradient of a leaf."""
    node = _base_of(target)._node if modes.grad else None
    if isinstance(node, Leaf):
        raise ValueError(
            "a leaf tensor with stop_gradient=False, or a view of one, cannot be changed in "
            "place. Do it under no_grad(), or change a clone()."
        )
    if isinstance(node, Call) and node.op is FIRST_PART:
        raise ValueError(
            "the values of a sparse or sharded tensor with stop_gradient=False cannot be changed "
            "in place. Do it under no_grad(), or change a clone()."
        )


def write(target: Tensor, new: Tensor, *, includes_old: bool = False) -> None:
    """Give `target`, and all that share its memory, the values and the history of `new`.

    `new` is broadcast and converted to fit. If this raises, nothing has changed. `includes_old`
    says that `new` was computed from `target`, so its history is all that there is.
    """
    check_writable(target)
    if (overwrite := getattr(compound_of(target), "overwrite", None)) is not None:
        overwrite(target, new)
        return
    spread = spread_of(fresh(target))
    if spread is None and (source := spread_of(fresh(new))) is not None:
        new = source.whole(new)
    elif spread is None and compound_of(new) is not None:
        new = RELAY(new, order=tuple(range(new.ndim)))
    if not fresh(new).ndim and new.place == CPU != target.place:
        new = FILL(new, shape=(), dtype=target.dtype, place=target.place)
    new = stretched(as_type(new, target.dtype), shape_of(target))
    alias, base, tracer = alias_of(target), _base_of(target), modes.tracer
    if tracer is None and spread is None:
        for tensor in (target, new):
            if tensor._type.kind != "dense":
                to_host(tensor)  # says why a graph's value or a lost one cannot be used
                raise TypeError("only dense tensors can be written in place")
        if new.place != target.place:
            raise ValueError(f"the tensors are on different devices: {target.place}, {new.place}")
    history = base._node
    if modes.grad and (history is not None or new._node is not None):
        steps = steps_between(alias_of(base).path, alias.path)
        changed = _updated(base, steps, new)
        replaced = not includes_old and all(step.op in (SAME, RESHAPE) for step in steps)
        if changed._node is None or (replaced and history is not None):
            # The old values get zero gradients, as they do where only a part is overwritten.
            changed = UPDATE(base, changed, view=SAME, options=())
        history = SAME(changed)._node
    storage = live(alias.storage) if spread is None else alias.storage
    if spread is not None:
        with grad_mode(False):
            root = _updated(storage.root(), steps_between(None, alias.path), new)
            cast("SpreadArray", storage.data).assign(root)
    elif tracer is None and alias.direct:
        backend_of(target.place).assign(target._data, new._data)
    else:
        with grad_mode(False):
            root = _updated(storage.root(), steps_between(None, alias.path), new)
        if tracer is None:
            backend_of(target.place).assign(storage.data, root._data)
        else:
            tracer.note_user(target)
            storage.data = tracer.value_of(root)
    storage.mark_written()
    if history is not base._node:
        if tracer is not None:
            tracer.will_restore(base)
        base._node = history


def write_result(target: Tensor, result: Tensor, *, includes_old: bool = False) -> Tensor:
    """Write the `result` of an operation into `target`, which must already have its shape."""
    have, got = shape_of(target), shape_of(result)
    if len(have) != len(got) or any(map(differ, have, got)):
        raise ValueError(
            f"the result has shape {list(got)}, but the tensor that takes it has {list(have)}. "
            "Use the plain form to get a new tensor."
        )
    if result.dtype.inexact and target.dtype.kind not in (result.dtype.kind, "complex"):
        raise TypeError(
            f"the result is {result.dtype.label}, which a {target.dtype.label} tensor cannot "
            "hold. Use the plain form to get a new tensor."
        )
    write(target, result, includes_old=includes_old)
    return target


def write_by(target: Tensor, op: Primitive, *args: Tensor, **attrs: object) -> None:
    """Write `op(target, *args)` into `target`. If nothing has to be recorded, only what changes."""
    operands = tuple(map(fresh, (target, *args)))
    alias, types = alias_of(target), tuple(x._type for x in operands)
    recorded = modes.grad and any(x._node is not None for x in (_base_of(target), *operands))
    on_host = all(type.kind == "dense" and type.place == CPU for type in types)
    apart = all(x._alias is None or x._alias.storage is not alias.storage for x in args)
    # A profiler must not turn a write of a few elements into a copy of them all.
    now = modes.tracer is None and all(getattr(i, "passive", False) for i in modes.interceptors)
    if op.overwrite is None or recorded or not (now and on_host and alias.direct and apart):
        write(target, op.apply(operands, attrs)[0], includes_old=True)
    else:
        op.specs(types, attrs)
        with span(op.name, "Operator"):
            op.overwrite(*(x._data for x in operands), **attrs)
        alias.storage.mark_written()


def inplace(op: F) -> F:
    """Return the form of `op` that writes its result into its first argument."""
    name = f"{op.__name__}_"
    first = getattr(op, "__wrapped__", op).__code__.co_varnames[0]

    @functools.wraps(op)
    def written(*args: object, **kwargs: object) -> Tensor:
        try:
            key = next((key for key in (first, "input") if key in kwargs), None)
            target, rest = (args[0], args[1:]) if args else (kwargs.pop(key or "", None), ())
            if not is_tensor(target):
                raise TypeError(f"{first} must be a Tensor, not {type(target).__name__}")
            if kwargs.get("out") is not None:
                raise TypeError("an in-place operation takes no out")
            check_writable(target)
            old = target
            operands = (target, *rest, *kwargs.values())
            if modes.grad and any(is_tensor(x) and fresh(x)._node is not None for x in operands):
                old = copy(target)  # the gradient may need the values that are about to go
                rest = tuple(old if x is target else x for x in rest)
            return write_result(target, op(old, *rest, **kwargs), includes_old=True)
        except BAD_INPUT as error:
            blame(error, name)
            raise

    written.__name__ = written.__qualname__ = name
    written.__doc__ = f"Do `{op.__name__}` in place: write its result into `{first}` and return it."
    return cast(F, written)  # it takes exactly what `op` takes


def rebind(target: Tensor, source: Tensor) -> None:
    """Make `target` another name for `source`, whose shape and dtype may differ.

    Views of `target` keep the old memory. `source` must not be used again. A leaf stays a leaf.
    """
    if modes.tracer is not None and not modes.tracer.owns(target):
        raise ValueError("a tensor from outside a graph cannot change its shape or dtype in it")
    alias = alias_of(fresh(source))
    alias.bound, node = tick(), fresh(target)._node
    old = target._alias
    if old is not None and old.base is None:  # its views go on following what it has been so far
        old.heir = wrap(target._data, target._type)
        old.heir._node, old.heir._alias = node, Alias(old.storage, old.path, old.layout, old.direct)
    target._data, target._type, target._alias = source._data, source._type, alias
    keeps = isinstance(node, Leaf) and source._node is None and source.dtype.inexact
    target._node = node if keeps else source._node


def relay(tensor: Tensor, order: Axes | None = None) -> None:
    """Move the storage of `tensor` so that its axes run in `order`; row-major by default.

    No value changes, so gradients that saved the tensor still work.
    """
    storage = alias_of(tensor).storage
    type = storage.type
    order = tuple(range(type.ndim)) if order is None else order
    movable = type.kind == "dense" and not storage.pinned
    if movable and type.strides != packed_strides(type.shape, order):
        with tracing(None):
            moved = RELAY(storage.root(), order=order)
        storage.data, storage.type, storage.epoch = moved._data, moved._type, tick()
    fresh(tensor)
