"""A library's operation as a primitive: its rule, its kernel and its gradient."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Final, TypeAlias, TypeVar, cast

import numpy as np
from typing_extensions import override

from yuloh._array.dims import is_open, open_dim
from yuloh._array.dtypes import FROM_NUMPY, working
from yuloh._array.protocol import Array, ArrayType, HostArray, Spec, array_type
from yuloh._array.shapes import Shape
from yuloh._backends.foreign import Foreign
from yuloh._engine.modes import Attrs
from yuloh._engine.tape import Grads
from yuloh._tensor import Tensor
from yuloh.utils.cpp_extension._library import DTYPES, KERNEL, SHAPES, Declaration, Memory, Scalar

T = TypeVar("T")
Counts: TypeAlias = tuple[int, ...]  # how many tensors each input or output has
Options: TypeAlias = tuple[tuple[Scalar, ...], ...]
_GRAD: Final = "@GRAD"
# C++ cannot compute with open lengths, so its rule is tried with these, which much divides.
_PROBES: Final = (5040 * 16 * 11, 5040 * 16 * 13)


def _grouped(items: Sequence[T], counts: Counts) -> list[Sequence[T]]:
    return [
        items[end - n : end] for n, end in zip(counts, itertools.accumulate(counts), strict=True)
    ]


class Operation(Foreign):
    """One declared operation, with the chain of its gradients.

    A call has the `counts` of its inputs and its `options`. That of a gradient also has the
    `wanted` results, and how they are `spread` over its outputs.
    """

    def __init__(self, declared: Declaration, others: Mapping[str, Declaration]) -> None:
        super().__init__(
            declared.name, infer=self._rule, kernel=self._kernel, vjp=self._pull, saves="all"
        )
        self.declared: Final = declared
        gradient = others.get(f"{declared.name}_grad")
        self._gradient = None if gradient is None else Operation(gradient, others)
        if gradient is not None:
            self._check_gradient(gradient)

    def _check_gradient(self, gradient: Declaration) -> None:
        inputs, outputs, attributes = self.declared.names()
        allowed = (
            [*inputs, *outputs, *(name + _GRAD for name in outputs)],
            [name + _GRAD for name in inputs],
            attributes,
        )
        for asked, known in zip(gradient.names(), allowed, strict=True):
            if unknown := [name for name in asked if name not in known]:
                raise ValueError(f"{gradient.name} lists {unknown[0]}, which is not one of {known}")

    def _shapes(self, types: Sequence[ArrayType], counts: Counts, options: Options) -> list[Shape]:
        unknown = {n for type in types for n in type.shape if is_open(n)}
        trials = []
        for probe in _PROBES if unknown else _PROBES[:1]:
            given = [
                Memory(tuple(probe if is_open(n) else n for n in t.shape), t.dtype) for t in types
            ]
            trials.append(
                [y.shape for y in self.declared.call(SHAPES, _grouped(given, counts), options)]
            )

        def length(found: tuple[int, int]) -> int:
            if found[0] == found[1] >= 0:
                return found[0]
            return next(iter(unknown)) if found == _PROBES and len(unknown) == 1 else open_dim()

        pairs = zip(trials[0], trials[-1], strict=True)
        return [tuple(map(length, zip(*pair, strict=True))) for pair in pairs]

    def _rule(
        self, *types: ArrayType, counts: Counts, options: Options, wanted: tuple[Spec, ...] = (),
        **_: object,
    ) -> list[Spec]:  # fmt: skip
        if wanted:
            return [Spec(*spec) for spec in wanted]  # a graph gives them back as plain tuples
        declared, number = self.declared, len(self.declared.outputs)
        shapes, dtypes = [types[0].shape] * number, [types[0].dtype] * number
        if declared.has[SHAPES]:
            shapes = self._shapes(types, counts, options)
        if declared.has[DTYPES]:
            given = _grouped([Memory((), type.dtype) for type in types], counts)
            dtypes = [y.dtype for y in declared.call(DTYPES, given, options)]
        if not len(shapes) == len(dtypes) == number:
            raise ValueError(
                f"there are {number} Outputs, but {len(shapes)} shapes and {len(dtypes)} dtypes"
            )
        return list(map(Spec, shapes, dtypes))

    def _run(
        self, inputs: Sequence[tuple[T, Memory]], new: Callable[[Memory], tuple[T, Memory]],
        attrs: Attrs, specs: Sequence[Spec],
    ) -> list[T]:  # fmt: skip
        """Run the kernel. Arrays come with their `Memory`, and `new` makes one."""
        kept: list[T] = []

        def keep(array: T, memory: Memory) -> Memory:
            kept.append(array)
            return memory._replace(handle=len(kept) - 1)

        given = _grouped([keep(*pair) for pair in inputs], cast(Counts, attrs["counts"]))
        results = self.declared.call(
            KERNEL, given, cast(Options, attrs["options"]),
            lambda asked: keep(*new(asked._replace(dtype=working(asked.dtype)))),
        )  # fmt: skip
        if len(results) != len(specs):
            raise ValueError(f"the kernel gave {len(results)} tensors, not {len(specs)}")
        for index, (y, (shape, dtype)) in enumerate(zip(results, specs, strict=True)):
            if y.handle < 0 or y.gpu != inputs[0][1].gpu:
                raise ValueError(f"result {index} is unset, or not on the device of the inputs")
            fits = len(shape) == len(y.shape) and all(
                is_open(n) or n == m for n, m in zip(shape, y.shape, strict=True)
            )
            if not fits or y.dtype is not working(dtype):
                raise ValueError(
                    f"result {index} is {y.dtype.label}{list(y.shape)}, not "
                    f"{dtype.label}{list(shape)}. SetInferShapeFn and SetInferDtypeFn say what it "
                    "will be; without them it is like the first input."
                )
        return [kept[y.handle] for y in results]

    def _kernel(self, *arrays: HostArray, **attrs: object) -> list[HostArray]:
        def described(array: HostArray) -> tuple[HostArray, Memory]:
            return array, Memory(array.shape, FROM_NUMPY[array.dtype], array.ctypes.data)

        def new(asked: Memory) -> tuple[HostArray, Memory]:
            if asked.gpu >= 0:
                raise ValueError(
                    "the kernel asked for memory on a GPU, but its inputs are not on one"
                )
            return described(np.empty(asked.shape, asked.dtype.numpy))

        inputs = [described(np.require(array, requirements=("C", "A"))) for array in arrays]
        specs = self.specs(tuple(array_type(x.shape, x.dtype) for _, x in inputs), attrs)
        results = self._run(inputs, new, attrs, specs)
        return [y.copy() if any(y is z for z in results[:i]) else y for i, y in enumerate(results)]

    @override
    def run_on_card(
        self, arrays: Sequence[Array], attrs: Attrs, specs: Sequence[Spec]
    ) -> Sequence[Array]:
        from yuloh._backends.cuda.arrays import DeviceArray, empty
        from yuloh._backends.cuda.copies import copied

        given = cast("Sequence[DeviceArray]", arrays)
        place = given[0].type.place

        def described(x: DeviceArray) -> tuple[DeviceArray, Memory]:
            return x, Memory(x.shape, x.type.dtype, x.address, place.index)

        def new(asked: Memory) -> tuple[DeviceArray, Memory]:
            if asked.gpu != place.index:
                raise ValueError(f"a kernel on {place.label} can make tensors only there")
            return described(empty(array_type(asked.shape, asked.dtype, place)))

        def plain(x: DeviceArray) -> DeviceArray:
            wanted = array_type(x.shape, working(x.type.dtype), place)
            return x if x.type is wanted else copied(x, None, wanted.dtype)

        results = self._run([described(plain(x)) for x in given], new, attrs, specs)
        return [
            copied(y, None, spec.dtype)
            if y.type.dtype is not spec.dtype or any(y is x for x in (*given, *results[:index]))
            else y
            for index, (y, spec) in enumerate(zip(results, specs, strict=True))
        ]

    def _pull(
        self, g: Tensor | tuple[Tensor, ...], needs: Sequence[bool], *saved: Tensor,
        counts: Counts, options: Options, spread: Counts = (), **_: object,
    ) -> Grads:  # fmt: skip
        if self._gradient is None:
            raise RuntimeError(
                f"{self.name} has no gradient: declare the operation {self.name}_grad"
            )
        own, theirs, split = self.declared, self._gradient.declared, len(needs)
        spread = spread or (1,) * len(own.outputs)
        ports = [*own.inputs, *own.outputs]
        names = [port.name for port in ports] + [port.name + _GRAD for port in own.outputs]
        tensors = [*saved, *(g if isinstance(g, tuple) else (g,))]
        places = dict(zip(names, _grouped(range(len(tensors)), counts + spread * 2), strict=True))
        settings = dict(zip((item.name for item in own.attributes), options, strict=True))
        read = [places[port.name] for port in theirs.inputs]
        written = [places[port.name.removesuffix(_GRAD)] for port in theirs.outputs]
        targets = list(itertools.chain(*written))
        if not targets:
            return [None] * split
        found = self._gradient.many(
            *(tensors[index] for index in itertools.chain(*read)),
            counts=tuple(map(len, read)),
            options=tuple(settings[item.name] for item in theirs.attributes),
            wanted=tuple(tensors[index]._type.spec for index in targets),
            spread=tuple(map(len, written)),
        )
        return list(map(dict(zip(targets, found, strict=True)).get, range(split)))
