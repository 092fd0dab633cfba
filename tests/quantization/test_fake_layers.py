"""The layers of `nn.quant.quant_layers`."""

import numpy as np
import pytest

import yuloh
from distributed.ranks import on_ranks
from quantization.reference import draw, faked, moving_scale
from support import kernels
from yuloh import nn, static, to_tensor
from yuloh.nn.quant import quant_layers as q


def close(found, expected):
    np.testing.assert_allclose(np.asarray(found), expected, 1e-5, 1e-5)


@pytest.mark.parametrize("choice", ["reference", "generated"])
def test_rounding_has_a_straight_gradient_also_where_it_clips(choice):
    x, weights, layer = 3 * draw(5, 7), draw(5, 7, seed=1), q.FakeQuantMovingAverageAbsMax()
    leaf = to_tensor(x, stop_gradient=False)
    with kernels(choice):
        y = layer(leaf)
        layer(2 * leaf)  # a later use moves the scale before the first one's gradient is taken
        (y * to_tensor(weights)).sum().backward()
    close(y.detach(), faked(x, moving_scale([x])))
    close(leaf.grad, weights)


def test_ties_zeros_infinities_and_empty_tensors():
    layer = q.FakeQuantAbsMax(quant_bits=3)
    close(layer(to_tensor([3, 0.5, 2.5, -1.5])), [3, 1, 3, -2])
    zeros = to_tensor([0.0, 0.0], stop_gradient=False)
    y = layer(zeros)
    y.sum().backward()
    close(y.detach(), [0, 0])
    close(zeros.grad, [1, 1])
    assert layer(yuloh.zeros([0, 3])).shape == [0, 3]
    frozen = q.FakeQuantMovingAverageAbsMax().eval()
    close(frozen(to_tensor([np.inf, -np.inf, np.nan])), [0.001, -0.001, np.nan])


def test_halves_are_rounded_in_float32():
    x = (draw(40) * 1e-3).astype("float16")
    y = q.FakeQuantAbsMax()(to_tensor(x))
    assert y.dtype == yuloh.float16
    np.testing.assert_allclose(y.numpy(), faked(x.astype("f"), float(abs(x).max())), 2e-3)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_channels(axis):
    x = draw(3, 4, 5)
    scale = np.abs(x).max(tuple({0, 1, 2} - {axis % 3}), keepdims=True)
    layer = q.FakeQuantChannelWiseAbsMax(None, x.shape[axis], 4, axis, quant_on_weight=True)
    close(layer(to_tensor(x)), faked(x, scale, 4))
    close(layer._scale, scale.ravel())


@pytest.mark.parametrize("compiled", [False, True])
def test_the_average_moves_only_in_training(compiled):
    layer = q.FakeQuantMovingAverageAbsMax(moving_rate=0.5)
    run = yuloh.jit.to_static(layer) if compiled else layer
    batches = [draw(4, 3, seed=seed) for seed in range(3)]
    for x in batches:
        run(to_tensor(x))
    layer.eval()
    close(run(to_tensor(2 * x)), faked(2 * x, moving_scale(batches, 0.5)))
    assert list(layer.state_dict()) == ["_scale", "_state", "_accum"]


def test_a_program_trains_the_scale_and_its_test_clone_does_not():
    main, first, batches = static.Program(), static.Program(), [draw(n, 3) for n in (2, 5)]
    yuloh.enable_static()
    try:
        with static.program_guard(main, first):
            x = static.data("x", [None, 3])
            x.stop_gradient = False
            y = q.FakeQuantMovingAverageAbsMax()(x)
            testing = main.clone(for_test=True)
            (grad,) = static.gradients(y, x)
        runner = static.Executor()
        runner.run(first)
        for count, batch in enumerate(batches, 1):
            found, slope = runner.run(main, {"x": batch}, [y, grad])
            close(found, faked(batch, moving_scale(batches[:count])))
            close(slope, np.ones_like(batch))
        close(
            runner.run(testing, {"x": 3 * batch}, [y])[0], faked(3 * batch, moving_scale(batches))
        )
    finally:
        yuloh.disable_static()


