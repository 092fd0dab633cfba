"""Operations that are written in terms of others, yet count as one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Final, NamedTuple, ParamSpec, TypeAlias, TypeVar, cast

from yuloh._array.protocol import Spec
from yuloh._engine.backend import PlanCache, Types, backend_of
from yuloh._engine.backward import ancestors, backpropagate, fitted
from yuloh._engine.basics import copy, filled
from yuloh._engine.elementwise import Elementwise
from yuloh._engine.grads import set_wants_grad
from yuloh._engine.graph import Value, needed
from yuloh._engine.modes import Attrs, Tensors, grad_mode, modes, tracing
from yuloh._engine.op import Op, Rule, common_place
from yuloh._engine.tape import Call, Grads
from yuloh._engine.tensor import fresh, types_of
from yuloh._engine.traced import Traced, written_inputs
from yuloh._engine.tracer import Tracer
from yuloh._engine.views import SAME, as_attrs, detached

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

P = ParamSpec("P")
R = TypeVar("R", bound="Tensor | tuple[Tensor, ...] | None")
Body: TypeAlias = "Callable[[Tensors, Attrs], Tensors]"
Needs: TypeAlias = tuple[bool, ...]
FUSED_FROM: Final = 256  # elements


class Summary(NamedTuple):
    """What one call of a composite does, as far as can be told without running it."""

    specs: list[Spec]
    written: list[int]  # the inputs that it changes
    reached: Needs  # the inputs that a gradient comes to
    differentiable: list[bool]  # the results that have one
    pointwise: bool  # whether each element depends only on those that broadcast to it


class _Expansion:
    """A body traced for one call, and the two halves that it compiles to."""

    def __init__(self, body: Body, types: Types, attrs: Attrs, needs: Needs) -> None:
        self._tracer = tracer = Tracer(inlines=True)
        self._args = tuple(map(tracer.input, types))
        self._inputs = list(map(tracer.value_of, self._args))
        for x, need in zip(self._args, needs, strict=True):
            set_wants_grad(x, need)
        with tracing(tracer), grad_mode(any(needs)):
            self._outputs = body(self._args, attrs)
            self.specs = [y._type.spec for y in self._outputs]
            self.differentiable = [fresh(y)._node is not None for y in self._outputs]
            self.writes = written_inputs(tracer, self._args)
        self.has_open_shapes = tracer.has_open_shapes()
        reached = ancestors(self._outputs)
        self.needs = tuple(x._node in reached for x in self._args)  # an unused input gets no edge
        self._backwards: dict[Needs, Traced] = {}

    def summary(self) -> Summary:
        """Return what the body does."""
        tracer = self._tracer
        pointwise = all(table.type.size == 1 for table in tracer.captured) and all(
            isinstance(node.op, Elementwise)
            or node.op is SAME
            or all(value.type.size == 1 for value in (*node.inputs, *node.outputs))
            for node in tracer.nodes
        )
        return Summary(self.specs, list(self.writes), self.needs, self.differentiable, pointwise)

    @functools.cached_property
    def forward(self) -> Traced:
        """The results, followed by what the backward half does not compute again."""
        tracer = self._tracer
        results = list(map(tracer.value_of, self._outputs))
        early = {value for node in tracer.nodes if not node.op.cheap for value in node.outputs}
        outputs = [y for y, live in zip(self._outputs, self.differentiable, strict=True) if live]
        seeds = [tracer.input(y._type) for y in outputs]
        self._seeds = list(map(tracer.value_of, seeds))
        with tracing(tracer):
            grads = backpropagate(outputs, seeds, self._args)
            self._grads = [
                tracer.value_of(filled(x, 0) if grad is None else grad) if need else None
                for x, grad, need in zip(self._args, grads, self.needs, strict=True)
            ]
        _, sources = needed(tracer.nodes, filter(None, self._grads), early.__contains__)
        self._saved: list[Value] = [value for value in sources if value in early]
        return Traced(tracer, self._inputs, [*results, *self._saved], self.writes)

    def backward(self, needs: Needs) -> Traced:
        """The needed gradients, from the inputs, what was saved, and the results' gradients."""
        if needs not in self._backwards:
            grads = [g for g, need in zip(self._grads, needs, strict=True) if need and g]
            inputs = [*self._inputs, *self._saved, *self._seeds]
            self._backwards[needs] = Traced(self._tracer, inputs, grads)
        return self._backwards[needs]


