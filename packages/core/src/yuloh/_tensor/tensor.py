"""A tensor's properties and operators. Its other methods are listed in `methods`."""

from __future__ import annotations

import builtins
import importlib
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Final, Self, SupportsIndex

from typing_extensions import CapsuleType

from yuloh._array.dims import is_open
from yuloh._array.dtypes import DTypeLike, NumpyDType
from yuloh._array.places import PlaceLike
from yuloh._array.protocol import HostArray
from yuloh._engine.basics import ADD, copy
from yuloh._engine.compound import compound_of, parts_of
from yuloh._engine.elementwise import OPERAND_TYPES, Operand, operand
from yuloh._engine.grads import set_wants_grad, wants_grad
from yuloh._engine.graph import Value
from yuloh._engine.public import finish
from yuloh._engine.tensor import fresh, set_tensor_class, to_host
from yuloh._engine.transfers import card_backend
from yuloh._engine.views import detached
from yuloh._ops import arithmetic, comparison, indexing, logic, matmul, rounding
from yuloh._ops.creation import TensorData
from yuloh._ops.shaping import TRANSPOSE, swapped
from yuloh._tensor import assignment, copying, exchange, gradients, memory, printing
from yuloh._tensor.construction import constructed
from yuloh._tensor.devices import Device
from yuloh._tensor.methods import Methods
from yuloh._tensor.size import ElementCount, Size, element_count
from yuloh._tensor.values import item

if TYPE_CHECKING:
    from yuloh.nn import Parameter
    from yuloh.nn._param_attr import WantedAttr
    from yuloh.nn.initializer import Initializer
    from yuloh.static._blocks import Block

_serial: Final = itertools.count()


