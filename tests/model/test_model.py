import io
import re
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import yuloh
from yuloh import callbacks, nn
from yuloh.io import DataLoader, IterableDataset, TensorDataset
from yuloh.optimizer import SGD, Adam, lr
from yuloh.static import InputSpec

X = np.random.default_rng(0).normal(size=(10, 2)).astype("f4")
Y = X @ np.array([[2], [-1]], "f4")
DATA = TensorDataset([yuloh.to_tensor(X), yuloh.to_tensor(Y)])
QUIET = {"verbose": 0, "shuffle": False}


def linear_model(rate=0.1, optimizer=SGD, **options):
    net = nn.Linear(2, 1, nn.initializer.Constant(0), bias_attr=False)
    model = yuloh.Model(net)
    model.prepare(optimizer(rate, parameters=model.parameters()), nn.MSELoss(), **options)
    return model


def descent(updates, share=1.0):
    """Return the weight after `updates`, each a rate and the starts of its batches of four."""
    weight = np.zeros((2, 1))
    for rate, starts in updates:
        batches = [(X[i : i + 4], Y[i : i + 4]) for i in starts]
        weight -= rate * share * sum(2 * x.T @ (x @ weight - y) / len(x) for x, y in batches)
    return weight


def assert_weight(model, expected, tolerance=1e-5):
    np.testing.assert_allclose(model.network.weight.astype("float32"), expected, atol=tolerance)


class Rows(IterableDataset):
    def __iter__(self):
        return zip(X, Y, strict=True)


@pytest.mark.parametrize("data", [DATA, Rows(), DataLoader(DATA, batch_size=4)])
def test_fit_is_gradient_descent(data):
    model = linear_model(lr.ExponentialDecay(0.1, 0.5))
    model.fit(data, batch_size=4, num_iters=5, **QUIET)
    assert_weight(model, descent([(0.1 / 2**i, [4 * (i % 3)]) for i in range(5)]))


def test_a_schedule_by_epoch():
    model, by_epoch = (
        linear_model(lr.ExponentialDecay(0.1, 0.5)),
        callbacks.LRScheduler(False, True),
    )
    model.fit(DATA, batch_size=4, epochs=2, drop_last=True, callbacks=by_epoch, **QUIET)
    assert_weight(model, descent([(0.1, [0]), (0.1, [4]), (0.05, [0]), (0.05, [4])]))


@pytest.mark.parametrize("data", [DATA, Rows()])
def test_accumulation(data):
    model = linear_model()
    model.fit(data, batch_size=4, accumulate_grad_batches=2, **QUIET)
    assert_weight(model, descent([(0.1, [0, 4]), (0.1, [8])], share=0.5))


@pytest.mark.parametrize(
    "configs",
    [{"init_loss_scaling": 8.0, "dtype": "float16"}, {"level": "O2", "dtype": "bfloat16"}],
)
def test_mixed_precision(configs):
    model, seen = linear_model(amp_configs=configs), []
    model.network.register_forward_post_hook(lambda layer, x, y: seen.append(y.dtype))
    model.fit(DATA, batch_size=4, **QUIET)
    assert set(seen) == {getattr(yuloh, configs["dtype"])}
    assert_weight(model, descent([(0.1, [0]), (0.1, [4]), (0.1, [8])]), 2e-2)


def test_evaluate_and_predict_weigh_every_sample_alike():
    model = yuloh.Model(nn.Sequential(nn.Dropout(0.9)))
    labels = np.arange(10) % 2
    data = TensorDataset([yuloh.to_tensor(X), yuloh.to_tensor(labels)])
    model.prepare(loss=nn.CrossEntropyLoss(), metrics=yuloh.metric.Accuracy())
    loss = np.mean(np.logaddexp(*X.T) - X[range(10), labels])
    assert model.evaluate(data, 4, verbose=0) == {
        "loss": [pytest.approx(loss)],
        "acc": np.mean(X.argmax(1) == labels),
    }
    assert [len(part) for part in model.predict(data, 4, verbose=0)[0]] == [4, 4, 2]
    np.testing.assert_array_equal(model.predict(data, 4, stack_outputs=True, verbose=0), [X])
    [[batch_loss], [_]] = model.eval_batch([X], [labels])
    assert batch_loss == pytest.approx(loss)


class Masked(nn.Layer):
    def forward(self, x, mask=None):
        return x if mask is None else x * mask


