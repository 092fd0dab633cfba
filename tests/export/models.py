"""Whole models to export. `tools/check_exports.py` runs these too.

Each function returns a layer or a function, and the shapes of its inputs: None is an open length,
which is tried at two sizes, and a pair with a bound stands for integers below that bound.
"""

import numpy as np

import yuloh
import yuloh.nn.functional as F
from ops.test_table import listed
from yuloh import nn
from yuloh.nn.functional.loss import edit_distance
from yuloh.static import InputSpec
from yuloh.static.nn import cond, while_loop

MODELS = {}


def model(build):
    MODELS[build.__name__] = build
    return build


def with_statistics(layer):
    """Return `layer` with running statistics that are not the trivial ones."""
    for name, buffer in layer.state_dict().items():
        if name.endswith(("_mean", "_variance")):
            buffer.set_value(yuloh.rand(buffer.shape) + 0.5)
    return layer


@model
def convolutions():
    layer = nn.Sequential(
        nn.Conv2D(3, 4, 3, 2, 1), nn.BatchNorm2D(4), nn.Hardswish(), nn.MaxPool2D(3, 2, 1),
        nn.Conv2D(4, 4, 3, padding=1, groups=4), nn.ReLU6(), nn.AvgPool2D(2), nn.Dropout(),
        nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(4, 5), nn.Softmax(),
    )  # fmt: skip
    return with_statistics(layer), [None, 3, None, None]


@model
def open_images():
    down, up = nn.Conv2D(2, 4, 3, 2, "SAME"), nn.Conv2DTranspose(4, 2, 3, 2, 1)
    norm = nn.GroupNorm(2, 4)

    def forward(x):
        small = norm(down(x))
        return [
            F.interpolate(up(small), x.shape[2:], mode="bilinear") + x,
            F.interpolate(small, scale_factor=2),
            F.interpolate(small, scale_factor=1.5, mode="bicubic"),
            *F.max_pool2d(x, 3, 2, ceil_mode=True, return_mask=True),
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.adaptive_max_pool2d(x, 3) + F.adaptive_avg_pool2d(x, 3),
            F.pad(x, [1, 2, 0, 1], "reflect")[..., -3::-2, 1:-1],
            F.unfold(x, 3, 2),
        ]

    return forward, [None, 2, None, None]


class Transformer(nn.Layer):
    def __init__(self):
        super().__init__()
        self.tokens, self.places = nn.Embedding(11, 8, padding_idx=0), nn.Embedding(64, 8)
        self.encoder = nn.TransformerEncoder(
            nn.TransformerEncoderLayer(8, 2, 16, activation="gelu"), 2
        )
        self.head = nn.Linear(8, 11)

    def forward(self, ids):
        batch, length = ids.shape
        x = self.encoder(self.tokens(ids) + self.places(yuloh.arange(length)))
        heads = x.reshape([batch, length, 2, 4])
        mixed = F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
        logits = self.head(mixed.flatten(2)) * length**-0.5
        return logits, logits[:, -1].topk(3)[1]


@model
def transformer():
    return Transformer(), ([None, None], 11)


@model
def recurrent():
    layers = nn.LayerList([
        nn.LSTM(3, 4, 2, "bidirect"), nn.GRU(3, 4, direction="bidirect"), nn.SimpleRNN(3, 4),
        nn.SimpleRNN(3, 4, activation="relu"), nn.LSTM(3, 4, proj_size=2),
    ])  # fmt: skip

    def forward(x):
        lengths = yuloh.arange(x.shape[0]) * 5 % x.shape[1]
        return [layer(x, sequence_length=given) for layer in layers for given in (None, lengths)]

    return forward, [None, None, 3]


@model
def audio():
    from yuloh.audio import features

    layers = [
        features.Spectrogram(16, 4, 16),
        features.MelSpectrogram(8000, 20, 5, n_mels=4),
        features.MFCC(8000, n_mfcc=3, n_fft=16, hop_length=8, n_mels=4, top_db=80.0),
    ]

    def forward(x):
        window = yuloh.hann_window(8)
        again = yuloh.signal.istft(yuloh.signal.stft(x, 8, 2, window=window), 8, 2, window=window)
        return [*(layer(x) for layer in layers), again]

    return forward, [None, None]


