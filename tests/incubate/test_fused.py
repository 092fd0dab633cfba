"""Each fused operation against its formula."""

import numpy as np
import pytest
from scipy.special import expit, softmax

import yuloh
from incubate.formulas import T, attention, close, gelu, norm, normal, rotate, swiglu, table
from yuloh import incubate, static
from yuloh.incubate import nn
from yuloh.incubate.nn import functional as F


@pytest.mark.parametrize("rows", [0, 2, 40])
def test_norms(rows):
    x, r, (w, b, c) = normal(rows, 2, 8), normal(rows, 2, 8), normal(3, 8)
    y, total = F.fused_rms_norm(T(x), T(w), T(b), 1e-5, 2, T(c), T(r))
    close(y, norm(x + c + r, False) * w + b)
    close(total, x + c + r)
    y, total, mean, variance = F.fused_layer_norm(T(x), T(w), T(b), 1e-5, 2.0, 2, residual=T(r))
    close(y, norm(x + 2 * r) * w + b)
    close(mean, (x + 2 * r).mean(-1).ravel())
    close(variance, (x + 2 * r).var(-1).ravel())
    close(F.fused_layer_norm(T(x), None, None, 1e-5, residual=T(r))[0], x + r)
    close(F.fast_ln(T(x), T(w), T(b))[2], (x.var(-1) + 1e-5) ** -0.5)
    close(F.fused_rms_norm_ext(T(x), T(w))[1], ((x * x).mean(-1).ravel() + 1e-5) ** -0.5)
    y = F.fused_bias_dropout_residual_layer_norm(
        T(x), T(r), T(c), T(w), T(b), 0.25, training=False, mode="downscale_in_infer"
    )
    close(y, norm((x + c) * 0.75 + r) * w + b)


@pytest.mark.parametrize(
    "op",
    [
        lambda x: F.fused_rms_norm(x, x[0, 0, 0], None, 1e-5, 3, residual=x * x)[0],
        lambda x: F.fused_layer_norm(x, None, x[0, 0, 0], 1e-5, 0.5, 3, residual=x * x)[0],
        lambda x: F.fused_rotary_position_embedding(x)[0],
        lambda x: F.fused_bias_act(x, act_method="geglu"),
        incubate.softmax_mask_fuse_upper_triangle,
        lambda x: F.variable_length_memory_efficient_attention(
            x, x, x, *[(x[:, 0, 0, 0] * 0 + 3).astype("int32")] * 2
        ),
    ],
)
def test_gradients_and_programs(op):
    x, direction = normal(2, 4, 4, 8), normal(2, 4, 4, 8)
    slope = (op(T(x + 1e-6 * direction)) - op(T(x - 1e-6 * direction))).numpy() / 2e-6
    weights = normal(*slope.shape)
    y, found = incubate.autograd.vjp(op, T(x), T(weights))
    np.testing.assert_allclose((found.numpy() * direction).sum(), (slope * weights).sum(), 1e-5)
    with static.program_guard(main := static.Program()):
        built = op(static.data("x", [None, 4, 4, 8], "float64"))
    close(static.Executor().run(main, {"x": x}, [built])[0], y.numpy())


def test_products_activations_and_rounding():
    x, w, b = normal(3, 4), normal(4, 6), normal(6)
    close(F.fused_linear(T(x), T(w.T), T(b), True), x @ w + b)
    close(F.fused_linear_activation(T(x.T), T(w), T(b), True, False, "gelu"), gelu(x @ w + b))
    found = F.fused_bias_act(T(w), T(b), None, T(b[:3]), T(b[3:]), "swiglu")
    close(found, (swiglu(w + b) + b[:3]) * b[3:])
    halves = T([[0.5, 1.5, -2.5, 0.49999997, 300]], "float32")
    for kind, expected in enumerate([[0, 2, -2, 0, 64], [1, 2, -3, 0, 64]]):
        found = F.fused_bias_act(halves, *[None] * 4, "identity", "default", 1 / 64, kind, 64, -64)
        assert found.tolist() == [expected]
    with pytest.raises(ValueError, match="quant_max_bound"):
        F.fused_bias_act(halves, quant_scale=0.1)
    with pytest.raises(ValueError, match="must be one of"):
        F.fused_bias_act(halves, act_method="sing")
    dropped = nn.FusedDropoutAdd(0.5)(yuloh.ones([200]), yuloh.ones([200]))
    assert set(dropped.tolist()) == {1, 3}