@pytest.mark.parametrize(
    ("fields", "specs", "expected"),
    [
        ([2, 3], {}, [2, 3]),
        ([2, 3, 5], {}, [6, 5]),
        ([2, 3, 5], {"inputs": InputSpec([None])}, [2, 3, 5]),
        ([2, 3, 5], {"labels": [InputSpec([None])] * 2}, [2, 3, 5]),
    ],
)
def test_which_fields_are_labels(fields, specs, expected):
    model = yuloh.Model(Masked(), **specs)
    model.prepare(loss=lambda *seen: seen)
    assert model.evaluate([[np.full(1, n) for n in fields]], verbose=0)["loss"] == expected


def test_the_moments_come_in_paddles_order():
    spy = mock.create_autospec(callbacks.Callback, instance=True)
    linear_model().fit(DATA, DATA, batch_size=10, epochs=2, eval_freq=2, callbacks=spy, **QUIET)
    epoch = "epoch_begin train_batch_begin train_batch_end epoch_end"
    evaluation = "eval_begin eval_batch_begin eval_batch_end eval_end"
    moments = [name[3:] for name, _, _ in spy.method_calls if name.startswith("on_")]
    assert moments == f"train_begin {epoch} {evaluation} {epoch} train_end".split()
    assert spy.on_train_batch_end.call_args_list[0].args == (
        0,
        {"loss": [pytest.approx(np.mean(Y**2))], "step": 0, "batch_size": 10},
    )


def test_a_saved_model_goes_on_where_it_was(tmp_path):
    whole, resumed = linear_model(optimizer=Adam), linear_model(optimizer=Adam)
    whole.fit(DATA, batch_size=4, epochs=3, save_dir=tmp_path, save_freq=2, **QUIET)
    assert {path.name for path in tmp_path.iterdir()} == {
        f"{stem}.{suffix}" for stem in ("0", "2", "final") for suffix in ("pdparams", "pdopt")
    }
    resumed.load(tmp_path / "0.pdparams")
    resumed.fit(DATA, batch_size=4, epochs=2, **QUIET)
    assert resumed.network.weight.tolist() == whole.network.weight.tolist()


def test_a_checkpoint_that_does_not_fit(tmp_path):
    (saved := yuloh.Model(nn.Linear(2, 1, bias_attr=nn.initializer.Constant(7)))).save(
        tmp_path / "m"
    )
    model = yuloh.Model(nn.Linear(3, 1))
    with pytest.raises(ValueError, match=r"weight has shape \[2, 1\], not \[3, 1\]"):
        model.load(tmp_path / "m")
    assert model.network.bias.item() == 0
    with pytest.warns(UserWarning, match="weight has shape"):
        model.load(tmp_path / "m", skip_mismatch=True)
    assert model.network.bias.item() == saved.network.bias.item() == 7