@model
def control_flow():
    layer = nn.Linear(3, 3)

    def step(count, x, history):
        x = cond(x.mean() > 0, lambda: layer(x).tanh() - 1, lambda: x + x.shape[0] / 10)
        return count + 1, x, yuloh.concat([history, x[:1]])

    def forward(x):
        start = [yuloh.zeros([], "int64"), x, yuloh.zeros([0, 3])]
        count, y, history = while_loop(lambda n, *_: n < x.shape[0] // 4, step, start)
        positive = y[y > 0]
        return count, history, positive, cond(x.sum() > 0, lambda: x, lambda: x[1:] * 2)

    return forward, [None, 3]


@model
def derivative():
    layer = nn.Sequential(nn.Conv1D(2, 2, 3), nn.Tanh(), nn.MaxPool1D(2))

    def forward(x):
        with yuloh.enable_grad():
            x = x.detach()
            x.stop_gradient = False
            return yuloh.grad(layer(x).square().sum(), [x, layer[0].weight])

    return forward, [None, 2, None]


@model
def writes():
    def forward(x):
        y = x.clone()
        y[0] = 1
        y.T[1, ::2] *= 3
        y[y < 0] = 0.5
        y[yuloh.to_tensor([-1, 1])] += x[2]
        return y, x, x, yuloh.full([2], 3.0), yuloh.to_tensor([np.nan, -np.inf, 1])

    return forward, [None, 3]


@model
def detection():
    from yuloh.vision import ops

    def forward(corners):
        boxes = yuloh.concat([corners[:, :2], corners[:, :2] + corners[:, 2:4].abs() + 2], 1) * 30
        scores, kinds = corners[:, 4], (corners[:, 0] > 0).astype("int64")
        levels, order, _ = ops.distribute_fpn_proposals(boxes, 2, 4, 3, 56)
        features = yuloh.zeros([1, 1, corners.shape[0], 3])
        priors = ops.prior_box(
            features, yuloh.zeros([1, 3, 40, 30]), [8.0], [12.0], [2.0], clip=True
        )
        kept = ops.nms(boxes, 0.5), ops.nms(boxes, 0.4, scores, kinds, [0, 1], 4)
        return kept, levels, order, priors

    return forward, [None, 5]


@model
def proposals():
    from yuloh.vision import ops

    anchors = yuloh.rand([3, 3, 2, 4]) * 8 + yuloh.to_tensor([0.0, 0, 9, 9])

    def forward(x):
        sizes = yuloh.full([x.shape[0], 2], 20.0)
        found = ops.generate_proposals(
            x[:, :2], x[:, 2:] * 0.1, sizes, anchors, yuloh.ones_like(anchors), return_rois_num=True
        )
        boxes = (anchors + x[:, :8].transpose([0, 2, 3, 1]).reshape([-1, 3, 3, 2, 4])).flatten(1, 3)
        scores = x[:, :6].sigmoid().reshape([-1, 3, 18])
        return found, ops.matrix_nms(boxes, scores, 0.3, 0.2, 10, 5, return_index=True)

    return forward, [None, 10, 3, 3]


@model
def sequences():
    def forward(ids):
        a, b = ids[:, :5], ids[:, 3:]
        beams = ids[:, :6].reshape([-1, 2, 3])
        return edit_distance(a, b, False, [0])[0], F.gather_tree(beams, beams % 3)

    return forward, ([None, None], 5)


def vision_model(name):
    """Return a builder for one of `yuloh.vision.models`."""

    def build():
        from yuloh.vision import models

        size = 299 if "inception" in name else 224
        return with_statistics(getattr(models, name)(num_classes=3)), [None, 3, size, size]

    return build


class Trial:
    """One model, with inputs of two sizes and what it makes of them eagerly."""

    def __init__(self, name, build, batches=(8, 12)):
        self.name, rng = name, np.random.default_rng(0)
        yuloh.seed(0)
        self.model, declared = build()
        shape, bound = declared if isinstance(declared, tuple) else (declared, None)
        self.specs = [InputSpec(shape, "float32" if bound is None else "int64", "x")]
        self.runs = []
        for turn, batch in enumerate(batches, 1):
            lengths = [n or (11 * turn + axis if axis else batch) for axis, n in enumerate(shape)]
            x = rng.integers(0, bound, lengths) if bound else rng.normal(size=lengths).astype("f")
            self.runs.append([x])

    def __str__(self):
        return "model"

    def export(self, prefix, format):
        (yuloh.onnx.export if format == "onnx" else yuloh.jit.save)(self.model, prefix, self.specs)

    def run_onnx(self, prefix):
        from export.runtime import run

        return [run(f"{prefix}.onnx", *feeds) for feeds in self.runs]

    def check(self, found):
        if isinstance(self.model, nn.Layer):
            self.model.eval()
        for feeds, outputs in zip(self.runs, found, strict=True):
            with yuloh.no_grad():
                expected = listed(self.model(*map(yuloh.to_tensor, feeds)))
            for index, (output, wanted) in enumerate(zip(outputs, expected, strict=True)):
                wanted = wanted.numpy()
                scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-3)
                np.testing.assert_allclose(
                    output, wanted, 0, 1e-4 * scale, err_msg=f"output {index}", strict=True
                )
