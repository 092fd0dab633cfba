"""Ten steps on a mesh give the losses and the weights of one process."""

import numpy as np
import pytest

import yuloh
import yuloh.distributed as dist
from distributed.mesh.model import (
    BATCH,
    Transformer,
    check,
    check_weights,
    grid,
    loader,
    loss_of,
    megatron,
    one_process,
    optimizer_of,
    train,
    whole,
)
from distributed.ranks import on_ranks
from yuloh.distributed.auto_parallel import Engine


def parallelized(mesh, **config):
    model = Transformer()
    return dist.parallelize(model, optimizer_of(model), mesh, config)


def batches(mesh, batch=BATCH):
    dim = "dp" if "dp" in mesh.dim_names else None
    meshes = [mesh.get_mesh_with_dim("pp", i) for i in (0, -1)] if "pp" in mesh.dim_names else mesh
    return dist.shard_dataloader(loader(batch), meshes, shard_dims=dim)


def trained(mesh, **config):
    model, optimizer = parallelized(mesh, **config)
    check(model, train(model, optimizer, batches(mesh)))
    return model, optimizer


def share(tensors):
    tensors = list(tensors)
    return sum(int(x._local_value().size) for x in tensors) / sum(int(x.size) for x in tensors)


@on_ranks(2)
def test_sharding_stages_divide_what_they_say():
    for level in range(4):
        model, optimizer = trained(grid("dp"), dp_config={"sharding_level": level})
        ids, labels = next(batches(grid("dp")))
        loss_of(model(ids), labels).backward()
        slots = [x for key, x in optimizer.state_dict().items() if "moment" in key]
        held = share(slots), share(p.grad for p in model.parameters()), share(model.parameters())
        assert held == pytest.approx([0.5] * level + [1] * (3 - level), abs=0.01)


@on_ranks(2)
def test_tensor_parallel():
    model, _ = trained(grid("mp"), mp_config={"parallelize_plan": megatron()})
    logits = model(next(iter(loader()))[0])
    assert logits.placements == [dist.Shard(2)]
    assert logits._local_shape[2] == (6, 5)[dist.get_rank()]


@on_ranks(2)
def test_sequence_parallel():
    plan = megatron() | {
        "embed": [dist.ColWiseParallel(gather_output=True), dist.SequenceParallelBegin()],
        r"blocks\.0": dist.SequenceParallelDisable(),
        r"blocks\.1": dist.SequenceParallelEnd(),
        r"blocks.*.norm": dist.SequenceParallelEnable(),
        "head": dist.RowWiseParallel(is_input_parallel=False),
    }
    trained(grid("mp"), mp_config={"parallelize_plan": plan})


@on_ranks(2)
def test_context_parallel():
    plan = {
        "embed": dist.PrepareContextParallel(),
        r"blocks.0.attend": dist.ContextParallel("all2all"),
        r"blocks.1.attend": dist.ContextParallel("p2p"),
    }
    trained(grid("sep"), cp_config={"parallelize_plan": plan})


@on_ranks(2)
def test_pipeline():
    model, _ = trained(grid("pp"), pp_config={"split_spec": "blocks"})
    assert model.head.weight._is_initialized() == (dist.get_rank() == 1)
    assert model.embed.weight._is_initialized() == (dist.get_rank() == 0)


@on_ranks(4)
def test_stage_3_with_tensor_parallelism():
    model, _ = trained(
        grid("dp", "mp"),
        dp_config={"sharding_level": 3},
        mp_config={"parallelize_plan": megatron()},
    )
    assert model.blocks[0].q.weight._local_shape == [4, 4]


@on_ranks(4)
def test_compiled_pipeline_with_micro_batches_and_stage_2():
    mesh = grid("pp", "dp")
    model, optimizer = parallelized(
        mesh, pp_config={"split_spec": {"blocks.0": dist.SplitPoint.END}}
    )
    strategy = dist.Strategy(
        {
            "pipeline": {"enable": True, "accumulate_steps": 2},
            "sharding": {"enable": True, "stage": 2},
        }
    )
    step = dist.to_static(model, None, loss_of, optimizer, strategy)
    check(model, [whole(step(*batch)) for batch in batches(mesh)])


