"""What the recorded calls and the op table leave: edges, graphs and bad input."""

import numpy as np
import pytest

import yuloh
from support import assert_close, kernels, leaf
from vision.recipes import OPERATIONS, boxes, listed, noise
from yuloh import static
from yuloh.vision import ops

tensor = yuloh.to_tensor


def greedy(rows, threshold):
    kept = []
    for index, box in enumerate(rows):
        others = rows[kept]
        shared = (
            (np.minimum(others[:, 2:], box[2:]) - np.maximum(others[:, :2], box[:2]))
            .clip(0)
            .prod(1)
        )
        union = (others[:, 2:] - others[:, :2]).prod(1) + (box[2:] - box[:2]).prod() - shared
        if not ((shared > 0) & (shared > threshold * union)).any():
            kept.append(index)
    return kept


@pytest.mark.parametrize("count", [0, 1, 16, 17, 65, 257, 1500])
def test_nms_of_any_count(count):
    rows = boxes("nms", count).astype("float64")
    rows[5:8] = 3  # boxes without area overlap nothing
    assert ops.nms(tensor(rows), 0.6).tolist() == greedy(rows, 0.6)
    assert ops.nms(tensor(rows), 0.6, top_k=300).tolist() == greedy(rows, 0.6)[:300]
    tied = np.arange(count) % 3
    order = np.argsort(-tied, kind="stable")
    assert (
        ops.nms(tensor(rows), 0.6, tensor(tied)).tolist()
        == order[greedy(rows[order], 0.6)].tolist()
    )


@pytest.mark.parametrize("choice", ["reference", "generated"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_nms_on_each_kernel(choice, dtype):
    rows = np.round(boxes("kernels", 120)).astype("float64")  # whole numbers, so no rounding
    rows[3, 1], rows[9] = np.nan, rows[9, ::-1]
    given, groups = tensor(rows.T.copy(), dtype).T, np.arange(120) % 3
    members = [np.flatnonzero(groups == group) for group in (0, 2)]
    grouped = sorted(int(i) for part in members for i in part[greedy(rows[part], 0.25)])
    scores = tensor(-np.arange(120.0))
    with kernels(choice):
        assert ops.nms(given, 0.25).tolist() == greedy(rows, 0.25)
        assert ops.nms(given, 0.25, top_k=0).tolist() == []
        assert ops.nms(given, -1).tolist() == [0]
        assert ops.nms(given, 1).tolist() == list(range(120))
        assert ops.nms(given, 0.25, scores, tensor(groups), [0, 2], 20).tolist() == grouped[:20]
        assert ops.nms(given, 0.25, scores, tensor(groups), [7]).tolist() == []


@pytest.mark.parametrize("name", OPERATIONS)
def test_in_a_program_with_open_first_axes(name):
    function, args, options, _ = OPERATIONS[name]
    feed = {f"x{index}": arg for index, arg in enumerate(args) if isinstance(arg, np.ndarray)}
    eager = [tensor(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    declared, program = list(args), static.Program()
    with static.program_guard(program):
        for key, array in feed.items():
            is_filter = function == "deform_conv2d" and key in ("x2", "x3")
            shape = [len(array) if is_filter else None, *array.shape[1:]]
            declared[int(key[1:])] = static.data(key, shape, array.dtype)
        outputs = listed(getattr(ops, function)(*declared, **options))
    expected = listed(getattr(ops, function)(*eager, **options))
    for found, wanted in zip(static.Executor().run(program, feed, outputs), expected, strict=True):
        assert_close(wanted, found)


@pytest.mark.parametrize("layer", [ops.RoIAlign, ops.RoIPool, ops.PSRoIPool])
def test_no_boxes_and_boxes_off_the_map(layer):
    x, channels = leaf(np.ones((2, 4, 5, 5))), 1 if layer is ops.PSRoIPool else 4
    assert layer(2)(x, yuloh.zeros([0, 4]), tensor([0, 0])).shape == [0, channels, 2, 2]
    pooled = layer(2, 0.5)(x, tensor([[40.0, 40, 50, 50], [0, 0, 8, 8]]), tensor([0, 2]))
    assert_close(pooled, np.arange(2).repeat(4 * channels).reshape(2, channels, 2, 2))
    pooled[0].sum().backward()
    assert not x.grad.numpy().any()


def test_a_huge_box_samples_only_the_map():
    box = tensor([[-1e9, 0.0, 1e9, 4]], "float64")
    pooled = ops.roi_align(yuloh.ones([1, 1, 4, 4], "float64"), box, tensor([1]), 1)
    assert float(pooled) == pytest.approx(6 / 2e9)  # the samples at -1 to 4


def test_deformable_layer_starts_as_a_convolution():
    layer, x = ops.DeformConv2D(2, 4, 3, padding=1, groups=2), tensor(noise("x", (1, 2, 4, 5)))
    expected = yuloh.nn.functional.conv2d(x, layer.weight, layer.bias, padding=1, groups=2)
    assert_close(layer(x, yuloh.zeros([1, 18, 4, 5])), expected.numpy())


def changed(name, index, value):
    function, args, options, _ = OPERATIONS[name]
    args = [*args[:index], value, *args[index + 1 :]]
    return getattr(ops, function)(
        *(tensor(a) if isinstance(a, np.ndarray) else a for a in args), **options
    )


@pytest.mark.parametrize(
    ("name", "index", "value", "error", "message"),
    [
        ("roi_align", 2, np.array([2, 2]), ValueError, "roi_align: boxes_num must be counts"),
        ("roi_align", 2, np.array([5]), ValueError, r"boxes_num must have shape \[2\]"),
        ("roi_align", 2, [2, 3], TypeError, "boxes_num must be a Tensor"),
        ("roi_pool", 1, np.full((5, 4), np.nan), ValueError, "boxes must be finite"),
        ("psroi_pool", 3, 5, ValueError, "each of 25 bins"),
        ("nms", 0, np.ones((3, 5)), ValueError, r"nms: boxes must have shape \[N, 4\]"),
        ("nms-scores", 2, np.ones(3), ValueError, r"scores must have shape \[700\]"),
        ("yolo_loss", 2, np.full((2, 6), 3), ValueError, "gt_label must be below 3"),
        ("yolo_loss", 1, np.full((2, 6, 4), 30.0), ValueError, "fractions of the image"),
        ("yolo_loss", 4, [1, 3], ValueError, "anchor_mask"),
        ("deform_conv2d", 1, np.ones((2, 12, 3, 4)), ValueError, r"\[2, 24, 3, 4\]"),
        ("encode", 2, np.ones((2, 4), "int32"), TypeError, "target_box must hold floats"),
    ],
)
def test_bad_input(name, index, value, error, message):
    with pytest.raises(error, match=message):
        changed(name, index, value)