class Scripted(yuloh.metric.Metric):
    """Gives the next of `values` in each evaluation."""

    def __init__(self, values):
        self.values, self.passes = values, 0

    def name(self):
        return "acc"

    def reset(self):
        self.passes += 1

    def update(self, *_):
        pass

    def accumulate(self):
        return self.values[(self.passes - 1) // 2]


def test_early_stopping_keeps_the_best(tmp_path):
    model = linear_model(metrics=Scripted([0.1, 0.5, 0.52, 0.4, 0.9]))
    stopping = callbacks.EarlyStopping("acc", patience=2, min_delta=0.05, verbose=0)
    model.fit(DATA, DATA, 10, epochs=5, save_dir=tmp_path, callbacks=stopping, **QUIET)
    assert (stopping.best_value, stopping.stopped_epoch) == (0.5, 3)
    assert not (tmp_path / "4.pdparams").exists()
    assert (tmp_path / "best_model.pdparams").read_bytes() == (tmp_path / "1.pdparams").read_bytes()


def test_the_rate_falls_on_a_plateau():
    model, rates = linear_model(metrics=Scripted([0.5] * 8)), []
    watcher = callbacks.Callback()
    watcher.on_eval_end = lambda logs: rates.append(model._optimizer.get_lr())
    plateau = callbacks.ReduceLROnPlateau("acc", 0.5, 2, verbose=0, cooldown=2, min_lr=0.03)
    model.fit(DATA, DATA, 10, epochs=8, callbacks=[plateau, watcher], **QUIET)
    assert rates == [0.1, 0.1, 0.05, 0.05, 0.05, 0.03, 0.03, 0.03]


def test_a_log_gets_plain_lines(capsys):
    linear_model().fit(DATA, DATA, batch_size=4, log_freq=2)
    lines = capsys.readouterr().out.split("\n")
    pattern = (
        r"(Epoch 1/1|Eval) - step (\d)/3 - loss: \d+\.\d{4} - [\d.e+]+m?s/step \(\d+% on data\)"
    )
    assert [re.fullmatch(pattern, line)[2] for line in lines[:-1]] == ["2", "3", "2", "3"]


def test_a_terminal_gets_a_bar_that_ctrl_c_closes(monkeypatch):
    monkeypatch.setattr(sys, "stdout", screen := io.StringIO())
    screen.isatty = lambda: True
    interrupt = callbacks.Callback()
    interrupt.on_train_batch_end = mock.Mock(side_effect=[None, KeyboardInterrupt])
    with pytest.raises(KeyboardInterrupt):
        linear_model().fit(DATA, batch_size=4, callbacks=interrupt)
    last = screen.getvalue().split("\r")[-1]
    assert re.fullmatch(r"Epoch 1/1: +67%.* 2/3 \[\S+<\S+, .*step.*, loss: \S+\] *\n", last)


def test_dashboards(monkeypatch):
    visualdl, run = mock.Mock(), mock.Mock()
    wandb = SimpleNamespace(run=None, init=mock.Mock(return_value=run))
    monkeypatch.setitem(sys.modules, "visualdl", visualdl)
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    boards = [callbacks.VisualDL("logs"), callbacks.WandbCallback("demo", tags=["a"])]
    linear_model().fit(DATA, DATA, batch_size=5, callbacks=boards, **QUIET)
    writer = visualdl.LogWriter.return_value
    points = [(c.kwargs["tag"], c.kwargs["step"]) for c in writer.add_scalar.call_args_list]
    assert points == [("train/loss", 0), ("train/loss", 1), ("eval/loss", 0)]
    writer.close.assert_called_once()
    assert wandb.init.call_args.kwargs.items() >= {"project": "demo"}.items()
    first = {"train/loss": pytest.approx(np.mean(Y[:5] ** 2)), "train/step": 0}
    assert run.log.call_args_list[0].args == (first,)
    monkeypatch.setitem(sys.modules, "visualdl", None)
    with pytest.raises(ModuleNotFoundError, match="pip install visualdl"):
        callbacks.VisualDL("logs")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: yuloh.Model(nn.ReLU()).fit(DATA), r"needs prepare\(optimizer, loss\)"),
        (lambda: yuloh.Model(nn.ReLU()).prepare(loss=nn.MSELoss), "instance of a Layer"),
        (lambda: linear_model().fit(X), "must be a Dataset.*not ndarray"),
        (lambda: linear_model().fit(DATA, batch_size=11, drop_last=True), "gave no batch"),
        (lambda: linear_model().fit(iter([(X, Y)]), epochs=2, verbose=0), "used up"),
        (lambda: linear_model(amp_configs={"levle": "O1"}), "not 'levle'"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        call()


def test_a_model_runs_in_static_mode_too():
    with yuloh.static.program_guard(program := yuloh.static.Program(), yuloh.static.Program()):
        model = linear_model()
        model.fit(DATA, batch_size=4, **QUIET)
        [guess] = model.predict(DATA, stack_outputs=True, verbose=0)
        assert yuloh.flops(model.network, [1, 2]) == 2
    expected = descent([(0.1, [start]) for start in (0, 4, 8)])
    np.testing.assert_allclose(guess, X @ expected, atol=1e-5)
    assert (model.mode, program.num_ops()) == ("test", 0)


def test_inputs_may_be_described_by_name():
    class Difference(nn.Layer):
        def forward(self, a, b=0):
            return a - b

    specs = {"b": InputSpec([None, 1]), "a": InputSpec([None, 2])}
    [found] = yuloh.Model(Difference(), specs).predict(DATA, stack_outputs=True, verbose=0)
    np.testing.assert_allclose(found, X - Y)
    with pytest.raises(ValueError, match=r"inputs has \['c'\], but forward begins with \['a'\]"):
        yuloh.Model(Difference(), {"c": specs["a"]})
