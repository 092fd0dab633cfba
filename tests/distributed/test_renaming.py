"""Loading a model hub's files through `aoa_config`, and writing them."""

import numpy as np
import pytest

import yuloh
from yuloh import distributed as dist

Q, K, V = np.split(np.arange(16, dtype="float32").reshape(8, 2), [4, 6])
SAVED = {"q": Q, "k": K, "v": V, "l.0.w": K + 1, "l.10.w": V + 1}
FUSED = "fused_qkv, num_heads=4, num_key_value_groups = 2"
GROUPED = np.concatenate([Q[:2], K[:1], V[:1], Q[2:], K[1:], V[1:]])


@pytest.fixture
def folder(tmp_path):
    for index, (key, x) in enumerate(SAVED.items()):
        yuloh.save({key: yuloh.to_tensor(x)}, tmp_path / f"model-{index}.safetensors")
    return tmp_path


def load(folder, statements, expected):
    state = {key: yuloh.full(x.shape, -1.0) for key, x in expected.items()}
    config = statements and {"aoa_statements": statements}
    dist.load_state_dict(state, folder, aoa_config=config, safetensors=True)
    return state


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        (None, SAVED),
        (["q^T -> q", "q -> tied"], {"q": Q.T, "tied": Q.T, "k": K}),
        (["l.$LAYER_ID.w^T -> m.$LAYER_ID"], {"m.0": K.T + 1, "m.10": V.T + 1}),
        (["k^T, v^T -> kv, fused_ffn"], {"kv": np.hstack([K.T, V.T])}),
        (["q -> a, b, axis=0", "b -> b, permute='[1, 0]'"], {"a": Q[:2], "b": Q[2:].T}),
        ([f"q^T, k^T, v^T -> all, {FUSED}"], {"all": GROUPED.T}),
        (
            [f"q, k, v -> all, {FUSED}, axis=0", f"all -> a, b, c, {FUSED}, axis=0"],
            {"all": GROUPED, "a": Q, "b": K, "c": V},
        ),
        (["_ -> new"], {"new": np.full(2, -1)}),
    ],
)
def test_loading(folder, statements, expected):
    for key, x in load(folder, statements, expected).items():
        np.testing.assert_array_equal(x.numpy(), expected[key])


def test_a_rank_takes_its_block(folder):
    piece = yuloh.zeros([2, 1])
    state = {"t": dist.ShardedWeight("t", piece, (2, 1), (2, 4), (0, 3))}
    dist.load_state_dict(state, folder, aoa_config={"aoa_statements": ["q^T -> t"]})
    np.testing.assert_array_equal(piece.numpy(), Q.T[:, 3:])
    with pytest.raises(NotImplementedError, match="whole"):
        dist.load_state_dict(state, folder, aoa_config={"aoa_statements": ["k, v -> t, fused_ffn"]})


def test_what_is_used_up_is_not_given(folder):
    config = {"aoa_statements": ["weight^T -> w, dtype='float16'", "bias -> _"]}
    [(key, x)] = yuloh.nn.Linear(2, 3).full(config, memory_growth_threshold=1)
    assert (key, x.shape, x.dtype, x.is_contiguous()) == ("w", [3, 2], yuloh.float16, True)
    config = {"aoa_statements": ["k, v -> kv, axis=0", "l.$LAYER_ID.w -> _"]}
    merged = dist.checkpoint.load_merged_state_dict(folder, aoa_config=config)
    assert {key: x.shape for key, x in merged.items()} == {"q": [4, 2], "kv": [4, 2]}


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("q z", "must read"),
        ("q, k -> y, z", "must read"),
        ("l.*.w -> z", "may use only"),
        ("q -> z, scale=2", "may use only"),
        ("absent -> z", "there is no 'absent'"),
        ("q, k -> z, axis=1", "cannot be done"),
        ("q -> y", "have nothing for"),
        ("k -> z", "was saved as"),
    ],
)
def test_a_wrong_statement_is_refused(folder, statement, message):
    with pytest.raises((ValueError, KeyError), match=message):
        load(folder, [statement], {"z": Q})
