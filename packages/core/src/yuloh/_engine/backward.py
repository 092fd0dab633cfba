"""The backward pass. It is made of operations, so it can be recorded and traced in its turn."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

from yuloh._array.dims import differ
from yuloh._array.protocol import ArrayType, Spec
from yuloh._engine.basics import ADD, as_type, copy, filled
from yuloh._engine.compound import even_gradient
from yuloh._engine.grads import accumulate
from yuloh._engine.modes import intercepting, modes
from yuloh._engine.spans import span
from yuloh._engine.tape import Call, Grads, Leaf, Node, Port
from yuloh._engine.tensor import fresh, is_tensor, shape_of
from yuloh._engine.views import reshaped, stretched, summed_to

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


def fitted(grad: Tensor, type: ArrayType | Spec) -> Tensor:
    """Undo the broadcasting and the promotion that an input of this `type` went through."""
    if grad._type.shape != type.shape:
        grad = summed_to(grad, type.shape)
    return as_type(grad, type.dtype)


def _schedule(roots: Collection[Node], since: int, barriers: Collection[Node]) -> list[Node]:
    """Return the nodes that `roots` depend on, each after all that send it a gradient.

    A leaf comes straight after its earliest user, so its gradient is ready as soon as can be.
    """
    when: dict[Node, float] = {root: root.time for root in roots}
    stack = list(when)
    while stack:
        node = stack.pop()
        if node in barriers:
            continue
        for edge in node.edges:
            if edge is None or edge.time < since:
                continue
            if not edge.edges:
                when[edge] = min(when.get(edge, node.time), node.time - 0.5)
            elif edge not in when:
                when[edge] = edge.time
                stack.append(edge)
    return sorted(when, key=when.__getitem__, reverse=True)


def ancestors(outputs: Sequence[Tensor]) -> set[Node]:
    """Return the nodes that a gradient from `outputs` could reach."""
    return set(_schedule([node for y in outputs if (node := fresh(y)._node) is not None], 0, ()))


def _leading_to(targets: Collection[Node], order: list[Node]) -> set[Node | None]:
    found: set[Node | None] = set(targets)
    for node in reversed(order):
        if not found.isdisjoint(node.edges):
            found.add(node)
    return found


def _hooked(node: Node, grad: Tensor) -> Tensor:
    for hook in tuple(node.hooks or ()):
        given = copy(grad)  # a hook may keep or change what it gets
        result = hook(given)
        if result is None:
            result = given
        if not is_tensor(result) or shape_of(result) != shape_of(grad):
            got = f"shape {list(shape_of(result))}" if is_tensor(result) else repr(result)
            raise ValueError(
                f"a hook got a gradient of shape {list(shape_of(grad))}, but gave {got}"
            )
        grad = as_type(result, grad.dtype)
    return grad


def _seed(output: Tensor, given: Tensor | None) -> Tensor:
    if given is None:
        return even_gradient(output, 1)
    have, got = shape_of(output), shape_of(given)
    if output._type.size == 1 and given._type.size == 1:
        given = reshaped(given, have)
    elif len(have) != len(got) or any(map(differ, have, got)):
        raise ValueError(f"an output has shape {list(have)}, but its gradient has {list(got)}")
    return copy(stretched(as_type(given, output.dtype), have))  # the caller may write to theirs


def _absent(call: Call, index: int) -> Tensor | None:
    type = call.results[index]
    return filled(type, 0) if type.dtype.inexact and call.op.fills_grads else None


def _propagate(
    pending: dict[Node, Tensor],
    targets: Collection[Node] | None,
    barriers: Collection[Node],
    retain_graph: bool,
) -> dict[Node, Tensor]:
    order = _schedule(pending, min(t.time for t in targets) if targets else 0, barriers)
    useful = None if targets is None else _leading_to(targets, order)
    shared = 0 if modes.tracer is None else modes.tracer.start  # the other branch needs it too
    bundles: dict[Node, dict[int, Tensor]] = {}
    found: dict[Node, Tensor] = {}
    for node in order:
        grad = pending.pop(node, None)
        grads: Grads
        if grad is not None:
            if node.hooks:
                grad = _hooked(node, grad)
            if targets is not None and node in targets:
                found[node] = grad
            if not isinstance(node, Call):
                if isinstance(node, Port) and node not in barriers:
                    bundles.setdefault(node.call, {})[node.index] = grad
                elif targets is None and isinstance(node, Leaf):
                    tensor = node.tensor()
                    if tensor is not None:
                        accumulate(tensor, fitted(grad, tensor._type))
                        for listener in node.listeners:
                            listener()
                continue
            grads = (grad,)
        elif isinstance(node, Call) and (bundle := bundles.pop(node, None)):
            grads = [
                bundle[i] if i in bundle else _absent(node, i) for i in range(len(node.results))
            ]
        else:
            continue
        edges = node.edges
        needs = [e is not None for e in edges] if useful is None else [e in useful for e in edges]
        if True not in needs or node in barriers:
            continue
        if node.inputs is None:
            raise RuntimeError(
                f"the backward pass through {node.op.name} has run before and freed what it "
                "saved. Pass retain_graph=True to the earlier call."
            )
        for index, passed in enumerate(node.op.pull_back(node, grads, needs)):
            edge = edges[index]
            if passed is not None and edge is not None and needs[index]:
                if passed._type is not node.types[index]:
                    passed = fitted(passed, node.types[index])
                earlier = pending.get(edge)
                pending[edge] = passed if earlier is None else ADD.binary(earlier, passed)
        if not retain_graph and node.time > shared:
            node.release()
    return found


def on_gradient(leaf: Tensor, listener: Callable[[], None]) -> None:
    """Call `listener` whenever a backward pass has added to `leaf.grad`. It may be frozen."""
    node = fresh(leaf)._node or leaf._parked
    if node is None:
        node = leaf._parked = Leaf(leaf)
    if not isinstance(node, Leaf):
        raise ValueError("only a leaf tensor collects a gradient")
    node.listeners += (listener,)


def after_backward(finisher: Callable[[], None]) -> bool:
    """Call `finisher` when the running backward pass ends well. Return whether it was new to it.

    A pass that runs inside another counts as a part of that.
    """
    if modes.finishers is None:
        raise RuntimeError("no backward pass is running")
    new = finisher not in modes.finishers
    if new:
        modes.finishers.append(finisher)
    return new


def backpropagate(
    outputs: Sequence[Tensor],
    seeds: Grads,
    inputs: Sequence[Tensor] | None = None,
    *,
    retain_graph: bool = False,
    create_graph: bool = False,
    barriers: Sequence[Tensor] = (),
) -> list[Tensor | None]:
    """Send `seeds` (ones where None) back from `outputs`, but not through `barriers`.

    Return the gradients of `inputs`, which may share memory. Without `inputs`, add to the `.grad`
    of every leaf.
    """
    nodes = [fresh(x)._node for x in inputs or ()]
    targets = None if inputs is None else {node for node in nodes if node is not None}
    stops = {node for x in barriers if (node := fresh(x)._node) is not None}
    before, modes.grad = modes.grad, create_graph
    outer = modes.finishers
    finishers: list[Callable[[], None]] = []
    if outer is None:
        modes.finishers = finishers
    try:
        pending: dict[Node, Tensor] = {}
        for output, given in zip(outputs, seeds, strict=True):
            node = fresh(output)._node
            if node is not None and output.dtype.inexact:
                seed = _seed(output, given)
                pending[node] = ADD.binary(pending[node], seed) if node in pending else seed
        if modes.interceptors:  # a gradient has the dtypes that its forward pass chose
            watchers = [i for i in modes.interceptors if getattr(i, "backward", False)]
            with intercepting(*watchers), span("backward", "Backward"):
                found = _propagate(pending, targets, stops, retain_graph)
        else:
            found = _propagate(pending, targets, stops, retain_graph)
        for finisher in finishers:
            finisher()
    finally:
        modes.grad, modes.finishers = before, outer
    return [None if node is None else found.get(node) for node in nodes]
