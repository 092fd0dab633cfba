"""Layers that standardise each channel over the batch, and remember its statistics."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import ClassVar, Literal

from yuloh._array.dtypes import DTypeLike, as_dtype, default_float, working
from yuloh._engine.tensor import shape_of
from yuloh._ops.nn.geometry import Format, Format1D, Format2D, Format3D, is_last
from yuloh._ops.nn.normalization import batch_norm
from yuloh._tensor import Tensor
from yuloh.nn import functional
from yuloh.nn._conventions import blamed, settings
from yuloh.nn._layer import Layer
from yuloh.nn._param_attr import ParamAttr, ParamAttrLike
from yuloh.nn._parameter import Parameter
from yuloh.nn.initializer import Constant

__all__ = ["BatchNorm", "BatchNorm1D", "BatchNorm2D", "BatchNorm3D", "SyncBatchNorm"]


class _BatchNormBase(Layer):
    _keeps_precision = True
    _ndims: ClassVar[tuple[int, ...]] = (2, 3, 4, 5)
    weight: Parameter | None
    bias: Parameter | None
    _mean: Parameter
    _variance: Parameter

    @blamed
    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: Format = "NCHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
        *,
        dtype: DTypeLike | None = None,
        names: tuple[str | None, str | None] = (None, None),
    ) -> None:
        super().__init__()
        is_last(data_format)
        self._num_features, self._momentum, self._epsilon = num_features, momentum, epsilon
        self._weight_attr, self._bias_attr, self._name = weight_attr, bias_attr, name
        self._data_format, self._use_global_stats = data_format, use_global_stats
        shape, self._dtype = [num_features], working(as_dtype(dtype or default_float())).label
        self.weight = self.create_parameter(shape, weight_attr, self._dtype, False, Constant(1.0))
        self.bias = self.create_parameter(shape, bias_attr, self._dtype, True)
        if name is not None:
            names = f"{name}_mean", f"{name}_variance"
        self._mean, self._variance = (
            self.create_parameter(
                shape, ParamAttr(own, Constant(value), trainable=False), self._dtype
            )
            for own, value in zip(names, (0.0, 1.0), strict=True)
        )

    @blamed
    def forward(self, input: Tensor) -> Tensor:
        if input._type.ndim not in self._ndims:
            expected = " or ".join(map(str, self._ndims))
            raise ValueError(f"the input must have {expected} axes, not {list(shape_of(input))}")
        return batch_norm(
            input, self._mean, self._variance, self.weight, self.bias, self._learns(),
            self._momentum, self._epsilon, self._data_format, self._use_global_stats,
        )  # fmt: skip

    def _learns(self) -> bool:
        return self.training

    def extra_repr(self) -> str:
        unusual = {"data_format": self._data_format} if is_last(self._data_format) else {}
        return settings(
            num_features=self._num_features,
            momentum=self._momentum,
            epsilon=self._epsilon,
            **unusual,
            name=self._name,
        )


class BatchNorm1D(_BatchNormBase):
    """Apply `functional.batch_norm` to [batch, channels] or [batch, channels, length]."""

    _ndims = (2, 3)

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: Format1D | Literal["NC"] = "NCL",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_attr, bias_attr
        super().__init__(
            num_features, momentum, epsilon, *attrs, data_format, use_global_stats, name
        )


class BatchNorm2D(_BatchNormBase):
    """Apply `functional.batch_norm` to [batch, channels, height, width].

    The running statistics are the frozen parameters `_mean` and `_variance`.

    Examples:
        >>> layer = yuloh.nn.BatchNorm2D(1, momentum=0.5)
        >>> _ = layer(yuloh.to_tensor([[[[0.0, 4.0]]]]))
        >>> layer._mean.item(), layer._variance.item()
        (1.0, 2.5)
    """

    _ndims = (4,)

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: Format2D = "NCHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_attr, bias_attr
        super().__init__(
            num_features, momentum, epsilon, *attrs, data_format, use_global_stats, name
        )


class BatchNorm3D(_BatchNormBase):
    """Apply `functional.batch_norm` to [batch, channels, depth, height, width]."""

    _ndims = (5,)

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: Format3D = "NCDHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_attr, bias_attr
        super().__init__(
            num_features, momentum, epsilon, *attrs, data_format, use_global_stats, name
        )


class BatchNorm(_BatchNormBase):
    """Apply `functional.batch_norm` to 2 to 5 axes, and then the activation named `act`.

    `is_test` uses the running statistics even in training, and `trainable_statistics` those of
    the batch even after `eval`. `in_place` only allows reuse of memory, so no result depends on it.
    """

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        param_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        dtype: DTypeLike = "float32",
        data_layout: Format = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        super().__init__(
            num_channels, momentum, epsilon, param_attr, bias_attr, data_layout,
            use_global_stats or None, dtype=dtype, names=(moving_mean_name, moving_variance_name),
        )  # fmt: skip
        self._act, self._in_place, self._is_test = act, in_place, is_test
        self._trainable_statistics = trainable_statistics
        for statistic in (self._mean, self._variance):
            statistic.do_model_average = do_model_average_for_mean_and_var
        if act and not callable(_activation(act)):
            raise ValueError(f"BatchNorm: {act!r} is not the name of an activation")

    def _learns(self) -> bool:
        return self._trainable_statistics or (self.training and not self._is_test)

    def forward(self, input: Tensor) -> Tensor:
        result = super().forward(input)
        activation = _activation(self._act) if self._act else None
        return result if activation is None else activation(result)

    def extra_repr(self) -> str:
        return ""


def _activation(name: str) -> Callable[[Tensor], Tensor] | None:
    # Old programs write "hard_swish" for "hardswish".
    return vars(functional).get(name) or vars(functional).get(name.replace("_", ""))


class SyncBatchNorm(_BatchNormBase):
    """Batch normalisation over the batches of all processes.

    Before `distributed.init_parallel_env`, or in a lone process, it is the ordinary kind.
    """

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: Format = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            num_features, momentum, epsilon, weight_attr, bias_attr, data_format, None, name
        )
        # Paddle's checkpoints hold these even when they are turned off.
        for key, value in (("weight", 1.0), ("bias", 0.0)):
            if getattr(self, key) is None:
                fixed = ParamAttr(initializer=Constant(value), trainable=False)
                setattr(
                    self,
                    key,
                    self.create_parameter([num_features], fixed, self._dtype, key == "bias"),
                )

    def forward(self, x: Tensor) -> Tensor:
        joined = sys.modules.get("yuloh.distributed")
        learns = self.training if self._use_global_stats is None else not self._use_global_stats
        if not (learns and joined and joined.is_initialized() and joined.get_world_size() > 1):
            return super().forward(x)
        result: Tensor = joined.parallel.sync_batch_norm(
            x, self._mean, self._variance, self.weight, self.bias, self._momentum, self._epsilon,
            axis=-1 if is_last(self._data_format) else 1,
        )  # fmt: skip
        return result

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """Return `layer` with each `BatchNorm1D`, `2D` and `3D` replaced. They keep their state."""
        if isinstance(layer, BatchNorm1D | BatchNorm2D | BatchNorm3D):
            twin = cls(
                layer._num_features, layer._momentum, layer._epsilon, data_format=layer._data_format
            )
            twin._parameters.clear()
            for key in ("weight", "bias", "_mean", "_variance"):
                setattr(twin, key, getattr(layer, key))
            twin.training, twin._use_global_stats = layer.training, layer._use_global_stats
            return twin
        for name, child in list(layer._sub_layers.items()):
            if child is not None:
                layer.add_sublayer(name, cls.convert_sync_batchnorm(child))
        return layer
