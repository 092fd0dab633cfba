"""What the fused operations return, with and without a cache."""

from typing import assert_type

from yuloh import Tensor, incubate
from yuloh.incubate.nn import functional as F


def caches(x: Tensor, w: list[Tensor], stack: incubate.nn.FusedMultiTransformer) -> None:
    assert_type(F.fused_multi_transformer(x, w, w, w, w, w, w, w, w, w, w, w, None), Tensor)
    assert_type(
        F.fused_multi_transformer(x, w, w, w, w, w, w, w, w, w, w, w, w, cache_kvs=w),
        tuple[Tensor, list[Tensor]],
    )
    assert_type(F.fused_multi_head_attention(x, x, x), Tensor)
    assert_type(F.fused_multi_head_attention(x, x, x, cache_kv=x), tuple[Tensor, Tensor])
    assert_type(F.fused_rotary_position_embedding(x, x), tuple[Tensor, Tensor, None])
    assert_type(stack(x), Tensor)
    assert_type(stack(x, caches=w), tuple[Tensor, list[Tensor]])


def derivatives(x: Tensor) -> None:
    assert_type(incubate.autograd.vjp(Tensor.exp, x), tuple[Tensor, Tensor])
    assert_type(incubate.autograd.forward_grad([x], x), list[Tensor])