class Composite(Op):
    """A function of operations that graphs and interceptors see as one named node.

    If `fused_from` is given, calls whose largest input has at least that many elements run as
    compiled code, forward and backward. The body reads no values and no state but its arguments.
    """

    saves_inputs = True
    fills_grads = False

    def __init__(self, name: str, body: Body, fused_from: int | None) -> None:
        super().__init__(name)
        self.body: Final = body
        self._fused_from = fused_from
        self._expansions: PlanCache[_Expansion | None] = PlanCache()

    def _expand(self, types: Types, attrs: Attrs, needs: Needs) -> _Expansion | None:
        size = max((type.size for type in types), default=0)
        if self._fused_from is None or any(type.kind != "dense" for type in types):
            return None
        backend = backend_of(common_place(types, attrs))
        if not backend.compiles(worthwhile=size >= self._fused_from):
            return None
        expansion = _Expansion(self.body, types, attrs, needs)
        unfit = expansion.has_open_shapes or (expansion.writes and any(needs))
        return None if unfit else expansion

    def summary(self, types: Types, attrs: Attrs, needs: Needs) -> Summary:
        """Check a call whose inputs `needs` marks as wanting gradients, and say what it does."""
        return _Expansion(self.body, types, attrs, needs).summary()

    def inlined(self, args: Tensors, attrs: Attrs) -> Tensors:
        """Run the operations of the body one by one."""
        return tuple(copy(y) if _shares(y, args) else y for y in self.body(args, attrs))

    def apply(self, args: Tensors, attrs: Attrs) -> Tensors:
        types = types_of(args)
        grad, tracer = modes.grad, modes.tracer
        needs = tuple([x._node is not None for x in args]) if grad else (False,) * len(args)
        key = (types, needs, *attrs.items())
        expansion = self._expansions.get(key) if modes.plain else None
        if expansion is None:
            if (results := self.diverted(args, attrs)) is not None:
                return results
            if tracer is not None:
                expansion = None if tracer.inlines else _Expansion(self.body, types, attrs, needs)
            elif key not in self._expansions:
                expansion = self._expansions.keep(key, self._expand(types, attrs, needs))
            if expansion is None or (tracer is not None and expansion.writes):
                if tracer is None or self._fused_from is None:
                    return self.inlined(args, attrs)
                with tracer.unwatched():
                    return self.inlined(args, attrs)
        count = len(expansion.specs)
        if tracer is None:
            results = expansion.forward(args, types)
        else:
            results = tracer.append(self, args, attrs, expansion.specs, common_place(types, attrs))
        results, saved = results[:count], results[count:]
        if True in expansion.differentiable:
            edges = tuple(
                [x._node if need else None for x, need in zip(args, expansion.needs, strict=True)]
            )
            call = Call(self, args, attrs, edges, types, tuple([y._type for y in results]))
            call.extra = expansion, saved if tracer is None else None
            call.attach(results, expansion.differentiable)
        return results

    def pull_back(self, call: Call, grads: Grads, needs: Sequence[bool]) -> Grads:
        expansion, saved = cast("tuple[_Expansion, Tensors | None]", call.extra)
        live = [
            kept and g is not None for g, kept in zip(grads, expansion.differentiable, strict=True)
        ]
        seeds = [g for g, kept in zip(grads, live, strict=True) if kept and g is not None]
        inputs, needs = call.saved_inputs(), tuple(needs)
        if saved is None or modes.grad or not modes.plain or live != expansion.differentiable:
            attrs = {"needs": needs, "live": tuple(live), "options": tuple(call.attrs.items())}
            found = iter(self._gradient.apply((*inputs, *seeds), attrs))
        else:
            found = iter(expansion.backward(needs)((*inputs, *saved, *seeds)))
        return [next(found) if need else None for need in needs]

    @functools.cached_property
    def _gradient(self) -> Composite:
        """The backward pass as an operation of its own, which has a gradient in its turn."""

        def body(args: Tensors, attrs: Attrs) -> Tensors:
            needs, live = cast("tuple[Needs, Needs]", (attrs["needs"], attrs["live"]))
            create_graph = modes.grad
            with grad_mode(True):
                inputs = [_tracked(x) if need else x for x, need in zip(args, needs, strict=False)]
                results = self.body(tuple(inputs), as_attrs(attrs["options"]))
            outputs = [y for y, kept in zip(results, live, strict=True) if kept]
            wanted = [x for x, need in zip(inputs, needs, strict=True) if need]
            grads = backpropagate(
                outputs, args[len(needs) :], wanted, retain_graph=True, create_graph=create_graph
            )
            return tuple(
                filled(x, 0) if g is None else g for x, g in zip(wanted, grads, strict=True)
            )

        return Composite(f"{self.name}_grad", body, self._fused_from)


