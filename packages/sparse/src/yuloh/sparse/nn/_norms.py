"""Batch normalisation over the sites that are stored."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from yuloh import Tensor, nn
from yuloh.extend import check_choice
from yuloh.sparse._array import entries_of
from yuloh.sparse.nn._windows import ParamAttrLike


def _over_sites(normalise: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    entries = entries_of(x)
    if x.ndim < 2:
        raise ValueError(f"the input needs sites and channels, not shape {list(entries.shape)}")
    sites = entries.with_axes(x.ndim - 1).distinct()
    return sites.holding(normalise(sites.values)).like(entries).tensor()


class BatchNorm(nn.BatchNorm1D):
    """Normalise each channel, which is the last axis, over the stored sites alone."""

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: Literal["NDHWC", "NHWC"] = "NDHWC",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        check_choice("BatchNorm: data_format", data_format, ("NDHWC", "NHWC"))
        super().__init__(
            num_features, momentum, epsilon, weight_attr, bias_attr, "NC", use_global_stats, name
        )

    def forward(self, input: Tensor) -> Tensor:
        return _over_sites(super().forward, input)


class SyncBatchNorm(nn.SyncBatchNorm):
    """`BatchNorm` over the sites of all processes. The channels are the last axis."""

    def forward(self, x: Tensor) -> Tensor:
        return _over_sites(super().forward, x)

    @classmethod
    def convert_sync_batchnorm(cls, layer: nn.Layer) -> nn.Layer:
        """Return `layer` with each batch norm, sparse or dense, made a synchronised one."""
        if isinstance(layer, BatchNorm):
            return super().convert_sync_batchnorm(layer)
        if not (children := list(layer.named_children())):
            return nn.SyncBatchNorm.convert_sync_batchnorm(layer)
        for name, child in children:
            layer.add_sublayer(name, cls.convert_sync_batchnorm(child))
        return layer
