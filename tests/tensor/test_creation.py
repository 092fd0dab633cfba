"""Reading data into tensors, and writing to tensors that exist."""

import numpy as np
import pytest

import yuloh
from support import label, leaf
from yuloh import static
from yuloh._engine.traced import trace


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (True, "bool"),
        ([1, True], "int64"),
        ([1, 2.5], "float32"),
        ([1j], "complex64"),
        ([], "float32"),
        (range(3), "int64"),
        (np.float64(1), "float64"),
        ([np.float64(1)], "float32"),
        ([np.ones(2, "float16")], "float32"),
        ([np.ones(2, "int32")], "int64"),
        (np.ones(2, ">f8"), "float64"),
        (np.ones((2, 3), "int16").T, "int16"),
    ],
)
def test_dtype_follows_the_data(data, dtype):
    x = yuloh.to_tensor(data)
    assert label(x) == dtype
    assert x.tolist() == np.array(data).tolist()


def test_lists_mix_tensors_and_numbers():
    x = yuloh.to_tensor([[leaf(1.0), 0.1], yuloh.to_tensor([2, 3], "int32")])
    assert (label(x), x.tolist(), x.stop_gradient) == ("float64", [[1, 0.1], [2, 3]], True)
    assert label(yuloh.to_tensor([yuloh.to_tensor(1, "int32"), 2])) == "int64"


def test_uint16_is_bfloat16_unless_another_dtype_is_named():
    bits = np.array([0x3F80], "uint16")
    assert yuloh.to_tensor(bits).tolist() == yuloh.to_tensor(bits, "bfloat16").tolist() == [1]
    assert yuloh.to_tensor(bits, "float32").tolist() == [0x3F80]


def test_bad_data_is_refused():
    endless = []
    endless.append(endless)
    for data, error, message in [
        ([[1], [2, 3]], ValueError, "ragged"),
        ([yuloh.ones([1]), yuloh.ones([2])], ValueError, "ragged"),
        (endless, ValueError, "nested more than"),
        (["1"], TypeError, "must be numbers"),
        (None, TypeError, "must be numbers"),
        (2**63, TypeError, "fit in"),
    ]:
        with pytest.raises(error, match=f"to_tensor: .*{message}"):
            yuloh.to_tensor(data)


def test_open_dimensions_are_data_and_bounds():
    def sizes(x):
        return [yuloh.to_tensor([x.shape[0], 2]), yuloh.arange(x.shape[0])]

    with static.program_guard(static.Program()):
        open_type = static.data("x", [None], "float32")._type
    results = trace(sizes, (open_type,))((yuloh.ones([3]),))
    assert [result.tolist() for result in results] == [[3, 2], [0, 1, 2]]


@pytest.mark.parametrize("make", [yuloh.tensor, yuloh.as_tensor, yuloh.asarray])
def test_other_spellings_copy(make):
    array = np.ones(2, "float32")
    x = make(array, dtype="float32", device="cpu", requires_grad=True)
    array[0] = 5
    assert (x.tolist(), x.stop_gradient) == ([1, 1], False)


def test_asarray_shares_memory_or_says_why_not():
    array = np.ones(2)
    yuloh.asarray(yuloh.asarray(array, copy=False), copy=False).fill_(3)
    assert array.tolist() == [3, 3]
    for data, options in [([1], {}), (array, {"dtype": "int32"}), (np.ones(2, ">f8"), {})]:
        with pytest.raises(ValueError, match=r"asarray: .*copy"):
            yuloh.asarray(data, copy=False, **options)


def test_arange_leaves_out_an_end_that_rounding_would_add():
    assert yuloh.arange(1, 1.3, 0.1).shape == [3]
    assert yuloh.arange(1, yuloh.to_tensor(1.6), 0.1).shape == [6]
    assert yuloh.arange(1, 1.3001, 0.1).shape == [4]


def test_assign_gives_the_output_a_shape_and_a_dtype():
    output = yuloh.ones([2], "int32").create_tensor()
    assert yuloh.assign(2.5, output) is output
    assert (label(output), output.tolist()) == ("float64", [2.5])


def test_assign_passes_gradients_but_keeps_a_leaf_a_leaf():
    source, weight = leaf([1.0, 2.0]), leaf([0.0, 0.0])
    (
        yuloh.assign(source * 3, yuloh.zeros([2], "float64")) + yuloh.assign(source, weight)
    ).backward()
    assert (weight.tolist(), weight.grad.tolist(), source.grad.tolist()) == ([1, 2], [1, 1], [3, 3])


def test_fill_constant_puts_the_dtype_before_the_value():
    x = yuloh.tensor.fill_constant([2], "int32", 3, force_cpu=True)
    assert (label(x), x.tolist()) == ("int32", [3, 3])


def test_complex_parts_are_views():
    z = yuloh.to_tensor([1 + 2j])
    z.real().add_(1.0)
    z.imag().neg_()
    assert z.tolist() == [2 - 2j]


def test_increment_counts_in_place():
    counter = yuloh.to_tensor([2**60])
    assert yuloh.increment(counter) is counter
    assert counter.tolist() == [2**60 + 1]
    with pytest.raises(ValueError, match="increment: x must have one element"):
        yuloh.increment(yuloh.zeros([2]))


def test_changing_the_dtype_in_place_leaves_views_readable():
    x = yuloh.to_tensor([1.5, 2.5])
    view = x[1:]
    assert (x.cast_("int32").tolist(), label(x), view.tolist()) == ([1, 2], "int32", [2.5])
    view = x[1:]
    assert (label(x.equal_(2)), x.tolist(), view.tolist()) == ("bool", [False, True], [1])


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.zero_(),
        lambda x: x.cast_("float32"),
        lambda x: x.less_than_(0.0),
        lambda x: yuloh.where_(x > 5, x, 0.0),
        yuloh.increment,
    ],
)
def test_a_leaf_is_refused_before_it_changes(change):
    x = leaf([1.5])
    with pytest.raises(ValueError, match="leaf"):
        change(x)
    assert (label(x), x.tolist()) == ("float64", [1.5])
