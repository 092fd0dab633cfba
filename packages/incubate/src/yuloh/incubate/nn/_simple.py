"""Layers around one fused operation."""

from __future__ import annotations

from collections.abc import Sequence

from yuloh import Tensor, nn
from yuloh.extend.training import ParamAttrLike
from yuloh.incubate.nn import functional as fused
from yuloh.incubate.nn.functional._norms import DropoutMode
from yuloh.nn.initializer import Constant


class FusedLayer(nn.Layer):
    """A layer whose description lists the attributes that `_shown` names."""

    _shown: tuple[str, ...] = ()

    def __init__(self, name: str | None) -> None:
        super().__init__()
        self.name: str | None = name

    def _weight(self, shape: Sequence[int], attr: ParamAttrLike) -> nn.Parameter:
        return self._create_weight(shape, attr)

    def _scale(self, size: int, attr: ParamAttrLike) -> nn.Parameter | None:
        return self.create_parameter([size], attr, default_initializer=Constant(1.0))

    def _bias(self, shape: Sequence[int], attr: ParamAttrLike) -> nn.Parameter | None:
        return self.create_parameter(shape, attr, is_bias=True)

    def extra_repr(self) -> str:
        names = (*self._shown, *["name"] * (self.name is not None))
        return ", ".join(f"{name.lstrip('_')}={getattr(self, name)}" for name in names)


class FusedLinear(FusedLayer):
    """A linear layer whose weight is `[out, in]` if `transpose_weight`."""

    _shown = ("transpose_weight",)

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        transpose_weight: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        shape = [out_features, in_features] if transpose_weight else [in_features, out_features]
        self.weight: nn.Parameter = self._weight(shape, weight_attr)
        self.bias: nn.Parameter | None = self._bias([out_features], bias_attr)
        self.transpose_weight: bool = transpose_weight

    def forward(self, input: Tensor) -> Tensor:
        return fused.fused_linear(input, self.weight, self.bias, self.transpose_weight, self.name)


class FusedDropout(nn.Dropout):
    """`nn.Dropout`, with `axis` as its second argument."""

    def __init__(
        self,
        p: float = 0.5,
        axis: int | Sequence[int] | None = None,
        mode: DropoutMode = "upscale_in_train",
        name: str | None = None,
    ) -> None:
        super().__init__(p, False, axis, mode, name)


class FusedDropoutAdd(FusedLayer):
    """Return `dropout(x) + y`."""

    _shown = ("p", "mode")

    def __init__(
        self, p: float = 0.5, mode: DropoutMode = "upscale_in_train", name: str | None = None
    ) -> None:
        super().__init__(name)
        self.p: float = p
        self.mode: DropoutMode = mode

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return fused.fused_dropout_add(x, y, self.p, self.training, self.mode, self.name)


class FusedBiasDropoutResidualLayerNorm(FusedLayer):
    """Return `layer_norm(residual + dropout(x + bias))`."""

    _shown = ("embed_dim", "dropout_rate", "_epsilon")

    def __init__(
        self,
        embed_dim: int,
        dropout_rate: float = 0.5,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        epsilon: float = 1e-5,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.embed_dim: int = embed_dim
        self.dropout_rate: float = dropout_rate
        self._epsilon = epsilon
        self.linear_bias: nn.Parameter | None = self._bias([embed_dim], bias_attr)
        self.ln_scale: nn.Parameter | None = self._scale(embed_dim, weight_attr)
        self.ln_bias: nn.Parameter | None = self._bias([embed_dim], bias_attr)

    def forward(self, x: Tensor, residual: Tensor) -> Tensor:
        return fused.fused_bias_dropout_residual_layer_norm(
            x, residual, self.linear_bias, self.ln_scale, self.ln_bias, self.dropout_rate,
            self._epsilon, self.training, name=self.name,
        )  # fmt: skip