@on_ranks(2)
def test_compiled_tensor_parallel_steps_with_merged_gradients():
    mesh = grid("mp")
    model, optimizer = parallelized(mesh, mp_config={"parallelize_plan": megatron()})
    strategy = dist.Strategy({"gradient_merge": {"enable": True, "k_steps": 2}})
    step = dist.to_static(model, None, loss_of, optimizer, strategy)
    halves = [float(step(*batch)) for batch in batches(mesh, BATCH // 2)]
    check(model, np.reshape(halves, (-1, 2)).mean(1))
    ids, labels = next(iter(loader()))
    step.eval()
    loss = float(step(ids, labels))
    assert "all_reduce" in str(step.dist_main_program())
    step.predict()
    assert float(loss_of(*step(ids), labels)) == pytest.approx(loss, abs=1e-6)
    check_weights(step.state_dict("param"))


@on_ranks(2)
def test_engine(tmp_path):
    model = Transformer()
    engine = Engine(model, loss_of, optimizer_of(model), yuloh.metric.Accuracy())
    history = engine.fit(loader(), save_dir=tmp_path, verbose=0).history
    check(model, history["loss"])
    twin = Transformer()
    other = Engine(twin, loss_of, optimizer_of(twin))
    other.load(tmp_path / "final")
    check_weights(twin.state_dict())
    ids, labels = next(iter(loader(3)))
    [[logits]] = other.predict([[ids]], verbose=0)
    np.testing.assert_allclose(logits, whole(model(ids)), atol=1e-5)
    found = engine.evaluate([[ids, labels]], verbose=0)
    assert found["acc"] == pytest.approx(np.mean(logits.argmax(-1) == labels.numpy()))


def line_engine(rate, strategy=None, loss=None):
    """Return an engine that fits `y = w * x` from w = 0, and five samples with x = 1."""
    layer = yuloh.nn.Linear(1, 1, yuloh.nn.initializer.Constant(0), False)
    sgd = yuloh.optimizer.SGD(rate, parameters=layer.parameters())
    targets = yuloh.to_tensor([[1.0], [1.0], [1.0], [1.0], [6.0]])
    engine = Engine(layer, loss or yuloh.nn.MSELoss(), sgd, strategy=strategy)
    return engine, yuloh.io.TensorDataset([yuloh.ones([5, 1]), targets])


def test_an_engine_weighs_a_short_batch_by_its_samples():
    engine, data = line_engine(0.0)
    assert engine.evaluate(data, batch_size=4, verbose=0)["loss"] == pytest.approx(40 / 5)
    with pytest.raises(ValueError, match="no whole batch"):
        engine.fit(data, batch_size=6)


def test_callbacks_steer_an_engine(tmp_path):
    callbacks, schedules = yuloh.callbacks, yuloh.optimizer.lr
    engine, data = line_engine(0.0)
    given = [callbacks.EarlyStopping(patience=2), callbacks.ModelCheckpoint(2, tmp_path)]
    found = engine.fit(data, batch_size=4, epochs=9, valid_data=data, callbacks=given, verbose=0)
    assert len(found.history["val_loss"]) == 3
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "2", "final"]
    for schedule, given, rates in [
        (schedules.StepDecay(0.1, 1, 0.5), None, [0.1, 0.05, 0.025, 0.0125]),
        (
            schedules.StepDecay(0.1, 1, 0.5),
            callbacks.LRScheduler(False, True),
            [0.1, 0.1, 0.05, 0.05],
        ),
        (schedules.ReduceOnPlateau(0.1), None, [0.1] * 4),
    ]:
        found = line_engine(schedule)[0].fit(data, None, 2, 2, callbacks=given, verbose=0)
        assert found.history["lr"] == pytest.approx(rates)


@pytest.mark.parametrize(("mode", "order"), [("1F1B", "fbfbfbfb"), ("FThenB", "ffffbbbb")])
def test_a_micro_batch_goes_backward_before_the_next_begins(mode, order, request):
    events = []
    yuloh.jit.enable_to_static(False)  # a graph could not append to them
    request.addfinalizer(lambda: yuloh.jit.enable_to_static(True))

    def loss(y, target):
        events.append("f")
        y.register_hook(lambda _: events.append("b"))
        return ((y - target) ** 2).mean()

    settings = {"enable": True, "accumulate_steps": 4, "schedule_mode": mode}
    engine, data = line_engine(0.25, dist.Strategy({"pipeline": settings}), loss)
    losses = engine.fit(data, batch_size=4, epochs=2, verbose=0).history["loss"]
    assert "".join(events[:8]) == order
    assert losses == pytest.approx([1, 0.25])


@on_ranks(2)
def test_a_long_pipeline_runs_in_rounds():
    mesh, half = grid("pp"), yuloh.nn.initializer.Constant(0.5)
    model = yuloh.nn.Sequential(*[yuloh.nn.Linear(2, 2, half, False) for _ in range(2)])
    sgd = yuloh.optimizer.SGD(1.0, parameters=model.parameters())
    dist.parallelize(model, sgd, mesh, {"pp_config": {"split_spec": {"0": dist.SplitPoint.END}}})
    strategy = dist.Strategy({"pipeline": {"enable": True, "accumulate_steps": 7}})
    step = dist.to_static(model, None, lambda y: y.mean(), sgd, strategy)
    x = dist.shard_tensor(yuloh.arange(7.0)[:, None].tile([2]), mesh[0], [dist.Replicate()])
    assert whole(step(x)) == pytest.approx(3)
    for layer in model:
        np.testing.assert_allclose(whole(layer.weight), np.full((2, 2), -1), atol=1e-6)


@on_ranks(2)
def test_shard_layer_with_a_scaler():
    def cut(name, layer, mesh):
        if name.endswith("up"):
            layer.weight = dist.shard_tensor(layer.weight, mesh, [dist.Shard(1)])

    model = dist.shard_layer(
        Transformer(),
        grid("x"),
        cut,
        lambda inputs, mesh: [dist.reshard(inputs[0], mesh, [dist.Shard(0)])],
    )
    optimizer = dist.shard_optimizer(optimizer_of(model))
    scaler, losses = dist.shard_scaler(yuloh.amp.GradScaler(init_loss_scaling=8.0)), []
    for ids, labels in [*loader(), next(iter(loader()))]:
        losses.append(loss := loss_of(model(ids), labels))
        scaler.scale(loss).backward()
        if len(losses) > 10:  # an overflow in one rank's piece alone
            model.blocks[0].up.weight.grad[0, 0] = np.inf
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
    check(model, [float(loss) for loss in losses[:10]])


@on_ranks(2)
def test_to_distributed_and_fully_shard():
    model = Transformer()
    model, optimizer, data = dist.to_distributed(model, optimizer_of(model), loader(), 2)
    check(model, train(model, optimizer, data))
    model = dist.fsdp.fully_shard(Transformer())
    check(model, train(model, optimizer_of(model), batches(grid("dp"))))
    assert share(model.parameters()) == pytest.approx(0.5, abs=0.01)


@on_ranks(2)
def test_every_optimizer():
    mesh, rng = grid("dp"), np.random.default_rng(1)
    start, target = rng.normal(size=(2, 5, 3)).astype("float32")
    names = "SGD Momentum Adam Adamax Adagrad Adadelta RMSProp Lamb NAdam RAdam ASGD Rprop LBFGS"
    for name in names.split():
        results = []
        for stage in None, dist.ShardingStage1, dist.ShardingStage3:
            weight = yuloh.nn.Parameter(yuloh.to_tensor(start))
            optimizer = getattr(yuloh.optimizer, name)(0.1, parameters=[weight])
            if stage:
                dist.shard_optimizer(optimizer, stage("dp", mesh))

            def closure(weight=weight, optimizer=optimizer):
                optimizer.clear_grad()
                loss = ((weight - target) ** 2).sum()
                loss.backward()
                return loss

            for _ in range(2):
                optimizer.step(closure) if name == "LBFGS" else (closure(), optimizer.step())
            results.append(whole(weight))
        np.testing.assert_allclose(results[1:], [results[0]] * 2, atol=1e-5, err_msg=name)


@on_ranks(2)
def test_mixed_precision_cuts_the_master_weights():
    model = Transformer()
    optimizer = optimizer_of(model)
    strategy = dist.Strategy(
        {"amp": {"enable": True, "dtype": "bfloat16", "level": "o2"}, "sharding": {"enable": True}}
    )
    dist.parallelize(model, mesh=grid("dp"))
    step = dist.to_static(model, None, loss_of, optimizer, strategy)
    losses = [float(step(*batch)) for batch in batches(grid("dp"))]
    np.testing.assert_allclose(losses, one_process()[0], atol=0.1)
    assert model.head.weight.dtype == yuloh.bfloat16
    assert share(optimizer.state_dict()["master_weights"].values()) == pytest.approx(0.5, abs=0.01)


@on_ranks(2)
def test_each_rank_reads_its_share_of_one_shuffle():
    read = []

    class Numbers(yuloh.io.Dataset):
        def __len__(self):
            return 9

        def __getitem__(self, index):
            read.append(index)
            return {"x": np.array([index]), "name": str(index)}

    yuloh.seed(dist.get_rank())
    data = yuloh.io.DataLoader(Numbers(), batch_size=4, shuffle=True)
    found = [whole(batch["x"]) for batch in dist.shard_dataloader(data, grid("dp"), ["x"], "dp")]
    assert [len(batch) for batch in found] == [4, 4, 1]
    assert sorted(np.concatenate(found).ravel()) == list(range(9))
    assert len(read) == 5
    own = [[yuloh.full([2], dist.get_rank())]]
    [[x]] = dist.shard_dataloader(own, grid("dp"), shard_dims=0, is_dataset_splitted=True)
    assert x.tolist() == [0, 0, 1, 1]


def test_a_config_that_would_be_ignored_is_refused():
    mesh = dist.ProcessMesh([0], ["mp"])
    with pytest.raises(ValueError, match="no layer is called"):
        parallelized(mesh, mp_config={"parallelize_plan": {"blocks.9": dist.ColWiseParallel()}})
    with pytest.raises(ValueError, match="offload"):
        parallelized(mesh, dp_config={"offload": True})
    with pytest.warns(UserWarning, match="no use for 'vpp_degree'"):
        dist.Strategy({"pipeline": {"vpp_degree": 2}})
