"""The tensors that training changes."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self

from yuloh._array.dtypes import DType, DTypeLike, as_dtype, default_float
from yuloh._array.places import Place, PlaceLike, as_place
from yuloh._array.protocol import array_type
from yuloh._array.shapes import Shape
from yuloh._engine.grads import set_wants_grad, wants_grad
from yuloh._engine.modes import tracing
from yuloh._engine.mutation import rebind
from yuloh._engine.tensor import is_tensor, shape_of, wrap
from yuloh._engine.views import detached
from yuloh._ops.arguments import as_ints
from yuloh._ops.creation import zeros
from yuloh._tensor import Tensor
from yuloh._tensor.copying import take_over
from yuloh.utils import unique_name

__all__ = ["Parameter"]


class _Unset:
    """Stands in for the memory of a parameter that was made under `LazyGuard`."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def dispatch(self, *_: object) -> NoReturn:
        self.to_host()

    def to_host(self) -> NoReturn:
        raise ValueError(
            "a parameter that was made under LazyGuard has no values yet. Call its initialize(), "
            "or load a state dict."
        )


def unset(shape: Shape, dtype: DType, place: Place) -> Tensor:
    """Return a tensor that has a type and no memory."""
    return wrap(_Unset(shape), array_type(shape, dtype, place, kind="custom"))


def is_unset(tensor: Tensor) -> bool:
    """Return whether `tensor` still waits for its memory."""
    return isinstance(tensor._data, _Unset)


def allocate(tensor: Tensor) -> None:
    """Give `tensor` memory, if it has none yet."""
    if is_unset(tensor):
        with tracing(None):
            rebind(tensor, zeros(shape_of(tensor), tensor.dtype, device=tensor.place))


class Parameter(Tensor):
    """A tensor that a `Layer` lists among its `parameters()`, and that wants gradients.

    `Parameter(tensor)` shares the tensor's memory. `Parameter(shape, dtype)` starts as zeros.

    Examples:
        >>> yuloh.nn.Parameter(yuloh.ones([2])).stop_gradient
        False
    """

    def __init__(
        self,
        data: Tensor | Sequence[int] | None = None,
        requires_grad: bool | DTypeLike = True,
        *,
        shape: Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
        device: PlaceLike | None = None,
        name: str | None = None,
        trainable: bool = True,
        stop_gradient: bool = False,
        optimize_attr: dict[str, float] | None = None,
        regularizer: object = None,
        do_model_average: bool | None = None,
        need_clip: bool = True,
        is_distributed: bool = False,
    ) -> None:
        if not isinstance(requires_grad, bool):
            dtype, requires_grad = requires_grad, True
        with tracing(None):
            if is_tensor(data):
                if not (shape is None and dtype is None and device is None):
                    raise TypeError("Parameter: a tensor brings its own shape, dtype and device")
                source = detached(data)
            else:
                given = shape if data is None else data
                if not isinstance(given, Sequence | None):
                    raise TypeError(f"Parameter: data must be a Tensor, not {type(data).__name__}")
                lengths = (0,) if given is None else as_ints(given, "shape")
                source = zeros(lengths, as_dtype(dtype or default_float()), device=as_place(device))
        take_over(self, source)
        self.name = name or unique_name.generate("_eager_param_base")
        self.persistable = True
        self.optimize_attr: dict[str, float] = optimize_attr or {"learning_rate": 1.0}
        self.regularizer: object = regularizer
        self.do_model_average: bool | None = do_model_average
        self.need_clip: bool = need_clip
        self.is_distributed: bool = is_distributed
        self._init_func: Callable[[Parameter, None], object] | None = None
        set_wants_grad(self, requires_grad and trainable and not stop_gradient)

    @classmethod
    def from_tensor(cls, tensor: Tensor, **kwargs: Any) -> Self:  # the constructor's keywords
        """Return a parameter that shares the memory of `tensor`."""
        return cls(tensor, **kwargs)

    @property
    def is_parameter(self) -> bool:
        """Whether this is a `Parameter`, which it is."""
        return True

    @property
    def trainable(self) -> bool:
        """Whether optimizers update this parameter: the opposite of `stop_gradient`."""
        return wants_grad(self)

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        if not isinstance(trainable, bool):
            raise ValueError(f"trainable must be True or False, not {trainable!r}")
        set_wants_grad(self, trainable)

    def set_init_func(self, obj: Callable[[Parameter, None], object]) -> None:
        """Name what `initialize` calls, with this parameter and None, like an initializer."""
        self._init_func = obj

    def initialize(self) -> None:
        """Give its first values to a parameter that was made under `LazyGuard`."""
        if self._init_func is None:
            raise ValueError(f"initialize: {self.name} has no initializer waiting")
        function, self._init_func = self._init_func, None
        allocate(self)
        function(self, None)

    def _is_initialized(self) -> bool:
        return not is_unset(self) and super()._is_initialized()

    def __deepcopy__(self, memo: dict[int, object], /) -> Self:
        if not is_unset(self):
            return super().__deepcopy__(memo)
        twin = memo[id(self)] = copy.copy(self)  # there is no memory for the two to share
        twin.name = unique_name.generate(f"{self.name}_deepcopy")
        return twin

    def __repr__(self) -> str:
        shown = "Tensor(Not initialized)" if is_unset(self) else super().__repr__()
        return f"Parameter containing:\n{shown}"
