# mypy: disallow-any-expr
"""A training script that mypy and pyright accept in strict mode, with no expression of type Any."""

from collections.abc import Iterable

import yuloh
from yuloh import Tensor, nn, sparse
from yuloh.io import DataLoader, Dataset
from yuloh.nn import functional as F
from yuloh.optimizer import AdamW, AdamWGroup
from yuloh.static import InputSpec


class Points(Dataset[tuple[Tensor, Tensor]]):
    """Points whose class is the position of their largest coordinate."""

    def __init__(self, count: int) -> None:
        self.points = yuloh.randn([count, 4])

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.points[index], self.points[index].argmax()

    def __len__(self) -> int:
        return len(self.points)


class Classifier(nn.Layer):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden, self.head = nn.Linear(4, width), nn.Linear(width, 4)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(F.gelu(self.hidden(x)))


def train(model: Classifier, data: Points) -> None:
    groups: list[AdamWGroup] = [
        {"params": model.hidden.parameters()},
        {"params": model.head.parameters(), "weight_decay": 0.0},
    ]
    schedule = yuloh.optimizer.lr.CosineAnnealingDecay(0.05, 40)
    optimizer = AdamW(schedule, parameters=groups, grad_clip=nn.ClipGradByGlobalNorm(1.0))

    @yuloh.jit.to_static(full_graph=True)
    def step(x: Tensor, y: Tensor) -> Tensor:
        loss = F.cross_entropy(model(x), y, reduction="mean")
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    batches: Iterable[list[Tensor]] = DataLoader(data, batch_size=32, shuffle=True)
    for _ in range(10):
        for x, y in batches:
            step(x, y)
            schedule.step()


@yuloh.no_grad()
def accuracy(model: Classifier, data: Points) -> float:
    _, best = model(data.points).topk(1)
    return float((best[:, 0] == data.points.argmax(1)).astype("float32").mean())


def main() -> None:
    yuloh.seed(0)
    model, data = Classifier(16), Points(128)
    train(model, data)
    assert accuracy(model.eval(), data) > 0.9

    coordinates = [[0, 1], [1, 0]]
    swap = sparse.sparse_coo_tensor(coordinates, yuloh.ones([2]), [2, 2]).to_sparse_csr()
    scores = model(data.points[:2])
    assert yuloh.allclose(sparse.matmul(swap, scores), scores.flip(0))

    yuloh.save(model.state_dict(), "model.pdparams")
    yuloh.jit.save(model, "model", [InputSpec([None, 4], "float32", "x")])
    yuloh.onnx.export(model, "model", [InputSpec([None, 4], "float32", "x")])


if __name__ == "__main__":
    main()
