"""Common mistakes. mypy and pyright must each flag the lines marked wrong, and no others."""

import yuloh
from yuloh import Tensor, nn, sparse
from yuloh.nn import functional as F
from yuloh.optimizer import AdamW, Momentum


@yuloh.jit.to_static
def scaled(x: Tensor, factor: float) -> Tensor:
    return x * factor


def misspelt(x: Tensor) -> None:
    F.cross_entropy(x, x, reduction="avg")  # wrong: "mean"
    F.interpolate(x, scale_factor=2, mode="billinear")  # wrong: "bilinear"
    nn.Conv2D(1, 1, 3, data_format="NCWH")  # wrong: "NCHW"
    nn.Linear(2, 2, bias_atr=False)  # wrong: bias_attr
    x.reshpe([-1])  # wrong: reshape
    yuloh.jit.to_static(fullgraph=True)  # wrong: full_graph
    yuloh.zeros([1], "flaot32")  # wrong: "float32"
    x.astype("in64")  # wrong: "int64"
    x.astype(yuloh.get_default_dtype())
    yuloh.amp.auto_cast(level="01")  # wrong: "O1"
    nn.Conv2d3(1, 1, 3)  # wrong: no such layer


def groups(layer: nn.Linear) -> None:
    AdamW(parameters=[{"params": layer.parameters(), "weight_decay": 0.1}])
    AdamW(parameters=[{"params": layer.parameters(), "weight_decy": 0.1}])  # wrong: the key
    Momentum(parameters=[{"params": layer.parameters(), "beta1": 0.5}])  # wrong: Adam's key
    AdamW(parameters=layer.parameters)  # wrong: not called


def tuples(x: Tensor) -> None:
    x.topk(1)[0].mean()
    x.topk(1).mean()  # wrong: values and indices
    F.relu(nn.LSTM(2, 2)(x))  # wrong: outputs and states
    F.relu(F.max_pool2d(x, 2, return_mask=True))  # wrong: values and a mask
    yuloh.grad(x, x).sum()  # wrong: a list


def arguments(x: Tensor, layer: nn.Linear) -> None:
    x.grad.sum()  # wrong: it may be None
    layer(x, x)  # wrong: one input
    scaled(x, "two")  # wrong: a number
    yuloh.jit.save("model", layer)  # wrong: the layer comes first
    sparse.matmul(x, [[1.0]])  # wrong: a tensor
