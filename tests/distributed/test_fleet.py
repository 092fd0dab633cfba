"""Tensor, sequence and pipeline parallelism, and their combinations, match one process."""

import functools

import numpy as np
import pytest

import yuloh
import yuloh.distributed as dist
from distributed.ranks import on_ranks
from distributed.transformer import (
    BATCH,
    STEPS,
    WIDTH,
    WORDS,
    Block,
    Transformer,
    assert_matches,
    batch,
    first_weights,
    loss_of,
    optimizer_of,
    piece_of,
    started,
    tied_logits,
    train,
)
from support import assert_close, leaf
from yuloh import nn
from yuloh.distributed import fleet
from yuloh.distributed.fleet import meta_parallel as parallel
from yuloh.distributed.fleet.base import topology
from yuloh.distributed.fleet.layers.mpu import mp_ops
from yuloh.distributed.fleet.meta_parallel._pipeline import schedule
from yuloh.distributed.fleet.utils import recompute
from yuloh.distributed.fleet.utils import sequence_parallel_utils as sequence

RANK, SIZE = dist.get_rank(), dist.get_world_size()


def init(hybrid=None, **settings):
    strategy = fleet.DistributedStrategy()
    strategy.hybrid_configs = hybrid or {}
    for name, value in settings.items():
        setattr(strategy, name, value)
    return fleet.init(is_collective=True, strategy=strategy).get_hybrid_communicate_group()


def share_of(groups):
    """Return which part of each batch is this rank's, and of how many."""
    shards = groups.get_sharding_parallel_world_size()
    part = groups.get_data_parallel_rank() * shards + groups.get_sharding_parallel_rank()
    return part, groups.get_data_parallel_world_size() * shards


def cut_block(wide=parallel.ColumnParallelLinear, tall=parallel.RowParallelLinear, **options):
    return Block(
        functools.partial(wide, has_bias=True, gather_output=False),
        functools.partial(tall, input_is_parallel=True),
        **options,
    )


def cut_logits(embedding, x):
    return tied_logits(embedding, mp_ops._c_identity(x, embedding.model_parallel_group))


def cut_loss(logits, labels):
    return parallel.ParallelCrossEntropy()(logits, labels).mean()


class CutTransformer(Transformer):
    def __init__(self, block=cut_block):
        super().__init__(block, parallel.VocabParallelEmbedding)

    def forward(self, words):
        return cut_logits(self.embedding, self.blocks(self.embedding(words)))


class SequenceTransformer(CutTransformer):
    def __init__(self):
        kinds = sequence.ColumnSequenceParallelLinear, sequence.RowSequenceParallelLinear
        super().__init__(lambda: cut_block(*kinds, time_first=True))
        for name, param in self.named_parameters():
            if "norm" in name:
                sequence.mark_as_sequence_parallel_parameter(param)
        sequence.register_sequence_parallel_allreduce_hooks(self, 1, True)

    def forward(self, words):
        x = sequence.ScatterOp.apply(self.embedding(words).transpose([1, 0, 2]))
        x = sequence.GatherOp.apply(recompute(self.blocks, x))
        return cut_logits(self.embedding, x.transpose([1, 0, 2]))


def load_pieces(weights, piece):
    for name, whole in first_weights().items():
        if name in weights:
            weights[name].set_value(piece_of(whole, weights[name], piece))


def check_cut(kind, hybrid, wrap=lambda model: model):
    groups, model = init(hybrid), kind()
    load_pieces(model.state_dict(), groups.get_model_parallel_rank())
    model = fleet.distributed_model(wrap(model))
    optimizer = fleet.distributed_optimizer(optimizer_of(model))
    losses = train(model, optimizer, *share_of(groups), loss_of=cut_loss)
    assert_matches(losses, model.state_dict(), piece=groups.get_model_parallel_rank())
    return model, optimizer


@on_ranks(2, 4)
def test_tensor_parallel():
    check_cut(CutTransformer, {"mp_degree": SIZE})


@on_ranks(2)
def test_tensor_parallel_under_to_static():
    check_cut(CutTransformer, {"mp_degree": 2}, yuloh.jit.to_static(full_graph=True))


@on_ranks(2, 4)
def test_sequence_parallel_with_recompute():
    check_cut(SequenceTransformer, {"mp_degree": 2})


