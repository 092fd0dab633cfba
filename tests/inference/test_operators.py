"""Each recorded export gives what Paddle computed with it."""

import pytest

import yuloh
from inference.exports import assert_same, case, names
from support import kernels
from yuloh._formats.programs.legacy_operators import SPELLINGS
from yuloh._formats.programs.operators import TABLE

# Each of these has its row in docs/differences.md, but for eigenvalues, which have no order.
DIFFERENT = ("max_pool1d", "max_pool3d", "avg_pool3d", "hsigmoid_loss", "histogram", "eigvals")
ALL = [name for form in ("pir", "legacy") for name in names(form)]
SAME = [name for name in ALL if name.split(".")[1] not in DIFFERENT]
OWN = [name for name in ALL if "/own." in name]
FLOW = ["assignments", "lookups", "growing", "nested", "by_shape", "decoding", "nms3", "shapes"]


def run(recorded, times=1):
    predictor = yuloh.inference.create_predictor(recorded.config())
    for _ in range(times):
        found = predictor.run([recorded.inputs[name] for name in predictor.get_input_names()])
        assert_same(found, recorded.outputs)


@pytest.mark.parametrize("name", SAME)
def test_a_predictor_gives_paddles_results(name):
    with kernels("reference"):
        run(case(name))


@pytest.mark.parametrize("name", [f"pir/own.{name}" for name in FLOW] + ["legacy/own.loop"])
def test_compiled_stretches_give_them_too(name):
    run(case(name), times=2)


@pytest.mark.parametrize("name", OWN)
def test_a_program_gives_them_too(name):
    recorded, executor = case(name), yuloh.static.Executor()
    program, feeds, fetches = yuloh.static.load_inference_model(
        None, executor, model_filename=recorded.program, params_filename=recorded.weights
    )
    with kernels("reference"):
        found = executor.run(program, {feed: recorded.inputs[feed] for feed in feeds}, fetches)
    assert_same(found, recorded.outputs)


def test_each_old_operator_is_spelled_as_one_that_exists():
    assert {spelling.name for spelling in SPELLINGS.values()} - set(TABLE) == set()
