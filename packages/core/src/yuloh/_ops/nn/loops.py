"""Operations that loop over a length, which in a graph may be known only when it runs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Final, TypeAlias, TypeVar, cast

from yuloh._array.places import CPU
from yuloh._array.protocol import ArrayType, HostArray, Spec
from yuloh._engine.backward import backpropagate
from yuloh._engine.basics import filled
from yuloh._engine.grads import set_wants_grad
from yuloh._engine.modes import Attrs, Tensors, grad_mode, intercepting, modes, tracing
from yuloh._engine.op import Primitive
from yuloh._engine.tape import Call, Grads
from yuloh._engine.tensor import fresh, from_host, shape_of, to_host
from yuloh._engine.views import SAME, as_attrs, detached
from yuloh._ops.slicing import SLICE, cuts_along, stack

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

T = TypeVar("T")
G = TypeVar("G")
Needs: TypeAlias = tuple[bool, ...]

# Views of the steps would each send back a gradient as large as the whole sequence.
_UNSTACK: Final = Primitive(
    "unstack",
    infer=lambda x: [Spec(x.shape[1:], x.dtype)] * int(x.shape[0]),
    kernel=list,
    widens=False,
    saves="types",
    vjp=lambda g, needs, x: [stack(g if isinstance(g, tuple) else [g])],
)


def frames(x: Tensor) -> Sequence[Tensor]:
    """Return `x[0]`, `x[1]` and so on, for reading only."""
    shape = shape_of(x)
    if modes.grad and fresh(x)._node is not None:
        return _UNSTACK.many(x)
    rest = cuts_along(shape, 0, 0)[1:]
    return [SLICE(x, cuts=(index, *rest)) for index in range(shape[0])]


def gradients(
    function: Callable[..., Sequence[Tensor]],
    inputs: Sequence[Tensor | None],
    needs: Sequence[bool],
    seeds: Grads,
) -> list[Tensor]:
    """Call `function`, and return the gradients that `seeds` give the inputs that `needs` marks."""
    create_graph, given, wanted = modes.grad, list(inputs), []
    with grad_mode(True):
        for index, (x, need) in enumerate(zip(inputs, needs, strict=True)):
            if need and x is not None:
                own = SAME(x) if create_graph and fresh(x)._node is not None else detached(x)
                set_wants_grad(own, True)
                given[index] = own
                wanted.append(own)
        outputs = function(*given)
    grads = backpropagate(
        outputs[: len(seeds)], seeds, wanted, retain_graph=create_graph, create_graph=create_graph
    )
    return [filled(x, 0) if g is None else g for x, g in zip(wanted, grads, strict=True)]


def _spread(items: Sequence[T], attrs: Attrs, gap: G) -> tuple[list[T | G], dict[str, object]]:
    """Return `items` with `gap` for each argument that was None, and the remaining options."""
    options, spread = dict(attrs), cast("list[T | G]", list(items))
    for position in cast("tuple[int, ...]", options.pop("absent", ())):
        spread.insert(position, gap)
    return spread, options


class Loop(Primitive):
    """A function of operations that runs only once all its lengths and values are known.

    It is one node on the tape and in a graph. `body(*tensors, **attrs)` returns tensors, which
    `infer(*types, **attrs)` describes; an argument may be None. Gradients of any order come from
    running the body again. `forward` is a quicker body that need not record or be traced.

    `backward(needs, seeds, kept, *tensors, **attrs)` is a better way to the first gradients. With
    the option `keep=n`, the last `n` results are `kept` for it and have no gradient of their own;
    with `keep=0` the body leaves them out, and `backward` is not used.
    """

    def __init__(
        self,
        name: str,
        *,
        infer: Callable[..., list[Spec]],
        body: Callable[..., Sequence[Tensor]],
        forward: Callable[..., Sequence[Tensor]] | None = None,
        backward: Callable[..., Sequence[Tensor]] | None = None,
    ) -> None:
        super().__init__(name, infer=self._specs, kernel=self._kernel, widens=False)
        self._infer, self._body, self._backward = infer, body, backward
        self._quick = forward or body

    def results(self, *args: Tensor | None, **attrs: object) -> Tensors:
        """Return all the results."""
        absent = tuple(index for index, x in enumerate(args) if x is None)
        return self.apply(tuple(x for x in args if x is not None), {**attrs, "absent": absent})

    def _specs(self, *types: ArrayType, **attrs: object) -> list[Spec]:
        spread, options = _spread(types, attrs, None)
        return self._infer(*spread, **options)

    def expand(self, *args: Tensor, **attrs: object) -> Sequence[Tensor]:
        """Return the results by operations that record their own history."""
        spread, options = _spread(args, attrs, None)
        return self._body(*spread, **options)

    def run(self, *args: Tensor, **attrs: object) -> Sequence[Tensor]:
        """Return the results by the quickest operations. This is the kernel for any device."""
        spread, options = _spread(args, attrs, None)
        return self._quick(*spread, **options)

    def _kernel(self, *arrays: HostArray, **attrs: object) -> list[HostArray]:
        with tracing(None), intercepting(), grad_mode(False):
            results = self.run(*[from_host(array, CPU) for array in arrays], **attrs)
            return [to_host(result) for result in results]

    def apply(self, args: Tensors, attrs: Attrs) -> Tensors:
        if (taken := self.diverted(args, attrs)) is not None:
            return taken
        results = super().apply(args, attrs)
        edges = tuple([x._node for x in args])
        if modes.grad and any(edges):
            count = len(results) - cast(int, attrs.get("keep", 0))
            types, shown = tuple([x._type for x in args]), results[:count]
            call = Call(self, args, attrs, edges, types, tuple([y._type for y in shown]))
            call.extra = results[count:]
            call.attach(shown, [True] * count)
        return results

    def pull_back(self, call: Call, grads: Grads, needs: Sequence[bool]) -> Grads:
        args = (*call.saved_inputs(), *cast("Tensors", grads), *cast("Tensors", call.extra))
        options = tuple(call.attrs.items())
        attrs = {"needs": tuple(needs), "count": len(grads), "options": options}
        found = iter(self._gradient.apply(args, attrs))
        return [next(found) if need else None for need in needs]

    @functools.cached_property
    def _gradient(self) -> Loop:
        return _Gradient(self)


class _Gradient(Loop):
    """The backward pass of a `Loop`, from its inputs, `count` seeds and what it kept."""

    def __init__(self, forward: Loop) -> None:
        super().__init__(f"{forward.name}_grad", infer=self._wanted, body=self._again)
        self._forward = forward

    @staticmethod
    def _wanted(*types: ArrayType, needs: Needs, **_: object) -> list[Spec]:
        return [type.spec for type, need in zip(types, needs, strict=False) if need]

    def _again(self, *args: Tensor, needs: Needs, count: int, options: object) -> list[Tensor]:
        function = functools.partial(self._forward.expand, **as_attrs(options))
        return gradients(function, args[: len(needs)], needs, args[len(needs) :][:count])

    def run(self, *args: Tensor, **attrs: object) -> Sequence[Tensor]:
        backward, forward_attrs = self._forward._backward, as_attrs(attrs["options"])
        if backward is None or forward_attrs.get("keep") == 0:
            return self.expand(*args, **attrs)
        needs, count = cast("tuple[Needs, int]", (attrs["needs"], attrs["count"]))
        inputs, options = _spread(args[: len(needs)], forward_attrs, None)
        wanted, _ = _spread(needs, forward_attrs, False)
        rest = args[len(needs) :]
        return backward(wanted, rest[:count], rest[count:], *inputs, **options)
