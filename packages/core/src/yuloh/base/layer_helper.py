"""How older code makes parameters, and calls operators by name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from yuloh._array.dtypes import DTypeLike
from yuloh._engine.mutation import rebind, write_result
from yuloh._engine.public import public
from yuloh._formats.programs.single import run_operator
from yuloh._ops.creation import clone, empty
from yuloh._tensor import Tensor
from yuloh.nn import Layer, Parameter
from yuloh.nn._param_attr import ParamAttr
from yuloh.nn.initializer import Initializer
from yuloh.utils import unique_name

__all__ = ["LayerHelper"]

Slots: TypeAlias = Mapping[str, Tensor | Sequence[Tensor] | None]


def _listed(slots: Slots | None) -> dict[str, list[Tensor]]:
    listed = {
        slot: list(value) if isinstance(value, list | tuple) else [value]
        for slot, value in (slots or {}).items()
        if value is not None
    }
    found = {slot: [x for x in xs if isinstance(x, Tensor)] for slot, xs in listed.items()}
    for slot, tensors in found.items():
        if len(tensors) != len(listed[slot]):
            raise TypeError(f"{slot} must be a Tensor or a list of them")
    return found


class LayerHelper:
    """Holds the arguments of a function, makes its parameters and runs its operators.

    The operators are those that `.pdmodel` files may have, with the same slots and attributes.

    Examples:
        >>> helper = yuloh.base.layer_helper.LayerHelper("double")
        >>> y = helper.create_variable_for_type_inference("float32")
        >>> x = yuloh.ones([2])
        >>> helper.append_op("elementwise_add", inputs={"X": x, "Y": x}, outputs={"Out": y})
        >>> y.tolist()
        [2.0, 2.0]
    """

    def __init__(self, layer_type: str, **kwargs: object) -> None:
        self.layer_type: str = layer_type
        self.kwargs: dict[str, object] = kwargs
        self._name = str(kwargs.get("name") or unique_name.generate(layer_type))

    @property
    def name(self) -> str:
        """The `name` among the arguments, or else one that is made from `layer_type`."""
        return self._name

    def input_dtype(self, input_param_name: str = "input") -> DTypeLike:
        """Return the one dtype of the tensors in the argument of this name."""
        given = self.kwargs.get(input_param_name)
        tensors = given if isinstance(given, list | tuple) else [given]
        found = {x.dtype for x in tensors if isinstance(x, Tensor)}
        if len(found) != 1:
            raise ValueError(f"input_dtype: {input_param_name} must be tensors of one dtype")
        return found.pop()

    def create_parameter(
        self, attr: ParamAttr | bool | None, shape: Sequence[int], dtype: DTypeLike | None = None,
        is_bias: bool = False, default_initializer: Initializer | None = None,
        stop_gradient: bool = False,
    ) -> Parameter | None:  # fmt: skip
        """Return a new parameter, or None if `attr` is False."""
        made = Layer(self.name).create_parameter(shape, attr, dtype, is_bias, default_initializer)
        if made is not None and stop_gradient:
            made.stop_gradient = True
        return made

    def create_variable_for_type_inference(
        self,
        dtype: DTypeLike | None,
        stop_gradient: bool = False,
        shape: Sequence[int] | None = None,  # noqa: ARG002
    ) -> Tensor:
        """Return an empty tensor for `append_op` to fill, which decides its shape and dtype."""
        variable = empty([0], dtype)
        vars(variable)["_stops_gradient"] = stop_gradient
        return variable

    @public
    def append_op(
        self,
        type: str,
        inputs: Slots | None = None,
        outputs: Slots | None = None,
        attrs: Mapping[str, object] | None = None,
        stop_gradient: bool = False,
    ) -> None:
        """Run the operator `type`, and put its results into the tensors of `outputs`.

        Outputs that serve only Paddle's gradients, such as `XShape` and `SavedMean`, stay empty.
        """
        targets = _listed(outputs)
        counts = {slot: len(tensors) for slot, tensors in targets.items()}
        for slot, results in run_operator(type, _listed(inputs), counts, attrs or {}).items():
            for target, result in zip(targets[slot], results, strict=True):
                stops = vars(target).pop("_stops_gradient", None)
                value = result.detach() if stops or stop_gradient else result
                if stops is None:
                    write_result(target, value)
                else:
                    rebind(target, clone(value))
