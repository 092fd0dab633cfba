"""A whole stack of transformer layers, for decoding with a cache."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias, overload

from yuloh import Tensor
from yuloh.extend import check_choice
from yuloh.extend.training import ParamAttrLike
from yuloh.incubate._checks import single_process
from yuloh.incubate.nn import functional as fused
from yuloh.incubate.nn._blocks import each, head_width, hidden_width
from yuloh.incubate.nn._simple import FusedLayer
from yuloh.incubate.nn.functional._dense import Activation
from yuloh.incubate.nn.functional._transformer import NormType
from yuloh.nn.initializer import Constant

Attrs: TypeAlias = "ParamAttrLike | Sequence[ParamAttrLike]"


class FusedMultiTransformer(FusedLayer):
    """Holds the weights of `fused_multi_transformer`.

    Each attribute is for all the layers, or a list with one for each. There are `num_layers`, or
    as many as `qkv_weight_attrs` has. A bias exists only where its attribute is given. The keys
    of the state dict are the names that the parameters of the first such layer get, as in Paddle's
    files.
    """

    _shown = ("embed_dim", "num_heads", "activation", "normalize_before")

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dim_feedforward: int,
        dropout_rate: float = 0.0,
        activation: Activation = "gelu",
        normalize_before: bool = True,
        ln_scale_attrs: Attrs = None,
        ln_bias_attrs: Attrs = None,
        qkv_weight_attrs: Attrs = None,
        qkv_bias_attrs: Attrs = None,
        linear_weight_attrs: Attrs = None,
        linear_bias_attrs: Attrs = None,
        ffn_ln_scale_attrs: Attrs = None,
        ffn_ln_bias_attrs: Attrs = None,
        ffn1_weight_attrs: Attrs = None,
        ffn1_bias_attrs: Attrs = None,
        ffn2_weight_attrs: Attrs = None,
        ffn2_bias_attrs: Attrs = None,
        epsilon: float = 1e-5,
        residual_alpha: float = 1.0,
        num_layers: int = -1,
        nranks: int = 1,
        trans_qkvw: bool = True,
        ring_id: int = -1,
        norm_type: NormType = "layernorm",
        use_neox_rotary_style: bool = False,
        gqa_group_size: int = -1,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        single_process(ring_id, nranks)
        check_choice("norm_type", norm_type, ("layernorm", "rmsnorm"))
        if num_layers == -1 and isinstance(qkv_weight_attrs, list | tuple):
            num_layers = len(qkv_weight_attrs)
        if num_layers < 1:
            raise ValueError(
                "FusedMultiTransformer: give num_layers, or a list of qkv_weight_attrs"
            )
        self.embed_dim: int = embed_dim
        self.num_heads: int = num_heads
        self.head_dim: int = head_width(embed_dim, num_heads)
        self.dropout_rate: float = dropout_rate
        self.activation: Activation = activation
        self.normalize_before: bool = normalize_before
        self._epsilon, self._residual_alpha, self._trans_qkvw = epsilon, residual_alpha, trans_qkvw
        self._norm_type: NormType = norm_type
        self._use_neox_rotary_style, self._gqa_group_size = use_neox_rotary_style, gqa_group_size
        self.ln_scales: list[Tensor] = []
        self.qkv_weights: list[Tensor] = []
        self.linear_weights: list[Tensor] = []
        self.ffn_ln_scales: list[Tensor] = []
        self.ffn1_weights: list[Tensor] = []
        self.ffn2_weights: list[Tensor] = []
        self.ln_biases: list[Tensor | None] = []
        self.qkv_biases: list[Tensor | None] = []
        self.linear_biases: list[Tensor | None] = []
        self.ffn_ln_biases: list[Tensor | None] = []
        self.ffn1_biases: list[Tensor | None] = []
        self.ffn2_biases: list[Tensor | None] = []

        width, hidden = embed_dim, hidden_width(dim_feedforward, activation)
        heads = [num_heads + 2 * gqa_group_size] if gqa_group_size > 0 else [3, num_heads]
        heads.append(self.head_dim)
        qkv = [*heads, width] if trans_qkvw else [width, *heads]
        parts = [
            (self.ln_scales, [width], ln_scale_attrs, self.ln_biases, [width], ln_bias_attrs),
            (self.qkv_weights, qkv, qkv_weight_attrs, self.qkv_biases, heads, qkv_bias_attrs),
            (self.linear_weights, [width, width], linear_weight_attrs,
             self.linear_biases, [width], linear_bias_attrs),
            (self.ffn_ln_scales, [width], ffn_ln_scale_attrs,
             self.ffn_ln_biases, [width], ffn_ln_bias_attrs),
            (self.ffn1_weights, [width, hidden], ffn1_weight_attrs,
             self.ffn1_biases, [hidden], ffn1_bias_attrs),
            (self.ffn2_weights, [dim_feedforward, width], ffn2_weight_attrs,
             self.ffn2_biases, [width], ffn2_bias_attrs),
        ]  # fmt: skip
        for layer in range(num_layers):
            for weights, shape, attrs, biases, bias_shape, bias_attrs in parts:
                start = Constant(1.0) if len(shape) == 1 else None
                weight = self._create_weight(shape, each(attrs, num_layers)[layer], start)
                bias = self._bias(bias_shape, each(bias_attrs, num_layers)[layer] or False)
                weights.append(weight)
                biases.append(bias)
                for param in (weight, bias):
                    if param is not None:
                        self._parameters[self._key(param)] = param

    def _key(self, param: Tensor) -> str:
        owner, _, own = param.name.rpartition(".")
        return f"fused_multi_transformer_0.{own}" if owner == self.full_name() else param.name

    @overload
    def forward(
        self, src: Tensor, attn_mask: Tensor | None = ..., caches: None = ...,
        pre_caches: Sequence[Tensor] | None = ..., rotary_embs: Tensor | None = ...,
        rotary_emb_dims: int = ..., beam_offset: Tensor | None = ..., seq_lens: Tensor | None = ...,
        time_step: Tensor | None = ...,
    ) -> Tensor: ...  # fmt: skip
    @overload
    def forward(
        self, src: Tensor, attn_mask: Tensor | None = ..., *, caches: Sequence[Tensor],
        pre_caches: Sequence[Tensor] | None = ..., rotary_embs: Tensor | None = ...,
        rotary_emb_dims: int = ..., beam_offset: Tensor | None = ..., seq_lens: Tensor | None = ...,
        time_step: Tensor | None = ...,
    ) -> tuple[Tensor, list[Tensor]]: ...  # fmt: skip
    @overload
    def forward(
        self, src: Tensor, attn_mask: Tensor | None, caches: Sequence[Tensor],
        pre_caches: Sequence[Tensor] | None = ..., rotary_embs: Tensor | None = ...,
        rotary_emb_dims: int = ..., beam_offset: Tensor | None = ..., seq_lens: Tensor | None = ...,
        time_step: Tensor | None = ...,
    ) -> tuple[Tensor, list[Tensor]]: ...  # fmt: skip
    def forward(
        self,
        src: Tensor,
        attn_mask: Tensor | None = None,
        caches: Sequence[Tensor] | None = None,
        pre_caches: Sequence[Tensor] | None = None,
        rotary_embs: Tensor | None = None,
        rotary_emb_dims: int = 0,
        beam_offset: Tensor | None = None,
        seq_lens: Tensor | None = None,
        time_step: Tensor | None = None,
    ) -> Tensor | tuple[Tensor, list[Tensor]]:
        return fused.fused_multi_transformer(
            src, self.ln_scales, self.ln_biases, self.qkv_weights, self.qkv_biases,
            self.linear_weights, self.linear_biases, self.ffn_ln_scales, self.ffn_ln_biases,
            self.ffn1_weights, self.ffn1_biases, self.ffn2_weights, self.ffn2_biases,
            self.normalize_before, self._epsilon, self._residual_alpha, caches, beam_offset,
            pre_caches, seq_lens, rotary_embs, time_step, attn_mask, self.dropout_rate,
            rotary_emb_dims, self.activation, self.training, trans_qkvw=self._trans_qkvw,
            norm_type=self._norm_type, use_neox_rotary_style=self._use_neox_rotary_style,
            gqa_group_size=self._gqa_group_size, name=self.name,
        )  # fmt: skip

    if TYPE_CHECKING:  # `Layer.__call__` cannot follow overloads
        __call__ = forward
