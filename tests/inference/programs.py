"""What `record.py` exports besides the op table: real Paddle runs all of this, and we none."""

import numpy as np


def draw(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype("float32")


def ints(*values, dtype="int64"):
    return np.array(values, dtype)


def boxes(*shape):
    corners = np.abs(draw(*shape, 2)) * 10
    return np.concatenate([corners, corners + 3 + np.abs(draw(*shape, 2, seed=1)) * 6], -1)


MATRIX, IMAGE, SEQUENCE = draw(3, 4), draw(2, 4, 6, 5), draw(3, 5, 4)


def from_source(function):
    """Mark a function or a layer whose Python control flow is to be converted."""
    function.from_source = True
    return function


def converted(paddle):
    nn = paddle.nn

    def assignments(x, i):
        y = x * 2
        y[:, 1:3] = 1.5
        y[0, None, ::2] = x[1, :2]
        y[-1] = x[0] * 3
        y[i, 0] = 2.0
        y[:, i] = x[:, :1]
        y[y > 1.7] = 0.0
        y[i[0], ::-1] = x[2]
        return y

    def lookups(x, i):
        return x[i], x[:, i], x[1:, None, ::-1], x[x > 0], x[i, i], x[0, i], x[i[0] - 1], x[::-2]

    def growing(x):
        rows = []
        for k in range(paddle.shape(x)[0]):
            rows.append(x[k] * 2)
            if x[k].sum() > 0:
                x = x + 1
        last = rows.pop()
        return paddle.stack(rows), paddle.concat(rows), rows[0], last, x

    def nested(x):
        total, count = paddle.zeros_like(x), paddle.zeros([], "int64")
        while total.abs().sum() < 40:
            for k in range(count + 1):
                if k > 2:
                    break
                total = total + x * x + 0.1
            count += 1
        return total, count

    def by_shape(x):
        rows = paddle.shape(x)[0]
        x = x.reshape([rows * 2, -1]) if rows > 2 else x * 3
        return x.tanh() + paddle.arange(paddle.shape(x)[1], dtype="float32")

    def decoding(x):
        tokens = x.argmax(-1, keepdim=True)
        while tokens.sum() < 12:
            tokens = paddle.concat([tokens, (tokens[:, -1:] + 1) % 4], 1)
        return tokens

    class Doubled(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, g):
            return g * 2

    def own_gradient(x):
        return Doubled.apply(x) + 1

    class Tunable(nn.Layer):
        def __init__(self):
            super().__init__()
            self.first, self.norm = nn.Linear(4, 6), nn.BatchNorm1D(6)
            self.drop, self.last = nn.Dropout(0.5), nn.Linear(6, 2)

        def forward(self, x):
            return self.last(self.drop(self.norm(self.first(x)).tanh()))

    both = [MATRIX, ints(0, 2)]
    found = [(assignments, both), (lookups, both)]
    singles = growing, nested, by_shape, decoding, own_gradient, Tunable
    return [(f.__name__, from_source(f), xs) for f, xs in found + [(f, [MATRIX]) for f in singles]]


def raw(paddle, name, inputs, outputs, **attributes):
    """Append an operator of a protobuf program that no function of Paddle 3 appends any more."""
    helper = paddle.base.layer_helper.LayerHelper(name)
    made = {slot: helper.create_variable_for_type_inference("float32") for slot in outputs.split()}
    helper.append_op(type=name, inputs=inputs, outputs=made, attrs=attributes)
    return [y for slot, y in made.items() if slot != "XShape"]


def only_legacy(paddle):
    def op(name, inputs="X", outputs="Out", **attributes):
        slots = inputs.split()
        return lambda *xs: raw(
            paddle, name, dict(zip(slots, xs, strict=True)), outputs, **attributes
        )

    def branches(x):
        total = raw(paddle, "mean", {"X": x}, "Out")[0]
        test = raw(paddle, "less_than", {"X": total, "Y": paddle.zeros([])}, "Out")[0]
        negation = lambda p: raw(paddle, "logical_not", {"X": p}, "Out")[0]  # noqa: E731
        paddle.logical_not = paddle.static.nn.control_flow.logical_not = negation
        return paddle.static.nn.cond(test, lambda: x * 2, lambda: x - 1), x + 1

    def loop(x):
        array = paddle.tensor.create_array("float32")

        def body(i, y):
            paddle.tensor.array_write(y, i, array)
            return i + 1, y * 0.5 + x

        start = paddle.zeros([1], "int64")
        _, y = paddle.static.nn.while_loop(lambda i, y: i < 3, body, [start, x])
        joined, _ = paddle.tensor.manipulation.tensor_array_to_tensor(array, 0)
        return y, joined, paddle.tensor.array_read(array, paddle.ones([1], "int64"))

    quantizing = [MATRIX, np.abs(draw(4)) + 0.5, np.zeros(4, "float32")]
    resize = {"out_h": 9, "out_w": 4, "data_layout": "NCHW"}
    nms = {
        "score_threshold": 0.1, "nms_top_k": 6, "keep_top_k": 7, "nms_threshold": 0.3,
        "background_label": 0, "normalized": False, "nms_eta": 1.0,
    }  # fmt: skip
    found = [
        ("branches", branches, [MATRIX]),
        ("loop", loop, [MATRIX]),
        ("add_along", op("elementwise_add", "X Y", axis=1), [IMAGE, draw(4)]),
        ("mul", op("mul", "X Y", x_num_col_dims=2), [IMAGE, draw(30, 3)]),
        ("matmul", op("matmul", "X Y", transpose_Y=True, alpha=0.5), [MATRIX, draw(2, 4)]),
        ("flatten2", op("flatten2", "X", "Out XShape", axis=2), [IMAGE]),
        ("expand", op("expand", expand_times=[2, 3]), [MATRIX]),
        ("top_k", op("top_k", "X", "Out Indices", k=2), [MATRIX]),
        (
            "dropout",
            lambda x: op("dropout", "X", "Out Mask", dropout_prob=0.3, is_test=True)(x)[0],
            [MATRIX],
        ),
        ("lrn", lambda x: op("lrn", "X", "Out MidOut", n=3, alpha=0.5)(x)[0], [IMAGE]),
        ("norm", lambda x: op("norm", "X", "Out Norm", axis=1)(x)[0], [IMAGE]),
        ("lookup_table", op("lookup_table", "Ids W"), [ints([0], [2]), MATRIX]),
        (
            "affine_channel",
            op("affine_channel", "X Scale Bias", data_layout="NCHW"),
            [IMAGE, draw(4), draw(4, seed=1)],
        ),
        ("shuffle_channel", op("shuffle_channel", group=2), [IMAGE]),
        ("nms1", op("multiclass_nms", "BBoxes Scores", **nms), [boxes(2, 9), draw(2, 3, 9)]),
        ("row_conv", op("row_conv", "X Filter"), [SEQUENCE, draw(2, 4)]),
        ("quantize", op("quantize_linear", "X Scale ZeroPoint", "Y", quant_axis=1), quantizing),
        ("dequantize", op("dequantize_linear", "X Scale ZeroPoint", "Y", quant_axis=1), quantizing),
        ("triu", op("tril_triu", diagonal=1, lower=False), [MATRIX]),
        ("argmax", op("arg_max", axis=1, dtype=3), [MATRIX]),
        ("cumsum", op("cumsum", axis=1, exclusive=True, reverse=True), [MATRIX]),
        ("matmul_v2", op("matmul_v2", "X Y", trans_y=True), [MATRIX, draw(2, 4)]),
    ]
    for name in ("abs", "tanh", "sigmoid", "exp", "floor", "sin"):
        found.append((name, op(name), [MATRIX]))
    for name in ("sum", "max", "min", "prod", "mean"):
        found.append((f"reduce_{name}", op(f"reduce_{name}", dim=[1, 3], keep_dim=True), [IMAGE]))
    for name in ("nearest_interp", "bilinear_interp", "nearest_interp_v2", "bilinear_interp_v2"):
        for corners in (False, True):
            how = {"interp_method": name.partition("_")[0], "align_corners": corners, **resize}
            found.append((f"{name}_{corners}", op(name, **how), [IMAGE]))
    return found


def only_pir(paddle):
    ops = paddle._C_ops

    def quantized(x, scale, axis, rounding):
        zero, how = paddle.zeros_like(scale), (axis, 8, -128, 127, rounding, True, False)
        levels = ops.quantize_linear(x, scale, zero, zero, zero, *how)[0]
        return levels  # Paddle's own dequantize_linear quantizes once more in these programs

    def nms(b, s, n=None, eta=1.0):
        return ops.multiclass_nms3(b, s, n, 0.1, 6, 7, 0.6, False, eta, 0)

    scales = np.abs(draw(4)) + 0.5
    return [
        ("quantize", lambda x, s: quantized(x, s, -1, 0), [MATRIX, scales[:1]]),
        ("quantize_channels", lambda x, s: quantized(x, s, 1, 1), [MATRIX, scales]),
        ("fake", lambda x: ops.fake_quantize_dequantize_abs_max(x, 8, 1), [MATRIX]),
        (
            "fakes",
            lambda x: ops.fake_channel_wise_quantize_dequantize_abs_max(x, 8, 1, 1),
            [MATRIX],
        ),
        ("nms3", nms, [boxes(2, 30), draw(2, 3, 30)]),
        ("nms3_eta", lambda b, s: nms(b, s, eta=0.8), [boxes(2, 30), draw(2, 3, 30)]),
        ("nms3_none", nms, [boxes(2, 5), draw(2, 3, 5) - 1]),
        ("nms3_rois", nms, [boxes(20, 3), draw(20, 3), ints(12, 8, dtype="int32")]),
        ("cumprod", lambda x: ops.cumprod(x, 1, True, True), [MATRIX]),
        ("logcumsumexp", lambda x: ops.logcumsumexp(x, 0, False, False, True), [MATRIX]),
        ("frobenius", lambda x: ops.frobenius_norm(x, [1, 2], True, False), [IMAGE]),
        ("clip_by_norm", lambda x: ops.clip_by_norm(x, 0.5), [MATRIX]),
        (
            "var",
            lambda x: (ops.var(x, [1], False, True, 1), ops.std(x, [], True, False, 0)),
            [IMAGE],
        ),
        ("linear", lambda x, w, b: ops.linear_v2(x, w, b, False), [MATRIX, draw(4, 2), draw(2)]),
    ]


def shared(paddle):
    nn, F, vision = paddle.nn, paddle.nn.functional, paddle.vision.ops

    def recurrent(kind, **options):
        return lambda x, n: kind(4, 3, **options)(x, sequence_length=n)

    def resized(x):
        height = paddle.shape(x)[0] * 4
        return [
            F.interpolate(x, scale_factor=0.7, mode="bilinear"),
            F.interpolate(x, scale_factor=[1.5, 2.0]),
            F.interpolate(x, [height, 3], mode="bilinear", align_corners=True),
            F.interpolate(x, paddle.shape(x)[1:3], mode="bicubic"),
            F.interpolate(x, [7, 7], mode="bilinear", align_mode=1, data_format="NHWC"),
            F.interpolate(x[:, 0], [7], mode="linear", data_format="NCW"),
            F.interpolate(x[:, None], [3, 7, 2], mode="trilinear", data_format="NCDHW"),
        ]

    def shapes(x):
        n = paddle.shape(x)[0]
        parts = paddle.split(x, [1, n - 1], 0)
        made = paddle.full([n, 2], 3, "int32"), paddle.ones([n * 2]), paddle.arange(n) // 2
        moved = (
            x.reshape([0, n * 0 + 2, -1]),
            paddle.tile(x[:1], [n, 1, 1, 2]),
            x[:, :1].expand([-1, n, -1, -1]),
        )
        return *parts, *made, *moved, paddle.topk(x, n, 1), paddle.roll(x, n, 1)

    def convolutions(x):
        return [
            nn.Conv2D(4, 4, 3, 2, "SAME", groups=4)(x),
            nn.Conv2D(4, 2, 2, padding=[0, 1, 2, 0], dilation=2)(x),
            nn.Conv2D(5, 2, 3, data_format="NHWC")(x),
            nn.Conv2DTranspose(4, 4, 3, 2, 1, 1, groups=4)(x),
            nn.Conv1D(6, 2, 3, padding=1)(x[:, 0]),
            nn.MaxPool2D(3, 2, "SAME")(x),
            nn.AvgPool2D(3, 2, 1, ceil_mode=True, exclusive=False)(x[..., :5, :]),
            nn.AdaptiveAvgPool2D([4, 2])(x),
            nn.PReLU(4)(x),
        ]

    def transformer(ids):
        x = nn.Embedding(7, 8, padding_idx=0)(ids)
        mask = (ids[:, None, None] == 0).astype("float32") * -1e4
        return nn.TransformerEncoderLayer(8, 2, 16, activation="gelu")(x, mask)

    def spectra(x):
        z = paddle.signal.stft(x, 8, 2, window=None)
        waves = paddle.fft.fft(x), paddle.fft.ihfft2(x), paddle.fft.irfft(paddle.fft.rfft(x), 19)
        return z, *waves, paddle.fft.ifft(waves[0], norm="ortho"), paddle.fft.hfft(waves[0])

    def proposals(s, d, size, a):
        spread = paddle.ones_like(a)
        return vision.generate_proposals(s, d, size, a, spread, 10, 5, return_rois_num=True)

    def losses(x, label):
        soft = F.softmax_with_cross_entropy(x, F.softmax(x * 2), True, return_softmax=True)
        weighted = F.binary_cross_entropy_with_logits(x, F.sigmoid(x * 3), None, "none", x[0] + 2)
        return (
            *soft,
            weighted,
            F.cross_entropy(x, label, ignore_index=1),
            F.log_loss(x[:, :1].abs(), x[:, 1:2].abs()),
        )

    def aligned(x, label):
        lengths = paddle.full([5], 3, "int64"), paddle.full([5], 2, "int64")
        return F.ctc_loss(x, label, *lengths, reduction="none")

    lengths, counts = ints(5, 2, 3), ints(3, 1, dtype="int32")
    size = np.full((2, 2), 20, "float32")
    return [
        ("lstm", recurrent(nn.LSTM, num_layers=2, direction="bidirect"), [SEQUENCE, lengths]),
        ("gru", recurrent(nn.GRU, num_layers=2, dropout=0.5), [SEQUENCE, lengths]),
        ("rnn", lambda x: nn.SimpleRNN(4, 3, activation="relu", time_major=True)(x), [SEQUENCE]),
        ("cell", lambda x: nn.RNN(nn.GRUCell(4, 3))(x), [SEQUENCE]),
        ("resized", resized, [IMAGE]),
        ("shapes", shapes, [IMAGE]),
        ("convolutions", convolutions, [IMAGE]),
        ("transformer", transformer, [ints([1, 4, 6, 0], [2, 3, 5, 5])]),
        ("spectra", spectra, [draw(2, 20)]),
        ("losses", losses, [MATRIX, ints(0, 1, 3)]),
        ("ctc", aligned, [SEQUENCE, np.full((5, 2), [1, 2], "int32")]),
        ("spectral_norm", lambda x: nn.SpectralNorm([3, 4], 1, 2)(x), [MATRIX]),
        ("cross", lambda x: (paddle.cross(x, x * x), paddle.cross(x, x + 1, 0)), [MATRIX]),
        (
            "along",
            lambda x, i: (
                paddle.take_along_axis(x, i, 1),
                paddle.put_along_axis(x, i, 2.0, 1, "add"),
            ),
            [MATRIX, ints([0], [3], [1])],
        ),
        ("parts", lambda x: (paddle.real(z := paddle.complex(x, x * 2)), paddle.imag(z)), [MATRIX]),
        ("maxout", lambda x: F.maxout(x, 2), [IMAGE]),
        ("nms", lambda b, s: vision.nms(b, 0.3, s), [boxes(12), draw(12)]),
        (
            "matrix_nms",
            lambda b, s: vision.matrix_nms(b, s, 0.1, 0.1, 6, 7, return_index=True),
            [boxes(2, 9), draw(2, 3, 9)],
        ),
        (
            "prior_box",
            lambda x: vision.prior_box(x, x.tile([1, 1, 4, 4]), [2.0], [4.0], [2.0], flip=True),
            [IMAGE],
        ),
        ("proposals", proposals, [draw(2, 2, 3, 3), draw(2, 8, 3, 3), size, boxes(3, 3, 2)]),
        (
            "levels",
            lambda b, n: vision.distribute_fpn_proposals(b, 2, 4, 3, 6, rois_num=n),
            [boxes(4), counts],
        ),
        (
            "psroi_pool",
            lambda x, b, n: vision.psroi_pool(x, b, n, (2, 1), 0.3),
            [IMAGE, boxes(4), counts],
        ),
        ("viterbi", paddle.text.viterbi_decode, [SEQUENCE, draw(4, 4), lengths]),
    ]


def cases(paddle, legacy):
    """Return the name, the function and the inputs of each case."""
    own = only_legacy(paddle) if legacy else [*converted(paddle), *only_pir(paddle)]
    return [(f"own.{name}", function, arrays) for name, function, arrays in [*own, *shared(paddle)]]