class Tensor(Methods):
    """An n-dimensional array that records how it was computed.

    `to_tensor` is the usual way to make one. The constructor copies an array (unless `zero_copy`
    is set), shares the memory of a tensor, reads a list as floats, and takes integers as a shape.

    Examples:
        >>> yuloh.Tensor([1, 2])
        Tensor(shape=[2], dtype=float32, place=Place(cpu), stop_gradient=True,
               [1., 2.])
    """

    __slots__ = ()
    __array_priority__: builtins.int = 100  # an array on the left of an operator gives way

    persistable: builtins.bool = False  # whether it is state that is saved with a model

    def __init__(
        self,
        value: TensorData | None = None,
        *lengths: builtins.int,
        dtype: DTypeLike | None = None,
        place: PlaceLike | None = None,
        device: PlaceLike | None = None,
        persistable: builtins.bool = False,
        zero_copy: builtins.bool = False,
        name: str | None = None,
        stop_gradient: builtins.bool = True,
    ) -> None:
        copying.take_over(self, constructed(value, lengths, dtype, place or device, zero_copy))
        set_wants_grad(finish(self, name), not stop_gradient)
        if persistable:
            self.persistable = True

    @property
    def shape(self) -> Size:
        """The length of each axis. In a `Program`, an open one is -1."""
        data = self._data
        if self._type.kind == "custom" and (array := compound_of(self)) is not None:
            data = array.parts[0]._data
        if type(data) is Value and data.tracer.hides_dims:
            return Size([-1 if is_open(n) else n for n in self._type.shape])
        return Size(self._type.shape)

    @property
    def size(self) -> ElementCount:
        """The number of elements. It can be called too: `size()` is the shape."""
        return element_count(self._type.size, self.shape)

    @property
    def itemsize(self) -> builtins.int:
        """The number of bytes in one element."""
        return self._type.dtype.itemsize

    @property
    def strides(self) -> list[builtins.int]:
        """How many elements apart the neighbours along each axis are."""
        return memory.get_strides(self)

    @property
    def offset(self) -> builtins.int:
        """How many bytes into its storage a view begins."""
        return 0 if self._alias is None else self._alias.layout.offset * self.itemsize

    @property
    def layout(self) -> str:
        """Paddle's name for the order of the elements: "NCHW" is row-major."""
        return self.type.name if memory.is_sparse(self) else "NCHW"

    @property
    def type(self) -> memory.VarType:
        """Whether the tensor is dense or sparse."""
        return memory.var_type(self)

    @property
    def process_mesh(self) -> object | None:
        """The mesh of processes that the tensor is spread over, or None if it is all here."""
        return getattr(self._data, "process_mesh", None)

    @property
    def placements(self) -> Sequence[object] | None:
        """How the tensor is spread along each axis of its mesh, or None if it has no mesh."""
        return getattr(self._data, "placements", None)

    @property
    def num_shard(self) -> builtins.int | None:
        """How many pieces the tensor is cut into, or None if it has no mesh."""
        return getattr(self._data, "num_shard", None)

    @property
    def block(self) -> Block:
        """The default program's outermost block, which older code passes to an initializer."""
        found: Block = importlib.import_module("yuloh.static").default_main_program().global_block()
        return found

    def create_parameter(
        self, dtype: DTypeLike, name: str | None = None, attr: WantedAttr = None,
        is_bias: builtins.bool = False, default_initializer: Initializer | None = None,
    ) -> Parameter:  # fmt: skip
        """Return `yuloh.create_parameter` of the shape that this tensor lists."""
        made: Parameter = importlib.import_module("yuloh").create_parameter(
            self.tolist(), dtype, name, attr, is_bias, default_initializer
        )
        return made

    def _local_value(self) -> Tensor:
        return detached(parts_of(self)[0]) if memory.is_dist(self) else self

    @property
    def _local_shape(self) -> Size:
        return self._local_value().shape

    def _is_initialized(self) -> builtins.bool:
        return getattr(self._data, "is_here", True)

    @property
    def device(self) -> Device:
        """The place, as PyTorch spells it."""
        return Device(self.place)

    @property
    def is_cuda(self) -> builtins.bool:
        """Whether the elements are on a GPU."""
        return self.place.is_gpu_place()

    @property
    def name(self) -> str:
        """The name that was given, or else a generated one."""
        name = self._name
        if name is None:
            finish(self, name := f"generated_tensor_{next(_serial)}")
        return name

    @name.setter
    def name(self, name: str) -> None:
        finish(self, name)

    @property
    def grad_name(self) -> str:
        """The name under which a `Program` has this tensor's gradient."""
        return f"{self.name}@GRAD"

    @property
    def is_parameter(self) -> builtins.bool:
        """Whether this is an `nn.Parameter`."""
        return False

    @property
    def lod_level(self) -> builtins.int:
        """How many levels of nested sequences the first axis has, which is always 0."""
        return 0

    def to_string(self, throw_on_error: builtins.bool, with_details: builtins.bool = False) -> str:  # noqa: ARG002
        """Return the printed form; `with_details`, after the name. Printing does not fail."""
        return f"{self.name}: {self!r}" if with_details else repr(self)

    def get_value(self, scope: assignment.Holder | None = None) -> Tensor:
        """Return the numbers of a program's state, or those that `scope` has for it."""
        return detached(self if scope is None else scope.holder(self))

    @property
    def T(self) -> Tensor:
        """A view with the axes in reverse order."""
        return TRANSPOSE(self, order=tuple(reversed(range(self.ndim))))

    @property
    def mT(self) -> Tensor:
        """A view with the last two axes exchanged."""
        if self.ndim < 2:
            raise ValueError(f"mT needs two axes, but the shape is {list(self._type.shape)}")
        return swapped(self)

    @property
    def data(self) -> Tensor:
        """The values without their history. Assigning a tensor makes this one share its memory."""
        return detached(self)

    @data.setter
    def data(self, value: Tensor) -> None:
        assignment.set_data(self, value)

    @property
    def inplace_version(self) -> builtins.int:
        """How many times the memory has been written, through this tensor or a view."""
        return 0 if self._alias is None else self._alias.storage.version

    @property
    def stop_gradient(self) -> builtins.bool:
        """Whether gradients stop here. Setting it on a result cuts the graph there."""
        return not wants_grad(self)

    @stop_gradient.setter
    def stop_gradient(self, stop: builtins.bool) -> None:
        set_wants_grad(self, not stop)

    @property
    def requires_grad(self) -> builtins.bool:
        """The opposite of `stop_gradient`."""
        return wants_grad(self)

    @requires_grad.setter
    def requires_grad(self, wanted: builtins.bool) -> None:
        gradients.requires_grad_(self, wanted)

    @property
    def grad(self) -> Tensor | None:
        """The gradient that `backward` has accumulated."""
        return gradients.get_grad(self)

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        gradients.set_grad(self, grad)

    grad_: Final = grad

    @property
    def grad_fn(self) -> gradients.GradNode | None:
        """The first step of a backward pass from here, or None if gradients stop here."""
        node = fresh(self)._node
        return None if node is None else gradients.GradNode(node)

    @property
    def is_leaf(self) -> builtins.bool:
        """Whether no recorded operation made this tensor."""
        node = fresh(self)._node or self._parked
        return node is None or not node.edges

    # Python's protocols

    def __hash__(self) -> builtins.int:
        return object.__hash__(self)

    def __float__(self) -> builtins.float:
        return float(item(self))

    def __int__(self) -> builtins.int:
        return int(item(self))

    def __complex__(self) -> builtins.complex:
        return complex(item(self))

    def __bool__(self) -> builtins.bool:
        return bool(item(self))

    def __index__(self) -> builtins.int:
        type = self._type
        if type.dtype.inexact or type.size != 1:
            raise TypeError(f"only a tensor of one integer is an index, not {type}")
        return int(item(self))

    def __len__(self) -> builtins.int:
        if not self._type.ndim:
            raise TypeError("a 0-d tensor has no length and cannot be iterated")
        return self._type.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (indexing.getitem(self, index) for index in range(len(self)))

    def __contains__(self, value: Operand) -> builtins.bool:
        return bool(to_host(comparison.EQUAL.binary(self, value)).any())

    def __repr__(self) -> str:
        return printing.to_string(self)

    def __str__(self) -> str:
        return repr(self)

    def __format__(self, format_spec: str, /) -> str:
        type = self._type
        if format_spec or (not type.ndim and type.kind != "symbolic"):
            return format(item(self), format_spec)
        return str(self)

    def __deepcopy__(self, memo: dict[builtins.int, object], /) -> Self:
        return copying.deep_copy(self, memo)

    def __reduce_ex__(self, protocol: SupportsIndex, /) -> copying.Reduced:
        return copying.reduced(self)

    # Exchange with other libraries

    def __array__(
        self, dtype: NumpyDType | None = None, copy: builtins.bool | None = None
    ) -> HostArray:
        return exchange.as_array(self, dtype, copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        if not self.is_cuda:
            raise AttributeError("a tensor in main memory has no __cuda_array_interface__")
        memory.pin(self)
        return dict(self._data.__cuda_array_interface__)  # type: ignore[attr-defined]  # a GPU's array

    def __dlpack__(
        self,
        *,
        stream: builtins.int | None = None,
        max_version: tuple[builtins.int, builtins.int] | None = None,
        dl_device: tuple[builtins.int, builtins.int] | None = None,
        copy: builtins.bool | None = None,
    ) -> CapsuleType:
        if wants_grad(self):
            raise BufferError("another library cannot carry this tensor's gradient; detach() it")
        streamless = stream not in (None, -1) and not self.is_cuda
        if streamless or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError(f"a tensor at {self.place} cannot go to another device or a stream")
        return exchange.exported(self, max_version, copy, stream)

    def __tvm_ffi_env_stream__(self) -> builtins.int:
        if not self.is_cuda:
            raise RuntimeError("a tensor in main memory has no CUDA stream")
        return card_backend().stream_of(self.place)

    def __dlpack_device__(self) -> tuple[builtins.int, builtins.int]:
        return exchange.dlpack_device(self)

    # Operators. There are no in-place ones: as in Paddle, `x += 1` makes a new tensor.

    __getitem__: Final = indexing.getitem
    __setitem__: Final = indexing.setitem

    def __pos__(self, name: str | None = None, /) -> Tensor:
        return self if name is None else finish(copy(self), name)

    def __neg__(self) -> Tensor:
        return arithmetic.NEG.unary(self)

    def __abs__(self) -> Tensor:
        return arithmetic.ABS.unary(self)

    def __invert__(self, out: Tensor | None = None, name: str | None = None, /) -> Tensor:
        return finish(comparison.NOT.unary(self), name, out)

    def __add__(self, other: Operand) -> Tensor:
        return ADD.binary(self, other) if isinstance(other, OPERAND_TYPES) else NotImplemented

    def __radd__(self, other: Operand) -> Tensor:
        return ADD.binary(other, self) if isinstance(other, OPERAND_TYPES) else NotImplemented

    def __sub__(self, other: Operand) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return arithmetic.SUBTRACT.binary(self, other)
        return NotImplemented

    def __rsub__(self, other: Operand) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return arithmetic.SUBTRACT.binary(other, self)
        return NotImplemented

    def __mul__(self, other: Operand) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return arithmetic.MULTIPLY.binary(self, other)
        return NotImplemented

    def __rmul__(self, other: Operand) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return arithmetic.MULTIPLY.binary(other, self)
        return NotImplemented

    def __truediv__(self, other: Operand) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return arithmetic.DIVIDE.binary(self, other)
        return NotImplemented

    def __rtruediv__(self, other: Operand) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return arithmetic.DIVIDE.binary(other, self)
        return NotImplemented

    def __floordiv__(self, other: Operand) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return rounding.FLOOR_DIVIDE.binary(self, other)
        return NotImplemented

    def __rfloordiv__(self, other: Operand) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return rounding.FLOOR_DIVIDE.binary(other, self)
        return NotImplemented

    def __mod__(self, other: Operand) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return rounding.REMAINDER.binary(self, other)
        return NotImplemented

    def __rmod__(self, other: Operand) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return rounding.REMAINDER.binary(other, self)
        return NotImplemented

    def __pow__(self, other: Operand) -> Tensor:
        return arithmetic.pow(self, other) if isinstance(other, OPERAND_TYPES) else NotImplemented

    def __rpow__(self, other: Operand) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return arithmetic.POW.binary(other, self)
        return NotImplemented

    def __matmul__(self, other: Operand) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return matmul.matmul(self, operand(other))
        return NotImplemented

    def __rmatmul__(self, other: Operand) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return matmul.matmul(operand(other), self)
        return NotImplemented

    def __and__(
        self, other: Operand, out: Tensor | None = None, name: str | None = None, /
    ) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return finish(comparison.AND.binary(self, other), name, out)
        return NotImplemented

    def __or__(
        self, other: Operand, out: Tensor | None = None, name: str | None = None, /
    ) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return finish(comparison.OR.binary(self, other), name, out)
        return NotImplemented

    def __xor__(
        self, other: Operand, out: Tensor | None = None, name: str | None = None, /
    ) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return finish(comparison.XOR.binary(self, other), name, out)
        return NotImplemented

    __rand__: Final = __and__
    __ror__: Final = __or__
    __rxor__: Final = __xor__

    def __lshift__(self, other: Operand, is_arithmetic: builtins.bool = True, /) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return logic.bitwise_left_shift(self, other, is_arithmetic)
        return NotImplemented

    def __rlshift__(self, other: Operand, is_arithmetic: builtins.bool = True, /) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return logic.bitwise_left_shift(operand(other), self, is_arithmetic)
        return NotImplemented

    def __rshift__(self, other: Operand, is_arithmetic: builtins.bool = True, /) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return logic.bitwise_right_shift(self, other, is_arithmetic)
        return NotImplemented

    def __rrshift__(self, other: Operand, is_arithmetic: builtins.bool = True, /) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return logic.bitwise_right_shift(operand(other), self, is_arithmetic)
        return NotImplemented

    def __eq__(self, other: Operand) -> Tensor:  # type: ignore[override]  # elementwise
        if isinstance(other, OPERAND_TYPES):
            return comparison.EQUAL.binary(self, other)
        return NotImplemented

    def __ne__(self, other: Operand) -> Tensor:  # type: ignore[override]  # elementwise
        if isinstance(other, OPERAND_TYPES):
            return comparison.NOT_EQUAL.binary(self, other)
        return NotImplemented

    def __lt__(self, other: Operand) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return comparison.LESS.binary(self, other)
        return NotImplemented

    def __le__(self, other: Operand) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return comparison.LESS_EQUAL.binary(self, other)
        return NotImplemented

    def __gt__(self, other: Operand) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return comparison.GREATER.binary(self, other)
        return NotImplemented

    def __ge__(self, other: Operand) -> Tensor:
        if isinstance(other, OPERAND_TYPES):
            return comparison.GREATER_EQUAL.binary(self, other)
        return NotImplemented

    # Python 2's names, which older programs call directly
    __div__: Final = __truediv__
    __rdiv__: Final = __rtruediv__
    __long__: Final = __int__
    __nonzero__: Final = __bool__


set_tensor_class(Tensor)
