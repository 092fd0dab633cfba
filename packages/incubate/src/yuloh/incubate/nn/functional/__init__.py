"""Fused operations for language models. They run on every device."""

from yuloh.incubate.nn.functional._attention import (
    cudnn_flash_attention,
    fused_dot_product_attention,
    fused_gate_attention,
    variable_length_memory_efficient_attention,
)
from yuloh.incubate.nn.functional._caches import masked_multihead_attention
from yuloh.incubate.nn.functional._dense import (
    cross_entropy_with_softmax_bwd_w_downcast,
    embedding_grad_add_to_,
    fused_bias_act,
    fused_linear,
    fused_linear_activation,
    fused_matmul_bias,
    fused_swiglu_weighted_bwd,
)
from yuloh.incubate.nn.functional._experts import (
    build_src_rank_and_local_expert_id,
    cal_aux_loss,
    expand_modality_expert_id,
    int_bincount,
    moe_combine,
    moe_gate_dispatch,
    moe_gate_dispatch_and_quant,
    moe_gate_dispatch_partial_nosoftmaxtopk,
    moe_gate_dispatch_permute,
)
from yuloh.incubate.nn.functional._float8 import (
    fp8_gemm_blockwise,
    fp8_quant_blockwise,
    fused_act_dequant,
    fused_stack_transpose_quant,
    fused_transpose_split_quant,
    fused_transpose_wlch_split_quant,
    fused_weighted_swiglu_act_quant,
)
from yuloh.incubate.nn.functional._norms import (
    fast_ln,
    fast_rms_norm,
    fused_bias_dropout_residual_layer_norm,
    fused_dropout_add,
    fused_layer_norm,
    fused_rms_norm,
    fused_rms_norm_ext,
)
from yuloh.incubate.nn.functional._paged import blha_get_max_len, block_multihead_attention
from yuloh.incubate.nn.functional._rotary import fused_rotary_position_embedding
from yuloh.incubate.nn.functional._transformer import (
    fused_feedforward,
    fused_multi_head_attention,
    fused_multi_transformer,
)
from yuloh.nn.functional import swiglu

__all__ = [
    "blha_get_max_len",
    "block_multihead_attention",
    "build_src_rank_and_local_expert_id",
    "cal_aux_loss",
    "cross_entropy_with_softmax_bwd_w_downcast",
    "cudnn_flash_attention",
    "embedding_grad_add_to_",
    "expand_modality_expert_id",
    "fast_ln",
    "fast_rms_norm",
    "fp8_gemm_blockwise",
    "fp8_quant_blockwise",
    "fused_act_dequant",
    "fused_bias_act",
    "fused_bias_dropout_residual_layer_norm",
    "fused_dot_product_attention",
    "fused_dropout_add",
    "fused_feedforward",
    "fused_gate_attention",
    "fused_layer_norm",
    "fused_linear",
    "fused_linear_activation",
    "fused_matmul_bias",
    "fused_multi_head_attention",
    "fused_multi_transformer",
    "fused_rms_norm",
    "fused_rms_norm_ext",
    "fused_rotary_position_embedding",
    "fused_stack_transpose_quant",
    "fused_swiglu_weighted_bwd",
    "fused_transpose_split_quant",
    "fused_transpose_wlch_split_quant",
    "fused_weighted_swiglu_act_quant",
    "int_bincount",
    "masked_multihead_attention",
    "moe_combine",
    "moe_gate_dispatch",
    "moe_gate_dispatch_and_quant",
    "moe_gate_dispatch_partial_nosoftmaxtopk",
    "moe_gate_dispatch_permute",
    "swiglu",
    "variable_length_memory_efficient_attention",
]