def test_output_scales():
    x = draw(4, 3)
    positive = np.maximum(x, 0)
    noting, rounding = q.MAOutputScaleLayer(nn.ReLU()), q.FakeQuantMAOutputScaleLayer(nn.ReLU())
    close(noting(to_tensor(x)), positive)
    close(noting.state_dict()["_ma_output_scale._scale"], [x.max()])
    close(rounding(to_tensor(x)), faked(positive, moving_scale([positive])))


@pytest.mark.parametrize(
    ("kind", "make", "others"),
    [
        (q.QuantizedLinear, lambda: nn.Linear(5, 3), (0,)),
        (
            q.QuantizedConv2D,
            lambda: nn.Conv2D(2, 3, 3, 2, 1, padding_mode="reflect"),
            (1, 2, 3),
        ),
        (q.QuantizedConv2DTranspose, lambda: nn.Conv2DTranspose(2, 3, 2, 2), (0, 2, 3)),
    ],
)
def test_a_layer_computes_with_the_rounded_input_and_weight(kind, make, others):
    layer, x = make(), draw(2, 2, 5, 5)
    weight = draw(*layer.weight.shape, seed=1)
    layer.weight.set_value(weight)
    quantized = kind(layer, 4, 6, 0.9, "channel_wise_abs_max", act_pre_layer=nn.ReLU)
    found = quantized(to_tensor(x)).numpy()
    assert quantized.weight is layer.weight
    layer.weight.set_value(faked(weight, np.abs(weight).max(others, keepdims=True), 4))
    close(found, layer(to_tensor(faked(np.maximum(x, 0), x.max(), 6))).numpy())


def test_matmul():
    x, y = draw(3, 4), draw(5, 4, seed=1)
    found = q.QuantizedMatmul()(to_tensor(x), to_tensor(y), transpose_y=True)
    close(found, faked(x, abs(x).max()) @ faked(y, abs(y).max()).T)


@on_ranks(2)
def test_split_layers_round_as_whole_ones():
    from yuloh.distributed import fleet, get_rank

    strategy = fleet.DistributedStrategy()
    strategy.hybrid_configs = {"mp_degree": 2}
    fleet.init(is_collective=True, strategy=strategy)
    x, weight = draw(3, 4), draw(4, 6, seed=1)
    for how, axis in (("abs_max", None), ("channel_wise_abs_max", 0)):
        expected = faked(x, abs(x).max()) @ faked(weight, abs(weight).max(axis))
        column = fleet.meta_parallel.ColumnParallelLinear(4, 6)
        column.weight.set_value(np.split(weight, 2, 1)[get_rank()])
        column = q.QuantizedColumnParallelLinear(column, weight_quantize_type=how)
        close(column(to_tensor(x)).numpy(), expected)
        row = fleet.meta_parallel.RowParallelLinear(4, 6, input_is_parallel=True)
        row.weight.set_value(np.split(weight, 2)[get_rank()])
        row = q.QuantizedRowParallelLinear(row, weight_quantize_type=how)
        close(row(to_tensor(np.split(x, 2, 1)[get_rank()])).numpy(), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: q.FakeQuantAbsMax(quant_bits=1), "quant_bits must be"),
        (lambda: q.FakeQuantAbsMax(reduce_type="sum"), "reduce_type"),
        (lambda: q.FakeQuantAbsMax()(to_tensor([1])), "int64"),
        (lambda: q.FakeQuantChannelWiseAbsMax(quant_axis=2)(yuloh.ones([2])), "quant_axis is 2"),
        (lambda: q.FakeQuantMovingAverageAbsMax(moving_rate=2), "moving_rate"),
        (lambda: q.QuantizedLinear(nn.Linear(1, 1), 8, 8, 0.9, "lsq_weight"), "lsq_weight"),
        (lambda: q.QuantizedLinear(nn.ReLU()), "takes a Linear, not a ReLU"),
        (lambda: q.QuantizedLinear(nn.utils.weight_norm(nn.Linear(2, 2))), "weight_norm"),
        (lambda: q.QuantizedMatmul(weight_bits=4), "no use for weight_bits"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
