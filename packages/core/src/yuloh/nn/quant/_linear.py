"""A linear layer with packed weights."""

from __future__ import annotations

from typing import TYPE_CHECKING

from yuloh._engine.errors import check_choice
from yuloh.nn._dense import Linear
from yuloh.nn._layer import Layer
from yuloh.nn.quant._weight_only import WeightDType, weight_only_linear, weight_quantize

if TYPE_CHECKING:
    from yuloh._tensor import Tensor


class WeightOnlyLinear(Layer):
    """`x @ weight + bias`, with the `[inputs, outputs]` weight kept only in 8 or 4 bits.

    Each run of `group_size` inputs has a scale of its own, which four bits mostly need.
    """

    weight: Tensor
    weight_scale: Tensor

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None = None,
        weight_dtype: WeightDType = "int8",
        group_size: int = -1,
    ) -> None:
        super().__init__()
        check_choice("weight_dtype", weight_dtype, ("int8", "int4"))
        self.weight_dtype: WeightDType = weight_dtype
        self.group_size: int = group_size
        self.bias: Tensor | None = bias
        packed, scale = weight_quantize(
            weight, "weight_only_int8" if weight_dtype == "int8" else "weight_only_int4",
            group_size=group_size,
        )  # fmt: skip
        self.register_buffer("weight", packed)
        self.register_buffer("weight_scale", scale)

    def forward(self, x: Tensor) -> Tensor:
        """Return the result for `x`, whose last axis is the inputs."""
        return weight_only_linear(
            x, self.weight, self.bias, self.weight_scale, self.weight_dtype, None, self.group_size
        )

    def extra_repr(self) -> str:
        """Return the sizes and the width of the weights."""
        sizes = f"in_features={self.weight.shape[1]}, out_features={self.weight_scale.shape[-1]}"
        return f"{sizes}, weight_dtype={self.weight_dtype}"


def quantize_linears(
    model: Layer, weight_dtype: WeightDType = "int8", group_size: int = -1
) -> None:
    """Replace each `nn.Linear` inside `model` with a `WeightOnlyLinear`.

    If one of them cannot be packed, none is replaced. Subclasses are left as they are.

    Examples:
        >>> model = yuloh.nn.Sequential(yuloh.nn.Linear(64, 8))
        >>> yuloh.nn.quant.quantize_linears(model, "int4")
        >>> list(model.state_dict()["0.weight"].shape)
        [4, 64]
    """
    if type(model) is Linear:
        raise ValueError("quantize_linears: a bare Linear cannot be replaced; use WeightOnlyLinear")
    made: dict[int, WeightOnlyLinear] = {}  # a layer may be used in several places
    places = []
    for parent in model.sublayers(include_self=True):
        for name, child in parent._sub_layers.items():
            if type(child) is Linear:
                if id(child) not in made:
                    packed = WeightOnlyLinear(child.weight, child.bias, weight_dtype, group_size)
                    made[id(child)] = packed
                places.append((parent, name, made[id(child)]))
    for parent, name, layer in places:
        setattr(parent, name, layer)