@on_ranks(4)
def test_tensor_parallel_with_sharding_saves_a_whole_checkpoint(tmp_path):
    model, optimizer = check_cut(CutTransformer, {"mp_degree": 2, "sharding_degree": 2})
    weights = model.sharded_state_dict()
    dist.save_state_dict(weights | optimizer.sharded_state_dict(weights), tmp_path)
    whole = started(Transformer())
    adam = optimizer_of(whole)
    train(whole, adam)
    expected = whole.sharded_state_dict()
    saved = dist.load_merged_state_dict(tmp_path)
    for key, weight in (expected | adam.sharded_state_dict(expected)).items():
        assert_close(saved[key], weight.local_tensor.numpy())


def check_pipeline(hybrid, mode="1F1B", **options):
    groups = init(hybrid)
    part, parts = share_of(groups)
    settings = {"accumulate_steps": 4, "micro_batch_size": BATCH // parts // 4}
    groups = init(hybrid, pipeline_configs=settings | {"schedule_mode": mode})
    is_cut, piece = groups.get_model_parallel_world_size() > 1, groups.get_model_parallel_rank()
    table = parallel.VocabParallelEmbedding if is_cut else nn.Embedding
    layers = parallel.PipelineLayer(
        [
            parallel.SharedLayerDesc("words", table, None, "weight", WORDS, WIDTH),
            *[parallel.LayerDesc(cut_block if is_cut else Block) for _ in range(2)],
            parallel.SharedLayerDesc(
                "words", table, cut_logits if is_cut else tied_logits, "weight", WORDS, WIDTH
            ),
        ],
        loss_fn=cut_loss if is_cut else loss_of,
        **options,
    )
    names = {"shared_layers.words": "embedding", "1": "blocks.0", "2": "blocks.1"}
    weights = {
        new + key.removeprefix(old): param
        for key, param in layers.state_dict().items()
        for old, new in names.items()
        if key.startswith(old + ".")
    }
    load_pieces(weights, piece)
    model = fleet.distributed_model(layers)
    optimizer = fleet.distributed_optimizer(optimizer_of(model))
    before = model.eval_batch(batch(0, part, parts), compute_loss=True).item()
    losses = [model.train_batch(batch(i, part, parts), optimizer).item() for i in range(STEPS)]
    assert before == pytest.approx(losses[0])
    assert_matches(losses, weights, piece=piece)


@on_ranks(2, 4)
def test_pipeline():
    check_pipeline({"pp_degree": SIZE})


@on_ranks(2)
def test_interleaved_and_recomputed_pipelines():
    check_pipeline({"pp_degree": 2}, num_virtual_pipeline_stages=2)
    check_pipeline({"pp_degree": 2}, "FThenB", seg_method="layer:Block", recompute_interval=1)


@on_ranks(4)
def test_pipeline_with_each_other_axis():
    for axis in ("dp", "mp", "sharding"):
        check_pipeline({"pp_degree": 2, f"{axis}_degree": 2})


@on_ranks(4)
def test_pipeline_passes_long_messages_and_nests():
    init({"pp_degree": 4}, pipeline_configs={"accumulate_steps": 5})
    weight = leaf([1.0], "float32")

    def scaled(pair):
        return pair[0] * weight, {"count": pair[1]["count"] + 1}

    layers = parallel.PipelineLayer([scaled] * 4, loss_fn=lambda y, _: y[0].mean() * y[1]["count"])
    inputs = yuloh.ones([5, 200_000]), {"count": 0}
    loss = fleet.distributed_model(layers).forward_backward_pipeline([inputs, None])
    assert (loss.item(), weight.grad.item()) == pytest.approx((4, 4), rel=1e-4)


@on_ranks(2)
def test_data_parallel_strategies():
    recomputed = {"recompute": True, "recompute_configs": {"checkpoints": ["blocks.0"]}}
    second = {"sharding": True, "sharding_configs": {"sharding_degree": 2, "stage": 2}}
    for settings in (recomputed, second):
        init(**settings)
        model = fleet.distributed_model(started(Transformer()))
        optimizer = fleet.distributed_optimizer(optimizer_of(model))
        assert_matches(train(model, optimizer, RANK, 2), model.state_dict())


@on_ranks(2)
def test_when_and_how_steps_are_averaged():
    """Rank `r` always has the gradient `r + 1`."""
    merging_shards = {"sharding_degree": 2, "gradient_merge_acc_step": 2}
    for settings, expected in [
        ({"gradient_merge": True, "gradient_merge_configs": {"k_steps": 2}}, [0, 1.5, 1.5, 3]),
        (
            {"sharding": True, "sharding_configs": merging_shards},
            [0, 1.5, 1.5, 3],
        ),
        ({"gradient_scale_configs": {"scale_strategy": "sum"}}, [3, 6, 9, 12]),
        ({"hybrid": {"sep_degree": 2}}, [3, 6, 9, 12]),
        (
            {"localsgd": True, "localsgd_configs": {"k_steps": 3}},
            [1.5, 2.5 + RANK, 4.5, 5.5 + RANK],
        ),
    ]:
        init(**settings)
        layer = nn.Linear(1, 1, nn.initializer.Constant(0), False)
        model = fleet.distributed_model(layer)
        sgd = fleet.distributed_optimizer(yuloh.optimizer.SGD(1.0, parameters=model.parameters()))
        seen = []
        for _ in expected:
            model(yuloh.to_tensor([RANK + 1.0])).backward()
            sgd.step()
            sgd.clear_grad()
            seen.append(-layer.weight.item())
        assert seen == expected, settings


def weights_after_each(gradients, optimizer_of, start=0.0, losses=None):
    """Yield the weights of one layer after each step, which has the next of `gradients`."""
    layer = nn.Linear(len(gradients[0]), 1, nn.initializer.Constant(start), False)
    model = fleet.distributed_model(layer)
    optimizer = fleet.distributed_optimizer(optimizer_of(parameters=model.parameters()))
    for step, gradient in enumerate(gradients):
        model(yuloh.to_tensor(gradient, "float32")).backward()
        optimizer.minimize(yuloh.to_tensor(losses[step])) if losses else optimizer.step()
        optimizer.clear_grad()
        yield layer.weight.numpy()[:, 0].copy()


@on_ranks(2)
def test_the_period_of_adaptive_localsgd_follows_the_loss():
    init(adaptive_localsgd=True, adaptive_localsgd_configs={"init_k_steps": 4, "begin_step": 1})
    sgd = functools.partial(yuloh.optimizer.SGD, 1.0)
    losses = [loss * (1 + 2 * RANK) for loss in [16.0] * 4 + [4.0] * 2 + [1.0] * 3]
    seen = weights_after_each([[RANK + 1.0]] * 9, sgd, losses=losses)
    assert [step for step, w in enumerate(seen, 1) if w == -1.5 * step] == [1, 5, 7, 8, 9]
    with pytest.raises(TypeError, match=r"minimize\(loss\)"):
        list(weights_after_each([[1.0]] * 2, sgd))


@on_ranks(2)
def test_dgc_sends_the_largest_moves_and_keeps_the_rest():
    ramp = {"rampup_begin_step": 1, "rampup_step": 2, "sparsity": [0.75, 0.9375]}
    init(dgc=True, dgc_configs=ramp)
    size = 1 << 14
    gradients = np.random.default_rng(0).normal(size=(4, 2, size)).astype("float32")
    momentum = functools.partial(yuloh.optimizer.Momentum, 1.0, 0.5)
    velocity, held = np.tile(gradients[0].mean(0), (2, 1)), np.zeros((2, size))
    expected = [-velocity[0].copy()]
    for gradient, count in zip(gradients[1:], [size // 4, size // 16, size // 16], strict=True):
        velocity = 0.5 * velocity + gradient
        held += velocity
        sent = abs(held) >= np.sort(abs(held))[:, -count, None]
        expected.append(expected[-1] - (held * sent).mean(0))
        held[sent] = velocity[sent] = 0
    found = list(weights_after_each(gradients[:, RANK], momentum))
    np.testing.assert_allclose(found, expected, atol=1e-5)
    few = list(weights_after_each([[RANK + 1.0]] * 3, momentum))  # these travel whole
    np.testing.assert_allclose(few, [[-1.5], [-3.75], [-6.375]])


@on_ranks(2)
def test_gradients_may_travel_in_float16():
    init(fp16_allreduce=True)
    [found] = weights_after_each([[0.1]], functools.partial(yuloh.optimizer.SGD, 1.0))
    assert found == -np.float32(np.float16(0.1))


@on_ranks(2)
def test_lamb_and_lars_replace_their_optimizers():
    gradient, mean = [[3.0 * (RANK + 1), 4.0 * (RANK + 1)]], np.array([4.5, 6])
    adam = functools.partial(yuloh.optimizer.Adam, 0.1)
    momentum = functools.partial(yuloh.optimizer.Momentum, 0.1)
    for hybrid in ({}, {"sharding_degree": 2}):
        init(hybrid, lamb=True)  # both weights move alike, by a tenth of their size
        np.testing.assert_allclose(next(weights_after_each(gradient, adam, 2.0)), 1.8, rtol=1e-5)
        init(hybrid, lars=True, lars_configs={"lars_coeff": 0.5, "lars_weight_decay": 0.25})
        rate = 0.1 * 0.5 * 8**0.5 / (7.5 + 0.25 * 8**0.5)
        [found] = weights_after_each(gradient, momentum, 2.0)
        np.testing.assert_allclose(found, 2 - rate * (mean + 0.25 * 2), rtol=1e-5)
    init(lamb=True, lamb_configs={"exclude_from_weight_decay": [".w_"]})
    np.testing.assert_allclose(next(weights_after_each(gradient, adam, 2.0)), 1.9, rtol=1e-5)
    with pytest.raises(TypeError, match="lamb needs an Adam"):
        next(weights_after_each(gradient, momentum))
    init(dgc=True, localsgd=True)
    with pytest.raises(ValueError, match="localsgd and dgc cannot be combined"):
        next(weights_after_each(gradient, momentum))


@on_ranks(2)
def test_an_optimizer_needs_no_init():
    topology._current.clear()
    strategy = fleet.DistributedStrategy()
    strategy.sharding, strategy.sharding_configs = True, {"sharding_degree": 1, "mp_degree": 2}
    fleet.distributed_optimizer(yuloh.optimizer.SGD(parameters=[leaf([1.0])]), strategy)
    assert fleet.get_hybrid_communicate_group().get_model_parallel_world_size() == 2


@on_ranks(2)
def test_pieces_draw_their_own_numbers_and_refuse_stray_indices():
    init({"mp_degree": 2}, tensor_parallel_configs={"tensor_init_seed": 5})
    table, drawn = parallel.VocabParallelEmbedding(4, 2), []
    dist.all_gather_object(drawn, (table.weight.tolist(), yuloh.rand([2]).tolist()))
    assert drawn[0][0] != drawn[1][0]
    assert drawn[0][1] == drawn[1][1]
    for index in (-1, 4):
        with pytest.raises((IndexError, ValueError)):
            table(yuloh.to_tensor([index]))
    losses = parallel.ParallelCrossEntropy()(yuloh.zeros([2, 3]), yuloh.to_tensor([5, -100]))
    assert_close(losses, [[np.log(6)], [0]])


@on_ranks(2)
def test_a_program_is_split_and_averaged(tmp_path):
    x = np.arange(8, dtype="float32").reshape(2, 4)
    ones = nn.initializer.Constant(1)
    yuloh.enable_static()
    try:
        init({"mp_degree": 2})
        with yuloh.static.program_guard(program := yuloh.static.Program()):
            y = yuloh.static.data("x", [None, 4])
            for axis in (1, 0):
                y = dist.split(y, (4, 4), "linear", axis, 2, axis == 0, ones)
        [found] = yuloh.static.Executor().run(program, {"x": x}, [y])
        np.testing.assert_allclose(found, x @ np.ones((4, 4)) @ np.ones((4, 4)))
        init()
        with yuloh.static.program_guard(program := yuloh.static.Program()):
            layer = nn.Linear(4, 1, nn.initializer.Constant(RANK), False)
            y = layer(yuloh.static.data("x", [None, 4]))
            fleet.distributed_optimizer(yuloh.optimizer.SGD(1.0)).minimize(y.sum())
            yuloh.static.Executor().run(program, {"x": x[RANK : RANK + 1]}, [y])
            fleet.fleet.save(tmp_path, ["x"], [y])
    finally:
        yuloh.disable_static()
    fleet.barrier_worker()
    assert_close(layer.weight, -x.mean(0)[:, None])
    assert_close(yuloh.jit.load(tmp_path / "model")(yuloh.to_tensor(x)), -x @ x.mean(0)[:, None])


@on_ranks(4)
def test_the_grid_of_ranks():
    groups = init({"mp_degree": 2, "order": ["mp", "dp"]})
    assert groups.get_model_parallel_group().ranks == [RANK % 2, RANK % 2 + 2]
    assert groups.get_data_parallel_rank() == RANK % 2
    assert groups.get_parallel_mode() == dist.ParallelMode.TENSOR_PARALLEL
    assert (fleet.worker_index(), fleet.worker_num(), fleet.node_num()) == (RANK, 4, 1)
    fleet.stop_worker()
    fleet.init_worker()
    assert fleet.all_reduce(RANK) == 6
    for kind in ("allreduce", "reduce", "broadcast", "allgather", "reduce_scatter"):
        assert fleet.collective_perf(kind, 1, {64: -1})[64] > 0
    with pytest.raises(ValueError, match="do not multiply to 4 ranks"):
        init({"mp_degree": 3})


def test_topology_agrees_with_paddle():
    grid = fleet.CommunicateTopology(["data", "pipe", "model"], [2, 2, 2])
    assert grid.get_comm_list("pipe") == [[0, 2], [1, 3], [4, 6], [5, 7]]
    assert grid.get_fused_ranks(["data", "model"]) == [[0, 1, 4, 5], [2, 3, 6, 7]]
    assert grid.get_axis_list("pipe", 1) == [2, 3, 6, 7]
    assert (grid.get_coord(5), grid.get_rank_from_stage(5, pipe=1)) == ((1, 0, 1), 7)


def test_one_forward_one_backward_bounds_what_a_stage_holds():
    for stage in range(4):
        turns = schedule(stage, 4, 1, 16, "1F1B")
        assert max(np.cumsum([1 if turn.forward else -1 for turn in turns])) == 4 - stage
        assert [turn.batch for turn in turns if not turn.forward] == list(range(16))


def test_recompute_runs_twice_with_the_same_noise_and_casts():
    calls, layer = [], nn.Linear(50, 50)

    def noisy(x, *, rate):
        calls.append(rate)
        with parallel.get_rng_state_tracker().rng_state():
            x = nn.functional.dropout(x, rate)
        return nn.functional.dropout(layer(x), rate).astype("float32")

    x = leaf(np.ones(50), "float32")
    with yuloh.amp.auto_cast(dtype="bfloat16"):
        y = recompute(noisy, x, rate=0.5, use_reentrant=False)
    state = yuloh.get_rng_state()
    y.sum().backward()
    assert (len(calls), yuloh.get_rng_state()) == (2, state)
    np.testing.assert_array_equal(layer.bias.grad.numpy(), 2.0 * (y.numpy() != 0))
    np.testing.assert_allclose(x.grad.sum().item(), y.sum().item(), atol=0.3)
    steps = [yuloh.sin, yuloh.sin, yuloh.exp]
    [grad] = yuloh.grad(fleet.recompute.recompute_sequential({"segments": 2}, steps, x), x)
    assert_close(grad, np.full(50, np.exp(np.sin(np.sin(1))) * np.cos(np.sin(1)) * np.cos(1)))


def test_a_strategy_refuses_what_it_would_not_do():
    strategy = fleet.DistributedStrategy()
    for name, value, error in [
        ("a_sync", True, ValueError),
        ("misspelt", 1, TypeError),
        ("amp", "yes", TypeError),
        ("hybrid_configs", {"pp_degree": 2, "tp_degree": 2}, ValueError),
    ]:
        with pytest.raises(error, match=f"{name}|tp_degree"):
            setattr(strategy, name, value)
    assert repr(strategy) == "DistributedStrategy()"
    strategy.hybrid_configs["pp_configs"].dp_comm_overlap = True
    assert not fleet.DistributedStrategy().hybrid_configs["pp_configs"].dp_comm_overlap


def test_a_strategy_reads_and_writes_paddles_file(tmp_path):
    written_by_paddle = """\
amp: true
amp_configs {
  custom_white_list: "a"
  custom_white_list: "b"
}
pipeline_configs {
  accumulate_steps: 4
}
hybrid_configs {
  mp_degree: 2
  pp_configs {
    dp_comm_overlap: true
  }
}
"""
    file = tmp_path / "strategy.prototxt"
    for text, encoding in [
        (written_by_paddle, "utf-8"),
        ("# a comment\r\n" + written_by_paddle.replace("\n", "\r\n"), "utf-8-sig"),
        (written_by_paddle, "utf-16"),
    ]:
        file.write_bytes(text.encode(encoding))
        strategy = fleet.DistributedStrategy()
        strategy.load_from_prototxt(file)
        assert strategy.amp_configs["custom_white_list"] == ["a", "b"]
        assert strategy.hybrid_configs["pp_configs"].dp_comm_overlap
    strategy.save_to_prototxt(file)
    assert sorted(file.read_text().splitlines()) == sorted(written_by_paddle.splitlines())
    for text, message in [
        ("amp: false a_sync: true", "a_sync"),
        ("amp_configs {", "missing"),
        ("amp:", "value"),
    ]:
        file.write_text(text)
        with pytest.raises(ValueError, match=message):
            strategy.load_from_prototxt(file)
        assert strategy.amp
