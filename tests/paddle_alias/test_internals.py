"""What libraries expect of Paddle's internals."""

import importlib
import random

import numpy as np
import pytest

import paddle
from paddle._refused import REFUSED


def test_a_refused_name_imports_but_cannot_be_used():
    for path, names in REFUSED.items():
        module = importlib.import_module(f"paddle.{path}")
        for name in names:
            assert not isinstance(paddle.nn.Layer(), getattr(module, name))
            with pytest.raises(NotImplementedError, match=f"{name} is an internal of Paddle"):
                getattr(module, name)(1, key=2)


def test_the_tracer_shows_the_modes():
    tracer, levels = paddle.framework._dygraph_tracer(), paddle.framework.core.AmpLevel
    assert (tracer._has_grad, tracer._amp_level, tracer._amp_dtype) == (True, levels.O0, "float32")
    with paddle.no_grad(), paddle.amp.auto_cast(True, {"exp"}, {"sin"}, "O2", "bfloat16"):
        assert (tracer._has_grad, tracer._amp_level) == (False, levels.O2)
        assert paddle._training.amp_global_state().amp_dtype == "bfloat16"
        white, black = tracer._get_amp_op_list()
        assert "exp" in white - black
        assert "sin" in black - white
        tracer._has_grad = True
        assert paddle.is_grad_enabled()


def test_a_block_draws_again_what_was_drawn_before():
    from paddle.distributed.fleet.recompute.recompute import switch_rng_state_tracker

    states = paddle.get_rng_state(), {}, None, random.getstate()
    first = paddle.rand([]).item(), random.random()
    after = random.getstate()
    with switch_rng_state_tracker(*states):
        assert (paddle.rand([]).item(), random.random()) == first
    assert random.getstate() == after


def test_what_trainers_ask_of_optimizers():
    from paddle.distributed.fleet.recompute.recompute import check_recompute_necessary
    from paddle.distributed.fleet.utils import hybrid_parallel_util as util

    layer = paddle.nn.Linear(1, 1)
    sgd = paddle.optimizer.SGD(parameters=[{"params": [layer.weight]}, {"params": [layer.bias]}])
    assert [x.name for x in util.obtain_optimizer_parameters_list(sgd)] == [
        layer.weight.name,
        layer.bias.name,
    ]
    wrapper = type("Wrapper", (), {"_inner_opt": sgd})
    assert util.unwrap_optimizer(wrapper(), (wrapper,)) is sgd
    assert paddle.nn.clip._squared_l2_norm(paddle.to_tensor([3.0, 4])).tolist() == [25]
    check_recompute_necessary([1, (layer.weight,)])
    with pytest.warns(UserWarning, match="wants a gradient"):
        check_recompute_necessary([paddle.ones([1])])


def test_legacy_operators_take_attributes_in_pairs():
    import paddle._legacy_C_ops as ops

    boxes = paddle.to_tensor([[0.0, 0, 200, 200], [0, 0, 20, 20]])
    attrs = "min_level", 2, "max_level", 3, "refer_level", 3, "refer_scale", 128
    levels, rows, counts = ops.distribute_fpn_proposals(
        boxes, paddle.to_tensor([2], "int32"), 2, 2, *attrs
    )
    assert [x.tolist() for x in levels] == [[[0, 0, 20, 20]], [[0, 0, 200, 200]]]
    assert (rows.tolist(), [x.tolist() for x in counts]) == ([[1], [0]], [[1], [1]])
    assert paddle._legacy_C_ops.squared_l2_norm(boxes[1]).item() == 800


def test_a_library_derives_from_the_base_of_convolutions():
    from paddle.nn.layer import Identity
    from paddle.nn.layer.conv import _ConvNd

    layer = type("Mine", (_ConvNd,), {})(4, 6, 3, False, 2, stride=2, groups=2, bias_attr=False)
    assert (layer.weight.shape, layer._stride, layer.bias) == ([6, 2, 3, 3], [2, 2], None)
    assert isinstance(paddle.nn.Conv1DTranspose(1, 1, 1), _ConvNd)
    assert Identity is paddle.nn.Identity


def test_a_sampler_joins_the_batches_of_accumulated_steps():
    data = range(6)
    for sampler in paddle.io.BatchSampler(data), paddle.io.DistributedBatchSampler(data, 1):
        sampler._acc_steps = 4
        assert (list(sampler), len(sampler)) == ([[0, 1, 2, 3], [4, 5]], 2)


def test_places_and_conversions():
    x = paddle.ones([1])._to(dtype="float64")
    assert x.numpy().dtype == np.float64
    assert x.place._equals(paddle.device._convert_to_place("cpu"))
    assert not x.place.is_xpu_pinned_place()


def test_losses_of_one_element_add_up_whatever_their_rank():
    assert paddle.add_n([paddle.ones([]), paddle.full([1], 2.0)]).tolist() == [3]
    with pytest.raises(ValueError, match="differ"):
        paddle.add_n([paddle.ones([]), paddle.ones([2])])


def test_the_legacy_argsort_gives_values_with_gradients_and_indices():
    x = paddle.to_tensor([[2.0, 5], [3, 4]], stop_gradient=False)
    values, order = paddle._legacy_C_ops.argsort(x, "axis", 0, "descending", True)
    assert (values.tolist(), order.tolist()) == ([[3, 5], [2, 4]], [[1, 0], [0, 1]])
    values[0].sum().backward()
    assert x.grad.tolist() == [[0, 1], [1, 0]]


def test_a_legacy_operator_fills_the_outputs_that_it_is_given():
    from paddle.base.framework import _create_tensor

    x = paddle.to_tensor([[3.0, 1.2], [-6, 2.5]], stop_gradient=False)
    out, scale = _create_tensor(x.type, "rounded", x.shape, x.dtype, False), paddle.zeros([2])
    quantize = paddle._legacy_C_ops.fake_channel_wise_quantize_dequantize_abs_max
    first, second = quantize(x, out, scale, "bit_length", 3, "quant_axis", 0)
    assert (first is out, second is scale, out.name) == (True, True, "rounded")
    assert (out.tolist(), scale.tolist()) == ([[3, 1], [-6, 2]], [3, 6])
    out.sum().backward()
    assert x.grad.tolist() == [[1, 1], [1, 1]]
    with pytest.raises(ValueError, match="only dense tensors"):
        _create_tensor("rows")
