"""Operations and their dispatch: run now or append to a graph, then record on the tape."""

from __future__ import annotations

import abc
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Final, Literal, TypeAlias, cast

from yuloh._array.dims import is_open
from yuloh._array.places import CPU, Place
from yuloh._array.protocol import Array, HostArray, Spec
from yuloh._engine.backend import Plan, PlanCache, Types, backend_of
from yuloh._engine.errors import BAD_INPUT, blame
from yuloh._engine.modes import Attrs, Tensors, intercepting, modes
from yuloh._engine.tape import Call, Grads, record
from yuloh._engine.tensor import CustomArray, types_of, wrap

if TYPE_CHECKING:
    from yuloh._tensor import Tensor

Saves: TypeAlias = Literal["types", "inputs", "results", "all"]
Rule: TypeAlias = "Callable[..., Tensor]"
_MOST_BYTES: Final = 1 << 62


class Op(abc.ABC):
    """Something that the tape and graphs can hold: tensors and hashable options in, tensors out."""

    saves_inputs: bool = False
    saves_results: bool = False
    fills_grads: bool = True  # a result that got no gradient is given zeros, and not None
    cheap: bool = False  # a fused backward pass computes it again and does not save its result

    def __init__(self, name: str) -> None:
        self.name: Final[str] = name

    def __repr__(self) -> str:
        return self.name

    @abc.abstractmethod
    def apply(self, args: Tensors, attrs: Attrs) -> Tensors:
        """Return the results, whatever the mode and the device."""

    @abc.abstractmethod
    def pull_back(self, call: Call, grads: Grads, needs: Sequence[bool]) -> Grads:
        """Return the gradients of the inputs that `needs` marks, given those of the results.

        A gradient may keep the broadcast shape and the promoted dtype; the tape reduces it.
        """

    def diverted(self, args: Tensors, attrs: Attrs) -> Tensors | None:
        """Return the results if an interceptor or a custom array takes the call."""
        if modes.interceptors:
            *outer, innermost = modes.interceptors
            with intercepting(*outer):
                return innermost(self, args, attrs)
        for x in args:
            if x._type.kind == "custom":
                return cast(CustomArray, x._data).dispatch(self, args, attrs)
        return None


def common_place(types: Types, attrs: Attrs) -> Place:
    """Return where an operation runs: with its inputs, or else at the place among its options.

    A 0-d tensor in main memory goes along to any device, as a Python number does.
    """
    places = {type.place for type in types if type.ndim or type.place != CPU}
    if len(places) > 1:
        listed = " and ".join(sorted(place.label for place in places))
        raise ValueError(f"the tensors are on different devices: {listed}")
    return next(iter(places or [v for v in attrs.values() if isinstance(v, Place)]), CPU)


