"""Decoding with a cache gives what one pass over the whole sequence does."""

import numpy as np
import pytest

import yuloh
from incubate.formulas import T, attention, close, gelu, norm, normal, rotate, swiglu, table
from yuloh.incubate import nn
from yuloh.incubate.nn import functional as F

HEADS, SHARED, WIDTH = 4, 2, 4
FEATURES = (HEADS + 2 * SHARED) * WIDTH
EAGER_AND_TRACED = pytest.mark.parametrize(
    "wrap", [lambda f: f, yuloh.jit.to_static], ids=["eager", "traced"]
)


def whole(qkv, halves=None, prefix=None, **how):
    q, k, v = np.split(qkv.reshape(len(qkv), -1, WIDTH), [HEADS, HEADS + SHARED], 1)
    if halves is not None:
        q, k = rotate(q, halves), rotate(k, halves)
    if prefix is not None:
        k, v = (np.concatenate([p.swapaxes(0, 1), x]) for p, x in zip(prefix, (k, v), strict=True))
    return attention(q, k, v, **{"causal": True} | how).reshape(len(qkv), -1)


@EAGER_AND_TRACED
@pytest.mark.parametrize("halves", [False, True])
def test_masked_attention(wrap, halves):
    qkv, bias, rows = normal(2, 4, FEATURES), normal(FEATURES), table(4, WIDTH, halves)
    cache = T(np.full((2, 2, SHARED, 40, WIDTH), np.nan))
    step = wrap(
        lambda x, at, rope: F.masked_multihead_attention(
            x, cache, T(bias), sequence_lengths=at, rotary_tensor=rope, rotary_emb_dims=1,
            use_neox_rotary_style=halves,
        )[0]
    )  # fmt: skip
    for t in range(4):
        found = step(T(qkv[:, t]), T([[t], [t]], "int32"), T(rows[:, t].reshape(2, 1, 1, 1, -1)))
        close(found, [whole(x + bias, halves)[t] for x in qkv])
    with pytest.raises(ValueError, match="room for 40 positions, but needs 41"):
        step(T(qkv[:, 0]), T([[0], [40]], "int32"), T(rows[:, 0].reshape(2, 1, 1, 1, -1)))


def test_beams_masks_and_integers():
    qkv, cache, mask = normal(2, 2, FEATURES), T(np.zeros((2, 2, SHARED, 3, WIDTH))), normal(2)
    F.masked_multihead_attention(T(qkv[:, 0]), cache, src_mask=T(np.zeros((2, 1, 1, 1))))
    found, _, _ = F.masked_multihead_attention(
        T(qkv[:, 1]), cache, None, T(np.tile(mask, (2, 1, 1, 1))),
        beam_cache_offset=T([[[1, 9, 9], [0, 9, 9]]]),
    )  # fmt: skip
    close(found, [whole(np.stack([qkv[1 - b, 0], qkv[b, 1]]), bias=mask)[1] for b in range(2)])
    found, _, _ = F.masked_multihead_attention(
        T(np.full((2, FEATURES), 6), "int32"), cache.astype("float32"), sequence_lengths=T([0, 0]),
        qkv_out_scale=T(np.full(FEATURES, 0.5)), out_shift=T(np.ones(16)),
        out_smooth=T(np.full(16, 2.0)), compute_dtype="fp32", out_scale=0.1,
    )  # fmt: skip
    assert found.dtype is yuloh.int8
    close(found, np.full((2, 16), round((6 * 0.5 + 1) * 2 * 0.1 * 127)))


class Pages:
    """Three sequences in blocks of two positions."""

    def __init__(self, wrap=lambda f: f, dtype="float64", **options):
        self.qkv, self.past = normal(3, 8, FEATURES), np.zeros(3, int)
        junk = np.full((12, SHARED, 2, WIDTH), np.nan if dtype == "float64" else 0)
        self.caches = [T(junk, dtype), T(junk, dtype)]
        self.tables = np.array([[7, 2, 9, 0], [11, 4, 1, -1], [3, 10, 5, 8]])
        self.run = wrap(
            lambda x, encoder, decoder, now, tables: F.block_multihead_attention(
                x, *self.caches, encoder, decoder, now, None, None, None, None, tables,
                block_size=2, **options,
            )[0]
        )  # fmt: skip

    def step(self, *new):
        spans = [slice(p, p + n) for p, n in zip(self.past, new, strict=True)]
        x = np.concatenate([rows[span] for rows, span in zip(self.qkv, spans, strict=True)])
        lengths = np.where(self.past == 0, new, 0), self.past, new
        found = self.run(
            T(x), *(T(np.reshape(n, (3, 1)), "int32") for n in lengths), T(self.tables)
        )
        self.past = self.past + new
        return found, spans

    def check(self, steps, formula, tolerance=1e-9):
        for new in steps:
            found, spans = self.step(*new)
            close(found, np.concatenate([formula(b)[s] for b, s in enumerate(spans)]), tolerance)


@EAGER_AND_TRACED
def test_paged_attention_mixes_prompts_and_decoding(wrap):
    rope = table(8, WIDTH, False)[:, None, :, None, ::2]
    prefix = normal(2, 3, SHARED, 3, WIDTH)
    pages = Pages(wrap, rope_emb=T(rope), pre_key_cache=T(prefix[0]), pre_value_cache=T(prefix[1]))
    steps = [(5, 0, 1), (1, 4, 1), (1, 1, 4), (0, 1, 0)]
    pages.check(steps, lambda b: whole(pages.qkv[b], False, prefix[:, b]))


