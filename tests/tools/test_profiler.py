"""The profiler."""

import json
import threading

import pytest

import yuloh
from yuloh import profiler
from yuloh.profiler import Profiler, RecordEvent, SummaryView, TracerEventType

ODD = 'a"\\\n</script>\x1b[2J\u2028é'


def operations(p):
    return [e for e in p.profiler_result.events if e.type is TracerEventType.Operator]


def test_a_schedule_hands_over_each_cycle():
    traces, x = [], yuloh.ones([2])
    schedule = profiler.make_scheduler(closed=1, ready=1, record=2, repeat=2, skip_first=1)
    with Profiler(
        scheduler=schedule, on_trace_ready=lambda p: traces.append(p.profiler_result)
    ) as p:
        for _ in range(14):
            yuloh.exp(x)
            p.step()
    assert [[e.name for e in trace.events] for trace in traces] == [
        ["ProfileStep#3", "exp", "ProfileStep#4", "exp"],
        ["ProfileStep#7", "exp", "ProfileStep#8", "exp"],
    ]


def test_a_training_step_has_its_phases_and_the_same_result(capsys):
    def train(watching):
        yuloh.seed(0)
        net = yuloh.nn.Linear(32, 16)
        sgd = yuloh.optimizer.SGD(0.1, net.parameters())
        with watching:
            for [x] in yuloh.io.DataLoader(
                yuloh.io.TensorDataset([yuloh.randn([8, 32])]), batch_size=4
            ):
                net(x).square().mean().backward()
                sgd.step()
                watching.step(4)
        return net.weight

    p = Profiler(record_shapes=True, with_flops=True, profile_memory=True)
    assert yuloh.allclose(train(p), train(Profiler(timer_only=True)))
    assert "Over 2 steps: reader_cost" in capsys.readouterr().out
    assert "images/s" in p.step_info("images")
    assert p.step_info() == ""
    p.summary(thread_sep=True, time_unit="us")
    text = capsys.readouterr().out
    for word in (
        "Dataloader",
        "Backward",
        "Optimization",
        "sgd",
        "float32[4, 32]",
        "FLOPs",
        "alive",
    ):
        assert word in text


def test_flops_and_memory():
    x, image, filters = yuloh.ones([10, 10]), yuloh.ones([2, 3, 8, 8]), yuloh.ones([4, 3, 3, 3])
    with Profiler(with_flops=True, profile_memory=True) as p:
        for _ in range(3):
            x @ x
        x.reshape([100])
    assert [(e.flops, e.allocated, e.alive) for e in operations(p)] == [
        *[(2000, 400, 400)] * 3,
        (0, 0, 0),
    ]
    with Profiler(with_flops=True) as p:
        yuloh.nn.functional.conv2d(image, filters)
    assert sum(e.flops for e in operations(p)) == 2 * (2 * 4 * 6 * 6) * 27


def test_a_small_write_stays_small():
    x, at = yuloh.zeros([1000]), yuloh.to_tensor([3])
    with Profiler(profile_memory=True) as p:
        x[at] = 1.0
    assert "scatter" in [e.name for e in operations(p)]
    assert sum(e.allocated or 0 for e in operations(p)) < 100


def test_a_compiled_function_is_one_operation():
    def work(x):
        return (x * x).sum()

    traced, x = yuloh.jit.to_static(work), yuloh.ones([3])
    with Profiler() as p:
        assert [traced(x).item(), traced(x).item()] == [3, 3]
    assert [e.name for e in operations(p)] == ["compiled_graph"] * 2


@pytest.mark.parametrize("export", [profiler.export_chrome_tracing, profiler.export_protobuf])
def test_any_name_stays_text(export, tmp_path, capsys):
    with Profiler(on_trace_ready=export(tmp_path / "new", "w"), record_shapes=True) as p:
        with RecordEvent(ODD):
            yuloh.ones([2]) + 1
        thread = threading.Thread(target=RecordEvent("elsewhere")(lambda: None))
        thread.start()
        thread.join()
    [path] = (tmp_path / "new").iterdir()
    assert profiler.load_profiler_result(path).events == p.profiler_result.events
    assert {ODD, "elsewhere", "add"} <= {e.name for e in p.profiler_result.events}
    if path.suffix == ".json":
        assert ODD in [row["name"] for row in json.loads(path.read_text())["traceEvents"]]
        assert "</script>" not in path.read_text()
    p.summary(views=SummaryView.UDFView)
    assert "\x1b" not in capsys.readouterr().out
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(ValueError, match="not a whole trace"):
        profiler.load_profiler_result(path)


def test_misuse():
    with Profiler() as p:
        with pytest.raises(RuntimeError, match="running already"):
            Profiler().start()
        with pytest.raises(RuntimeError, match="no trace"):
            p.summary()
    with pytest.raises(ValueError, match="format"):
        p.export("x", "xml")
    with pytest.raises(ValueError, match="record must be at least 1"):
        profiler.make_scheduler(closed=0, ready=0, record=0)
    with pytest.raises(ValueError, match="start, end"):
        Profiler(scheduler=(3, 2))


def test_cost_model():
    model = yuloh.cost_model.CostModel()
    startup, main = model.build_program()
    assert model.profile_measure(startup, main, "cpu")["time"] > 0
    found = model.get_static_op_time("multiply", forward=False, dtype="float64")
    assert found["config"] == "float64[256, 256], float64[256, 256]"
    assert {"matmul", "softmax"} <= {row["op"] for row in model.static_cost_data()}
    with pytest.raises(ValueError, match="one of abs"):
        model.get_static_op_time("sing")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_trace_that_an_editor_has_saved(tmp_path, encoding):
    row = {"name": "größe", "cat": "Operator", "tid": 7, "ts": 1.5, "dur": 2, "args": {}}
    text = "\n" + json.dumps({"traceEvents": [row]}, indent=2, ensure_ascii=False)
    (path := tmp_path / "trace.json").write_text(text, encoding)
    [event] = profiler.load_profiler_result(path).events
    assert (event.name, event.thread, event.start_ns, event.end_ns) == ("größe", 7, 1500, 3500)
    path.write_text("")
    with pytest.raises(ValueError, match="not a whole trace"):
        profiler.load_profiler_result(path)
