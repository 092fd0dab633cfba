"""The attention and the feed-forward block of a transformer, and an encoder layer of the two."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, overload

from yuloh import Tensor, nn
from yuloh.extend import check_choice
from yuloh.extend.training import ParamAttrLike
from yuloh.incubate._checks import single_process
from yuloh.incubate.nn import functional as fused
from yuloh.incubate.nn._simple import FusedLayer
from yuloh.incubate.nn.functional._dense import ACTIVATIONS, Activation


def head_width(features: int, heads: int) -> int:
    """Return the features of one head."""
    if heads < 1 or features < 1 or features % heads:
        raise ValueError(f"{features} features do not divide among {heads} heads")
    return features // heads


def hidden_width(features: int, activation: Activation) -> int:
    """Return how many features `activation` must be given to return `features`."""
    check_choice("activation", activation, ACTIVATIONS)
    return 2 * features if activation.endswith("glu") else features


def each(attrs: ParamAttrLike | Sequence[ParamAttrLike], count: int) -> Sequence[ParamAttrLike]:
    """Return an attribute for each of `count` parts, given one for all or one for each."""
    if isinstance(attrs, str) or not isinstance(attrs, Sequence):
        return [attrs] * count
    if len(attrs) != count:
        raise ValueError(f"a list of attributes must have {count} items, not {len(attrs)}")
    return attrs


class FusedMultiHeadAttention(FusedLayer):
    """Self-attention with its residual and its layer norm; see `fused_multi_head_attention`."""

    _shown = ("embed_dim", "num_heads", "dropout_rate", "attn_dropout_rate", "normalize_before")

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout_rate: float = 0.5,
        attn_dropout_rate: float = 0.5,
        kdim: int | None = None,
        vdim: int | None = None,
        normalize_before: bool = False,
        need_weights: bool = False,
        qkv_weight_attr: ParamAttrLike = None,
        qkv_bias_attr: ParamAttrLike = None,
        linear_weight_attr: ParamAttrLike = None,
        linear_bias_attr: ParamAttrLike = None,
        pre_ln_scale_attr: ParamAttrLike = None,
        pre_ln_bias_attr: ParamAttrLike = None,
        ln_scale_attr: ParamAttrLike = None,
        ln_bias_attr: ParamAttrLike = None,
        epsilon: float = 1e-5,
        nranks: int = 1,
        ring_id: int = -1,
        transpose_qkv_wb: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        single_process(ring_id, nranks)
        if need_weights or not {kdim, vdim} <= {None, embed_dim}:
            raise ValueError("need_weights, kdim and vdim need nn.MultiHeadAttention")
        self.embed_dim: int = embed_dim
        self.num_heads: int = num_heads
        self.head_dim: int = head_width(embed_dim, num_heads)
        self.dropout_rate: float = dropout_rate
        self.attn_dropout_rate: float = attn_dropout_rate
        self.normalize_before: bool = normalize_before
        self.transpose_qkv_wb: bool = transpose_qkv_wb
        self._epsilon = epsilon
        heads = [3 * embed_dim] if transpose_qkv_wb else [3, num_heads, self.head_dim]
        shape = [embed_dim, *heads] if transpose_qkv_wb else [*heads, embed_dim]
        self.qkv_weight: nn.Parameter = self._weight(shape, qkv_weight_attr)
        self.qkv_bias: nn.Parameter | None = self._bias(heads, qkv_bias_attr)
        self.linear_weight: nn.Parameter = self._weight([embed_dim, embed_dim], linear_weight_attr)
        self.linear_bias: nn.Parameter | None = self._bias([embed_dim], linear_bias_attr)
        if normalize_before:
            ln_scale_attr = ln_bias_attr = False
        else:
            pre_ln_scale_attr = pre_ln_bias_attr = False
        self.pre_ln_scale: nn.Parameter | None = self._scale(embed_dim, pre_ln_scale_attr)
        self.pre_ln_bias: nn.Parameter | None = self._bias([embed_dim], pre_ln_bias_attr)
        self.ln_scale: nn.Parameter | None = self._scale(embed_dim, ln_scale_attr)
        self.ln_bias: nn.Parameter | None = self._bias([embed_dim], ln_bias_attr)

    @overload
    def forward(
        self, query: Tensor, key: Tensor | None = ..., value: Tensor | None = ...,
        attn_mask: Tensor | None = ..., cache: None = ...,
    ) -> Tensor: ...  # fmt: skip
    @overload
    def forward(
        self, query: Tensor, key: Tensor | None = ..., value: Tensor | None = ...,
        attn_mask: Tensor | None = ..., *, cache: Tensor,
    ) -> tuple[Tensor, Tensor]: ...  # fmt: skip
    @overload
    def forward(
        self, query: Tensor, key: Tensor | None, value: Tensor | None, attn_mask: Tensor | None,
        cache: Tensor,
    ) -> tuple[Tensor, Tensor]: ...  # fmt: skip
    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Tensor | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        if any(x is not None and x is not query for x in (key, value)):
            raise ValueError("FusedMultiHeadAttention: key and value must be None, or the query")
        attend: Callable[..., Tensor | tuple[Tensor, Tensor]] = fused.fused_multi_head_attention
        return attend(
            query, self.qkv_weight, self.linear_weight, self.normalize_before, self.pre_ln_scale,
            self.pre_ln_bias, self.ln_scale, self.ln_bias, self._epsilon, self.qkv_bias,
            self.linear_bias, cache, attn_mask, self.dropout_rate, self.attn_dropout_rate,
            self._epsilon, self.training, num_heads=self.num_heads,
            transpose_qkv_wb=self.transpose_qkv_wb, name=self.name,
        )  # fmt: skip

    if TYPE_CHECKING:  # `Layer.__call__` cannot follow overloads
        __call__ = forward


class FusedFeedForward(FusedLayer):
    """Two linear layers with their residual and their layer norm; see `fused_feedforward`."""

    _shown = ("_d_model", "_dim_feedforward", "_dropout_rate", "_activation", "_normalize_before")

    def __init__(
        self,
        d_model: int,
        dim_feedforward: int,
        dropout_rate: float = 0.1,
        epsilon: float = 1e-5,
        activation: Activation = "relu",
        act_dropout_rate: float | None = None,
        normalize_before: bool = False,
        linear1_weight_attr: ParamAttrLike = None,
        linear1_bias_attr: ParamAttrLike = None,
        linear2_weight_attr: ParamAttrLike = None,
        linear2_bias_attr: ParamAttrLike = None,
        ln1_scale_attr: ParamAttrLike = None,
        ln1_bias_attr: ParamAttrLike = None,
        ln2_scale_attr: ParamAttrLike = None,
        ln2_bias_attr: ParamAttrLike = None,
        nranks: int = 1,
        ring_id: int = -1,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        single_process(ring_id, nranks)
        self._d_model, self._dim_feedforward = d_model, dim_feedforward
        self._dropout_rate, self._epsilon = dropout_rate, epsilon
        self._act_dropout_rate = dropout_rate if act_dropout_rate is None else act_dropout_rate
        self._activation: Activation = activation
        self._normalize_before = normalize_before
        hidden = hidden_width(dim_feedforward, activation)
        self._linear1_weight = self._weight([d_model, hidden], linear1_weight_attr)
        self._linear1_bias = self._bias([hidden], linear1_bias_attr)
        self._linear2_weight = self._weight([dim_feedforward, d_model], linear2_weight_attr)
        self._linear2_bias = self._bias([d_model], linear2_bias_attr)
        self._ln1_scale = self._scale(d_model, normalize_before and ln1_scale_attr)
        self._ln1_bias = self._bias([d_model], normalize_before and ln1_bias_attr)
        self._ln2_scale = self._scale(d_model, not normalize_before and ln2_scale_attr)
        self._ln2_bias = self._bias([d_model], not normalize_before and ln2_bias_attr)

    def forward(self, src: Tensor, cache: None = None) -> Tensor:
        if cache is not None:
            raise ValueError("FusedFeedForward: it has no use for a cache")
        return fused.fused_feedforward(
            src, self._linear1_weight, self._linear2_weight, self._linear1_bias, self._linear2_bias,
            self._ln1_scale, self._ln1_bias, self._ln2_scale, self._ln2_bias,
            self._act_dropout_rate, self._dropout_rate, self._activation, self._epsilon,
            self._epsilon, self._normalize_before, self.training, name=self.name,
        )  # fmt: skip


class FusedTransformerEncoderLayer(nn.Layer):
    """`FusedMultiHeadAttention` and then `FusedFeedForward`. Attributes may be one for each."""

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout_rate: float = 0.1,
        activation: Activation = "relu",
        attn_dropout_rate: float | None = None,
        act_dropout_rate: float | None = None,
        normalize_before: bool = False,
        weight_attr: ParamAttrLike | Sequence[ParamAttrLike] = None,
        bias_attr: ParamAttrLike | Sequence[ParamAttrLike] = None,
    ) -> None:
        super().__init__()
        weights, biases = each(weight_attr, 2), each(bias_attr, 2)
        self.normalize_before: bool = normalize_before
        self.fused_attn: FusedMultiHeadAttention = FusedMultiHeadAttention(
            d_model, nhead, dropout_rate,
            dropout_rate if attn_dropout_rate is None else attn_dropout_rate,
            normalize_before=normalize_before, qkv_weight_attr=weights[0], qkv_bias_attr=biases[0],
            linear_weight_attr=weights[0], linear_bias_attr=biases[0],
            pre_ln_scale_attr=weights[0], pre_ln_bias_attr=biases[0], ln_scale_attr=weights[0],
            ln_bias_attr=biases[0],
        )  # fmt: skip
        self.ffn: FusedFeedForward = FusedFeedForward(
            d_model, dim_feedforward, dropout_rate, activation=activation,
            act_dropout_rate=act_dropout_rate, normalize_before=normalize_before,
            linear1_weight_attr=weights[1], linear1_bias_attr=biases[1],
            linear2_weight_attr=weights[1], linear2_bias_attr=biases[1],
        )  # fmt: skip

    @overload
    def forward(
        self, src: Tensor, src_mask: Tensor | None = ..., cache: None = ...,
    ) -> Tensor: ...  # fmt: skip
    @overload
    def forward(
        self, src: Tensor, src_mask: Tensor | None = ..., *, cache: Tensor,
    ) -> tuple[Tensor, Tensor]: ...  # fmt: skip
    @overload
    def forward(
        self, src: Tensor, src_mask: Tensor | None, cache: Tensor,
    ) -> tuple[Tensor, Tensor]: ...  # fmt: skip
    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        cache: Tensor | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        if cache is None:
            return self.ffn(self.fused_attn(src, attn_mask=src_mask))
        mixed, cache = self.fused_attn(src, attn_mask=src_mask, cache=cache)
        return self.ffn(mixed), cache

    if TYPE_CHECKING:
        __call__ = forward