def _shares(result: Tensor, args: Tensors) -> bool:
    alias = result._alias
    return any(
        x is result
        or (alias is not None and x._alias is not None and x._alias.storage is alias.storage)
        for x in args
    )


def _tracked(x: Tensor) -> Tensor:
    """Return `x` with a node of its own, so that its gradient counts this use alone."""
    if fresh(x)._node is not None:
        return SAME(x)
    leaf = detached(x)
    set_wants_grad(leaf, True)
    return leaf


def _elementwise_gradient(op: Elementwise) -> Composite:
    """Return the gradient rules of `op`, with their sums over broadcast axes, as one operation."""

    def body(args: Tensors, attrs: Attrs) -> Tensors:
        wanted = cast("tuple[tuple[int, Spec], ...]", attrs["wanted"])
        options = as_attrs(attrs["options"])
        return tuple(fitted(cast(Rule, op.grads[i])(*args, **options), spec) for i, spec in wanted)

    return Composite(f"{op.name}_grad", body, 0)


Elementwise.fuse_gradient = staticmethod(_elementwise_gradient)


def _named(function: Callable[P, R], fused_from: int | None) -> Callable[P, R]:
    always_tuple = "tuple" in str(function.__annotations__.get("return")).lower()

    def body(args: Tensors, attrs: Attrs) -> Tensors:
        options = dict(attrs)
        spread: list[Tensor | None] = list(args)
        for position in cast("tuple[int, ...]", options.pop("absent", ())):
            spread.insert(position, None)
        result = cast("Callable[..., R]", function)(*spread, **options)
        return () if result is None else result if isinstance(result, tuple) else (result,)

    body.__module__ = function.__module__  # with the name, this tells exporters which it is
    op = Composite(function.__name__.lstrip("_"), body, fused_from)

    @functools.wraps(function)
    def call(*args: Tensor | None, **attrs: object) -> Tensor | Tensors | None:
        present = tuple([x for x in args if x is not None])
        if len(present) < len(args):
            attrs["absent"] = tuple([i for i, x in enumerate(args) if x is None])
        results = op.apply(present, attrs)
        return results if always_tuple or len(results) > 1 else results[0] if results else None

    return cast("Callable[P, R]", call)  # it takes and returns what `function` does


def composite(function: Callable[P, R]) -> Callable[P, R]:
    """Make `function` one named operation.

    Its tensors (or None) are positional, its options are hashable keywords, and it returns a
    tensor, a tuple of them, or None. A tuple that may have one item must be annotated as a tuple.
    """
    return _named(function, None)


def fused(function: Callable[P, R]) -> Callable[P, R]:
    """Make `function` a `composite` that is compiled, unless its inputs are tiny."""
    return _named(function, FUSED_FROM)


def fused_update(function: Callable[P, R]) -> Callable[P, R]:
    """Make `function`, which writes to its arguments, a `composite` that is always compiled."""
    return _named(function, 0)