def test_steps_of_a_backward_pass():
    x, g, p, step = normal(3, 8), normal(3, 4), normal(3, 1), normal(3, 8) * 1e-6
    by_x, by_p, value = F.fused_swiglu_weighted_bwd(T(x), T(g), T(p))
    close(value, swiglu(x) * p)
    close(by_p, (swiglu(x) * g).sum(1, keepdims=True))
    change = ((swiglu(x + step) - swiglu(x - step)) * p * g).sum() / 2
    np.testing.assert_allclose((by_x.numpy() * step).sum(), change, 1e-6)
    found = F.cross_entropy_with_softmax_bwd_w_downcast(T([2, -100, 0]), T(softmax(g, 1)), T(p))
    close(found, (softmax(g, 1) - np.eye(4)[[2, 0, 0]]) * p * [[1], [0], [1]], 0.01)
    total = yuloh.ones([2, 4], "float64")
    F.embedding_grad_add_to_(T([1, 0, 1]), total, T(g))
    close(total, 1 + np.stack([g[1], g[0] + g[2]]))


@pytest.mark.parametrize("halves", [False, True])
def test_rotary(halves):
    q, k, (cos, sin) = normal(2, 5, 3, 8), normal(2, 5, 1, 8), map(T, table(9, 8, halves))
    rope, style = F.fused_rotary_position_embedding, {"use_neox_rotary_style": not halves}
    for tables in ({}, {"cos": cos, "sin": sin}):
        found = rope(T(q), T(k), **tables, **style)
        close(found[0], rotate(q, halves))
        close(found[1], rotate(k, halves))
        found = rope(
            T(q[:, 3:].swapaxes(0, 1)),
            position_ids=T([[3, 4]] * 2),
            time_major=True,
            **tables,
            **style,
        )
        close(found[0], rotate(q, halves)[:, 3:].swapaxes(0, 1))
    with pytest.raises(ValueError, match="no row for position 9"):
        rope(T(q[:, :1]), cos=cos, sin=sin, position_ids=T([[0], [9]]))


def test_attention_in_padded_sequences():
    q, (k, v), mask = normal(2, 5, 4, 8), normal(2, 2, 7, 2, 8), normal(2, 1, 5, 7)
    q[1, 3:] = k[1, 5:] = v[1, 5:] = np.nan
    heads_first = (T(x.swapaxes(1, 2)) for x in (q, k, v))
    found = F.variable_length_memory_efficient_attention(
        *heads_first, T([5, 3]), T([5, 3]), T(mask), 0.3, True, 2
    )
    padded = F.cudnn_flash_attention(
        T(q), T(k), T(v), T(mask), T([0, 5, 8]), T([0, 7, 12]), 0.3, mask_type="padding",
        bias_type="pre_scale_bias",
    )  # fmt: skip
    for b, n in enumerate([5, 3]):
        parts, bias = (q[b, :n], k[b, : n + 2], v[b, : n + 2]), mask[b, :, :n, : n + 2]
        close(found[b, :, :n], attention(*parts, bias, True, 0.3).swapaxes(0, 1))
        close(padded[b, :n], attention(*parts, bias * 0.3, False, 0.3))
    assert not found[1, :, 3:].any()
    close(incubate.softmax_mask_fuse(T(mask), T(mask[:1])), softmax(mask + mask[:1], -1))


def test_gated_attention():
    x, w, gate, out, bias = (
        normal(1, 2, 3, 5),
        normal(3, 2, 4, 5),
        normal(5, 2, 4),
        normal(2, 4, 5),
        normal(1, 1, 2, 3, 3),
    )
    rest = T(gate), T(gate[0]), T(out), T(out[0, 0]), T(bias)
    merged = F.fused_gate_attention(T(x), None, None, None, None, T(w), *rest)
    apart = F.fused_gate_attention(
        T(x), T(x), *map(T, w.transpose(0, 3, 1, 2)), None, *rest, merge_qkv=False
    )
    mixed = attention(*np.einsum("pf,thwf->tphw", x[0, 1], w), bias[0, 0])
    mixed *= expit(np.tensordot(x[0, 1], gate, 1) + gate[0])
    for found in (merged, apart):
        close(found[0, 1], np.tensordot(mixed, out) + out[0, 0])


@pytest.mark.parametrize("before", [False, True])
def test_an_encoder_layer(before):
    layer = nn.FusedTransformerEncoderLayer(
        8, 2, 6, activation="gelu", normalize_before=before
    ).eval()
    for param in layer.parameters():
        param.set_value(normal(*param.shape).astype("float32") / 2)
    state = [p.numpy() for p in layer.state_dict().values()]
    assert ("ffn._ln1_scale" in layer.state_dict()) == before
    qkv, qkv_bias, out, out_bias, s1, b1, w1, c1, w2, c2, s2, b2 = state
    x = y = normal(4, 8).astype("float32")
    parts = np.einsum("pf,thwf->tphw", norm(y) * s1 + b1 if before else y, qkv) + qkv_bias[:, None]
    y = y + attention(*parts, causal=True).reshape(4, 8) @ out + out_bias
    y = y if before else norm(y) * s1 + b1
    y = y + gelu((norm(y) * s2 + b2 if before else y) @ w1 + c1) @ w2 + c2
    y = y if before else norm(y) * s2 + b2
    found, cache = layer(T(x[None, :3]), T(np.tri(3, dtype=int)), yuloh.zeros([2, 1, 2, 0, 4]))
    close(found[0], y[:3], 1e-4)
    close(layer(T(x[None, 3:]), cache=cache)[0][0], y[3:], 1e-4)
    with pytest.raises(ValueError, match="not supported"):
        nn.FusedFeedForward(8, 8, nranks=2, ring_id=0)


