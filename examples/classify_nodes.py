"""Predict how a karate club splits, from who meets whom and the sides of its two leaders alone.

The network is a graph convolution, by a sparse matrix, and then attention over each member's
friends, by message passing. `karate/README.md` credits the data.
"""

import argparse
import csv
from pathlib import Path

import yuloh
from yuloh import Tensor, geometric, nn, sparse
from yuloh.nn import functional

DATA = Path(__file__).parent / "karate"
LEADERS = [0, 33]


def read(name: str) -> list[list[str]]:
    with (DATA / name).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))[1:]


class Network(nn.Layer):
    """Gives each member a score for each club."""

    def __init__(self, pairs: Tensor, members: int, width: int = 16) -> None:
        super().__init__()
        # Friendship goes both ways, and each member hears from themselves too.
        selves = yuloh.arange(members).tile([2, 1])
        edges = yuloh.concat([pairs, pairs.flip(0), selves], axis=1)
        sources, targets = edges.unbind()
        degrees = geometric.segment_sum(yuloh.ones([len(sources)]), targets)
        scale = degrees.rsqrt()
        weights = geometric.send_uv(scale, scale, sources, targets, "mul").flatten()
        self.links = sparse.sparse_coo_tensor(edges, weights).to_sparse_csr()
        self.features = nn.Embedding(members, width)
        self.query = nn.Linear(width, width, bias_attr=False)
        self.classes = nn.Linear(width, 2, bias_attr=False)

    def forward(self) -> Tensor:
        hidden = sparse.matmul(self.links, self.features.weight).tanh()
        scores = sparse.masked_matmul(self.query(hidden), hidden.T, self.links)
        shares = sparse.nn.functional.softmax(scores).to_sparse_coo(2)
        listeners, speakers = shares.indices().unbind()
        return self.classes(
            geometric.send_ue_recv(hidden, shares.values(), speakers, listeners, "mul")
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    yuloh.seed(options.seed)

    pairs = yuloh.to_tensor([[int(a), int(b)] for a, b in read("friendships.csv")]).T
    clubs = yuloh.to_tensor([int(club == "Officer") for _, club in read("members.csv")])
    network = Network(pairs, len(clubs))
    adam = yuloh.optimizer.Adam(0.02, parameters=network.parameters(), weight_decay=0.01)
    for step in range(1, options.steps + 1):
        loss = functional.cross_entropy(network()[LEADERS], clubs[LEADERS])
        loss.backward()
        adam.step()
        adam.clear_grad()
        if step % 25 == 0:
            print(f"step {step}: loss {float(loss):.3f}")

    right = network().argmax(1) == clubs
    others = len(clubs) - len(LEADERS)
    print(
        f"{int(right.sum() - right[LEADERS].sum())} of the other {others} members are placed right"
    )


if __name__ == "__main__":
    main()