class Primitive(Op):
    """An operation that is one record: a rule, a reference kernel and a gradient.

    `infer(*types, **attrs)` checks the inputs and returns the `Spec` of the result, or a list of
    them. A length that depends on values is an `open_dim()`.

    `kernel(*arrays, **attrs)` computes the results with NumPy. It sees floats narrower than
    float32 as float32, unless `widens` is False, and its results are converted to their `Spec`.

    `grads` has, for each input, None or a rule `(g, *saved, **attrs)` made of operations. `saved`
    is the inputs' types, the inputs, the results, or the inputs and the results, as `saves` says.
    With several results `g` is a tuple. `vjp(g, needs, *saved, **attrs)` is the other way to say
    it: one rule that returns every gradient, for inputs that vary in number or share their work.

    `overwrite` is `kernel` done in its first array, for a result that differs from that in few
    places. If it raises, it must have changed nothing.

    `gpu_kernel` is `kernel` for CuPy's arrays, which it gets in their own dtypes.
    """

    def __init__(
        self,
        name: str,
        *,
        infer: Callable[..., Spec | list[Spec]],
        kernel: Callable[..., HostArray | Sequence[HostArray]],
        grads: Sequence[Rule | None] = (),
        vjp: Callable[..., Grads] | None = None,
        saves: Saves = "inputs",
        widens: bool = True,
        overwrite: Callable[..., None] | None = None,
        gpu_kernel: Callable[..., Array | Sequence[Array]] | None = None,
    ) -> None:
        super().__init__(name)
        self.infer: Final = infer
        self.kernel: Final = kernel
        self.grads: Final = grads
        self.vjp: Final = vjp
        self.widens: Final = widens
        self.overwrite: Final = overwrite
        self.gpu_kernel: Final = gpu_kernel
        self.differentiable: Final[bool] = vjp is not None or any(grads)
        self.saves_inputs: bool = saves in ("inputs", "all")
        self.saves_results: bool = saves in ("results", "all")
        self._plans: Final[PlanCache[Plan]] = PlanCache()
        self._outlines: Final[PlanCache[tuple[list[Spec], Place]]] = PlanCache()

    def __call__(self, *args: Tensor, **attrs: object) -> Tensor:
        """Return the only result."""
        return self.apply(args, attrs)[0]

    def many(self, *args: Tensor, **attrs: object) -> Tensors:
        """Return all the results."""
        return self.apply(args, attrs)

    def specs(self, types: Types, attrs: Attrs) -> list[Spec]:
        """Check a call, and return what its results will be."""
        found = self.infer(*types, **attrs)
        specs = found if isinstance(found, list) else [found]
        for shape, dtype in specs:
            size = dtype.itemsize
            for length in shape:
                if not is_open(length):
                    if length < 0:
                        raise ValueError(f"the shape {list(shape)} has a negative length")
                    size *= length or 1
            if size > _MOST_BYTES:
                raise ValueError(f"a tensor of shape {list(shape)} is too large for any memory")
        return specs

    def apply(self, args: Tensors, attrs: Attrs) -> Tensors:
        types = types_of(args)
        key = (*types, *attrs.items())
        plan = self._plans.get(key) if modes.plain else None
        if plan is None and (results := self.diverted(args, attrs)) is not None:
            return results
        try:
            if plan is None and modes.tracer is not None:
                outline = self._outlines.get(key) or self._outline(key, types, attrs)
                results = modes.tracer.append(self, args, attrs, *outline)
            else:
                if plan is None:
                    plan = self._plans.keep(key, self._plan(args, types, attrs))
                arrays = plan.run(*[x._data for x in args])
                described = plan.results or map(backend_of(plan.place).describe, arrays)
                results = tuple(map(wrap, arrays, described))
        except BAD_INPUT as error:
            blame(error, self.name)
            raise
        if self.differentiable:
            record(self, args, attrs, results)
        return results

    def _outline(self, key: Hashable, types: Types, attrs: Attrs) -> tuple[list[Spec], Place]:
        """Return what a node gives, and where. A model asks about the same shapes many times."""
        place, specs = common_place(types, attrs), self.specs(types, attrs)
        # Each call makes open lengths of its own, and options may hold whole graphs.
        if attrs or any(is_open(length) for spec in specs for length in spec.shape):
            return specs, place
        return self._outlines.keep(key, (specs, place))

    def _plan(self, args: Tensors, types: Types, attrs: Attrs) -> Plan:
        for x in args:
            if x._type.kind == "symbolic":
                cast(CustomArray, x._data).to_host()  # raises: its graph is not being built
        place, specs = common_place(types, attrs), self.specs(types, attrs)
        plan = backend_of(place).plan(self, types, attrs, specs)
        plan.inputs, plan.place = types, place
        plan.differentiable = self.differentiable and any(spec.dtype.inexact for spec in specs)
        return plan

    def pull_back(self, call: Call, grads: Grads, needs: Sequence[bool]) -> Grads:
        saved: Sequence[object]
        if self.saves_inputs:
            saved = call.saved_inputs()
            if self.saves_results:
                saved = (*saved, *call.saved_results())
        else:
            saved = call.saved_results() if self.saves_results else call.types
        g = grads[0] if len(grads) == 1 else tuple(grads)
        if self.vjp is not None:
            return self.vjp(g, needs, *saved, **call.attrs)
        found: list[Tensor | None] = []
        for index, rule in enumerate(self.grads):
            if rule is None or not needs[index]:
                found.append(None)
            else:
                found.append(rule(g, *saved, **call.attrs) if call.attrs else rule(g, *saved))
        return found