def test_paged_masks():
    mask, later = normal(3, 1, 3, 3), normal(3, 1, 1, 8)
    pages = Pages(mask=T(mask), tgt_mask=T(later))
    pages.check([(3, 3, 0)], lambda b: whole(pages.qkv[b, :3], bias=mask[b], causal=False))
    pages.check(
        [(1, 1, 3)],
        lambda b: whole(pages.qkv[b], bias=later[b]) if b < 2
        else whole(pages.qkv[b, :3], bias=mask[b], causal=False),
    )  # fmt: skip


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_paged_cache_of_bytes(dynamic):
    shape = (3, SHARED) if dynamic else (SHARED,)
    scales = {
        f"cache_{part}_{way}_scales": T(np.full(shape, 1.0 if dynamic else value))
        for part in "kv"
        for way, value in [("quant", 32.0), ("dequant", 1 / 32)]
    }
    pages = Pages(dtype="uint8", use_dynamic_cachekv_quant=dynamic, **scales)
    pages.qkv[:, 5:] = pages.qkv[:, :3]  # within the range that the prompt sets
    pages.check([(5, 5, 5), (1, 1, 1)], lambda b: whole(pages.qkv[b]), 0.06)


def test_pages_that_are_too_few():
    for change, new, words in [
        (lambda t: t, (1, 7, 1), "the block -1, but the cache has blocks 0 to 11"),
        (lambda t: t + 5, (1, 1, 1), "the block 12"),
        (lambda t: t[:, :2], (5, 1, 1), "has 2 blocks for each sequence, but one needs 3"),
    ]:
        pages = Pages()
        pages.tables = change(pages.tables)
        with pytest.raises(ValueError, match=words):
            pages.step(*new)
        assert np.isnan(pages.caches[0].numpy()).all()
    with pytest.raises(TypeError, match="uint8 with both"):
        Pages(dtype="uint8").step(1, 1, 1)
    found = F.blha_get_max_len(T([[2], [5]]), T([[7], [0]]), yuloh.ones([2]))
    assert [x.tolist() for x in found] == [[5], [7]]


def stack_formula(net, x, llama):
    def at(items, layer):
        return 0 if items[layer] is None else items[layer].numpy().ravel()

    for i in range(2):
        y = norm(x) if not llama else norm(x, False)
        y = y * at(net.ln_scales, i) if llama else x
        qkv = y @ net.qkv_weights[i].numpy().reshape(-1, 16).T + at(net.qkv_biases, i)
        if llama:
            y = whole(qkv, True)
        else:
            y = attention(*qkv.reshape(len(x), 3, HEADS, WIDTH).swapaxes(0, 1), causal=True)
        x = x + y.reshape(len(x), 16) @ net.linear_weights[i].numpy()
        x = x if llama else norm(x) * at(net.ln_scales, i)
        y = norm(x, False) * at(net.ffn_ln_scales, i) if llama else x
        y = (swiglu if llama else gelu)(y @ net.ffn1_weights[i].numpy())
        x = x + y @ net.ffn2_weights[i].numpy()
        x = x if llama else norm(x) * at(net.ffn_ln_scales, i)
    return x


@pytest.mark.parametrize(
    ("llama", "wrap"), [(False, lambda f: f), (True, lambda f: f), (True, yuloh.jit.to_static)]
)
def test_a_stack_decodes_as_it_reads(llama, wrap):
    options = {"activation": "swiglu", "norm_type": "rmsnorm", "gqa_group_size": SHARED}
    options = options | {"use_neox_rotary_style": True} if llama else {"qkv_bias_attrs": True}
    net = nn.FusedMultiTransformer(16, HEADS, 8, normalize_before=llama, num_layers=2, **options)
    for param in net.parameters():
        param.set_value(normal(*param.shape).astype("float32") / 2)
    net.eval()
    x, lengths = normal(2, 6, 16).astype("float32"), np.array([4, 2])
    expected = np.stack([stack_formula(net, rows, llama) for rows in x])
    caches = [yuloh.full([2, 2, SHARED if llama else HEADS, 6, WIDTH], np.nan) for _ in range(2)]
    rope = {"rotary_embs": T(table(6, WIDTH, True)[:, None, None], "float32"), "rotary_emb_dims": 1}
    rope, causal = rope if llama else {}, T(np.tri(6, dtype=bool)[None, None])
    close(net(T(x), causal, **rope), expected, 2e-4)
    found, same = net(T(x[:, :4]), causal, caches, seq_lens=T(lengths), **rope)
    assert same[0] is caches[0]
    close(found, expected[:, :4] * (np.arange(4) < lengths[:, None])[..., None], 2e-4)
    step = wrap(lambda x, at: net(x, None, caches, seq_lens=at, time_step=at[:1], **rope)[0])
    for at in (lengths, lengths + 1):
        close(step(T(x[[0, 1], at, None]), T(at)), expected[[0, 1], at, None], 2e-4)
    with pytest.raises(ValueError, match="room for 6 positions, but needs 7"):
        net(T(x[:, :1]), None, caches, time_step=T([6]))
    with pytest.raises(ValueError, match="room for 3 positions, but needs 6"):
        net(T(x), None, [cache[:, :, :, :3] for cache in caches])


def test_a_stack_with_a_prefix():
    net = nn.FusedMultiTransformer(16, HEADS, 8, num_layers=1, trans_qkvw=False)
    x, cache = T(normal(1, 4, 16), "float32"), yuloh.zeros([2, 1, HEADS, 4, WIDTH])
    causal = T(np.tri(4, dtype=bool))
    expected, _ = net(x, causal, [cache])
    state, net = (
        net.state_dict(),
        nn.FusedMultiTransformer(16, HEADS, 8, num_layers=1, trans_qkvw=False),
    )
    net.set_state_dict(state)
    close(net(x[:, 3:], pre_caches=[cache[:, :, :, :3]]), expected[:, 3:].numpy(), 1e-5)