def test_experts():
    x, gate = normal(3, 4), np.array([[0.6, 0.3, 0.1, 0], [0.5, 0.1, 0.4, 0], [0.3, 0.6, 0.1, 0]])
    y, weights, rows, offsets, chosen = F.moe_gate_dispatch(T(x), T(gate), None, 2, 2, True)
    close(y, np.vstack([x[[0, 1, 2, 0, 1]], np.zeros((3, 4))]))
    close(weights, [[0.6, 0.3], [0.5, 0.4], [0.6, 0]])
    assert (rows.tolist(), offsets.tolist()) == ([[0, 1, 2], [3, 4, 0]], [3, 5, 6, 6])
    close(F.moe_combine(y, weights, rows.T), x * [[0.9], [0.9], [0.6]])
    y, weights, rows, *_ = F.moe_gate_dispatch(T(x), T(gate), T([0, 0, 0, 0.45]), 2, 1, False)
    close(F.moe_combine(y, weights, rows.T), x * [[0.6], [0.5], [0.6]])
    y, *_ = F.moe_gate_dispatch_permute(T(x), T(gate), None, 2, 2, 2)
    close(y[:, :, 0], [[x[0], x[1]], [x[2], 0 * x[0]]])
    y, scales, *_ = F.moe_gate_dispatch_and_quant(T(x), T(gate), None, 1, 2, True, True)
    close(F.fused_act_dequant(y, scales)[:3], x, 0.07)
    part = F.moe_gate_dispatch_partial_nosoftmaxtopk(
        T(x), T(np.ones((3, 2))), chosen, 2, 2, 4, False, 0, 2, True
    )
    close(part[0], x[[1, 2, 2, 0]])
    assert [t.tolist() for t in part[1:]] == [
        [[0, 1], [1, 0], [1, 1]], [[0, 0, 2], [3, 0, 1]], [1, 2, 2, 0], [2, 4, 5, 5], [2, 2, 0, 0],
    ]  # fmt: skip
    loss, _, _ = F.cal_aux_loss(T(gate), T([3, 2, 1, 0]), None, None, 4, True, 2, 1e-6)
    close(loss, gate.mean(0) @ [3, 2, 1, 0] / 3 * 4 / 2)
    assert F.expand_modality_expert_id(T([[1, 2]]), 2, 3, 1, True).tolist() == [[3, 11]]
    found = F.build_src_rank_and_local_expert_id(T([1, 2, 0, 1]), [1, 2, 0, 1], 2)
    assert [t.tolist() for t in found] == [[0, 0, 0, 1], [0, 1, 1, 1]]


def test_float8():
    a, b = normal(4, 200) * [[1], [1e3], [1e-3], [0]], normal(130, 200)

    def near(values, scales, expected):
        found = values.astype("float64").numpy() * scales
        np.testing.assert_allclose(found, expected, 1 / 16, 1e-4 * abs(expected).max())

    largest = np.stack([abs(a[:3, :128]).max(1), abs(a[:3, 128:]).max(1)])
    close(F.fp8_quant_blockwise(T(a), using_pow2_scale=False)[1][:, :3], largest / 448, 1e-6)
    qa, sa, _, of_columns = F.fp8_quant_blockwise(T(a), input_transpose=True)
    close(sa[:, :3], 2 ** np.ceil(np.log2(largest / 448)))
    assert of_columns.shape == [1, 200]
    packed = F.fp8_quant_blockwise(T(a), output_scale_transpose=False, using_ue8m0_scale=True)
    near(F.fused_act_dequant(*packed), 1, a)
    qb, sb = F.fp8_quant_blockwise(T(b), output_scale_transpose=False, quant_method="128x128")
    out = yuloh.ones([4, 130])
    F.fp8_gemm_blockwise(qa, sa, qb, sb, "float32", out, accumulate=True, is_b_1d_scaled=False)
    assert np.linalg.norm(out.numpy() - 1 - a @ b.T) < 0.06 * np.linalg.norm(a @ b.T)
    assert (out[3] == 1).all()
    values, scales = F.fused_stack_transpose_quant([T(b[:128, :128]), T(b[2:, :128] * 9)])
    near(values[128:], scales[1].item(), b[2:, :128].T * 9)
    values, scales = F.fused_transpose_wlch_split_quant(T(b[:12].reshape(2, 2, 3, 200)), [6, 0, 6])
    near(values[2], scales[2].numpy().T, b[[3, 4, 5, 9, 10, 11]].T)
    values, scales = F.fused_weighted_swiglu_act_quant(T(b), T(b[:, 0]))
    near(values, scales.numpy(), swiglu(b) * b[:, :1])
