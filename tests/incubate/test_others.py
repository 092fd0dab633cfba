"""Graphs, random states, shared tensors and marks."""

import subprocess
import sys

import pytest

import yuloh
from incubate.formulas import T
from yuloh import incubate
from yuloh.incubate.nn import functional as F

SHARING = """
import yuloh
import yuloh.incubate.multiprocessing as mp

def work(queue):
    x, w = queue.get()
    x.add_(yuloh.ones_like(x))
    w.set_value(w * 2)
    assert (w.name, w.stop_gradient) == ("w", False)

if __name__ == "__main__":
    context = mp.get_context("spawn")
    x, w = yuloh.zeros([2, 3], "bfloat16").T, yuloh.nn.Parameter(yuloh.ones([2]), name="w")
    queue = context.SimpleQueue()
    queue.put((x, w))
    work(queue)  # sent again, it is still the same memory
    queue.put((x, w))
    child = context.Process(target=work, args=(queue,))
    child.start()
    child.join()
    assert child.exitcode == 0
    assert (x.tolist(), w.tolist()) == ([[2, 2]] * 3, [4, 4])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="descriptors are passed as on POSIX")
def test_tensors_are_shared_between_processes(tmp_path):
    (tmp_path / "sharing.py").write_text(SHARING)
    subprocess.run([sys.executable, tmp_path / "sharing.py"], check=True, timeout=120)


def test_graphs():
    row, colptr = T([2, 3, 0, 1, 0]), T([0, 1, 3, 4, 5])
    found = incubate.graph_khop_sampler(row, colptr, T([1]), [-1, -1], T([5, 6, 7, 8, 9]), True)
    assert [x.flatten().tolist() for x in found] == [
        [1, 2, 2, 3], [0, 0, 1, 2], [1, 3, 0, 2], [0], [6, 7, 9, 5],
    ]  # fmt: skip
    assert incubate.graph_sample_neighbors(row, colptr, T([1]))[0].tolist() == [3, 0]
    found = incubate.graph_reindex(T([5]), T([7, 5, 8]), T([2, 1], "int32"))
    assert [x.tolist() for x in found] == [[1, 0, 2], [0, 0, 0], [5, 7, 8]]
    assert incubate.graph_send_recv(T([1.0, 4.0]), T([0, 1]), T([0, 0]), "mean").tolist() == [
        2.5,
        0,
    ]


def test_recomputation_runs_twice_and_gives_the_gradient():
    x, calls = yuloh.to_tensor([3.0], stop_gradient=False), []
    y = incubate.distributed.fleet.recompute_hybrid(
        {"offload": False}, lambda x: calls.append(1) or x * x, x
    )
    y.backward()
    assert (x.grad.tolist(), len(calls)) == ([6], 2)


def test_random_states_by_index():
    yuloh.seed(3)
    expected = [yuloh.rand([1]).item() for _ in range(2)]
    yuloh.seed(3)
    first, second = incubate.get_rng_state(use_index=True), incubate.register_rng_state_as_index()
    drawn = []
    for index in (first, second, second, first):
        incubate.set_rng_state(index, use_index=True)
        drawn.append(yuloh.rand([1]).item())
    assert drawn == [expected[0], expected[0], expected[1], expected[1]]


def test_inference_and_autotune(tmp_path):
    layer, x = yuloh.nn.Linear(3, 2), yuloh.ones([1, 3])
    y = incubate.inference(layer)(x)
    assert y.stop_gradient
    assert y[0].tolist() == pytest.approx(layer.weight.numpy().sum(0).tolist(), abs=1e-6)
    assert (
        incubate.inference(precision_mode="bfloat16")(lambda x: x @ x.T)(x).dtype is yuloh.bfloat16
    )
    (tmp_path / "c.json").write_text('{"kernel": {"enable": 1}}', encoding="utf-8-sig")
    with pytest.raises(ValueError, match="not enable=1"):
        incubate.autotune.set_config(tmp_path / "c.json")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.fused_rms_norm(x, x[0, 0], None, 1e-6), r"weight has shape \[8\].*axis 1"),
        (lambda x: F.fused_layer_norm(x, None, x[0, 0, :7], 1e-6, 1, 2), "the norm's bias has"),
        (lambda x: F.fused_bias_act(x, x[0, 0, :4]), "the bias must have 8 values"),
        (lambda x: F.fused_bias_act(x, shift=x[0, 0], act_method="geglu"), "shift must have 4"),
        (lambda x: incubate.autograd.jvp(yuloh.sum, x, x[0]), r"shapes \[\[2, 3, 8\]\], not"),
        (
            lambda x: F.masked_multihead_attention(
                x.flatten(1), yuloh.zeros([2, 2, 1, 4, 8]), src_mask=x[:, :1, None, :1],
                rotary_tensor=yuloh.ones([1, 1, 1, 1, 8]), rotary_emb_dims=1,
            ),
            "the cosines and then the sines",
        ),
        (
            lambda x: incubate.optimizer.functional.minimize_lbfgs(yuloh.sum, x[0, 0], -1),
            "history_size",
        ),
    ],
)  # fmt: skip
def test_an_error_names_the_argument(call, message):
    with pytest.raises(ValueError, match=message):
        call(yuloh.ones([2, 3, 8]))
