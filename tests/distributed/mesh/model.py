"""A small transformer whose lengths do not all divide among the ranks, and its plain training."""

import functools

import numpy as np

import yuloh
import yuloh.distributed as dist
from yuloh import nn
from yuloh.nn import functional as F

WORDS, WIDTH, HEADS, LENGTH, BATCH, STEPS = 11, 8, 2, 6, 4, 10


class Attend(nn.Layer):
    def forward(self, q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)


class Block(nn.Layer):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.q, self.v, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.k = nn.Linear(WIDTH, WIDTH, bias_attr=False)  # Adam would blow up its zero gradient
        self.attend = Attend()
        self.up, self.down = nn.Linear(WIDTH, 13), nn.Linear(13, WIDTH)

    def forward(self, x):
        h = self.norm(x)
        q, k, v = (f(h).reshape([0, 0, HEADS, -1]) for f in (self.q, self.k, self.v))
        x = x + self.out(self.attend(q, k, v).flatten(2))
        return x + self.down(F.gelu(self.up(x)))


class Transformer(nn.Layer):
    def __init__(self):
        super().__init__()
        yuloh.seed(7)
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.blocks = nn.LayerList([Block(), Block()])
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, ids):
        x = self.embed(ids)
        for block in self.blocks:
            x = block(x)
        return self.head(x)


def loss_of(logits, labels):
    return F.cross_entropy(logits, labels)


def optimizer_of(model):
    clip = nn.ClipGradByGlobalNorm(0.5)
    return yuloh.optimizer.AdamW(0.01, epsilon=1e-4, parameters=model.parameters(), grad_clip=clip)


def loader(batch=BATCH):
    ids = np.random.default_rng(0).integers(WORDS, size=(STEPS * BATCH, LENGTH + 1))
    return yuloh.io.DataLoader([(row[:-1], row[1:]) for row in ids], batch_size=batch)


def whole(x):
    return (dist.unshard_dtensor(x) if x.is_dist() else x).numpy()


def train(model, optimizer, batches):
    losses = []
    for ids, labels in batches:
        loss = loss_of(model(ids), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        losses.append(whole(loss))
    return losses


@functools.cache
def one_process():
    model = Transformer()
    losses = train(model, optimizer_of(model), loader())
    return losses, {key: x.numpy() for key, x in model.state_dict().items()}


def check_weights(state):
    for key, weight in one_process()[1].items():
        np.testing.assert_allclose(whole(state[key]), weight, rtol=0, atol=1e-5, err_msg=key)


def check(model, losses):
    np.testing.assert_allclose(losses, one_process()[0], rtol=0, atol=1e-5)
    check_weights(model.state_dict())


def megatron():
    return {
        "embed": dist.RowWiseParallel(),
        r"blocks.*.(q|k|v|up)": dist.ColWiseParallel(),
        r"blocks.*.(out|down)": dist.RowWiseParallel(),
        "head": dist.ColWiseParallel(),
    }


def grid(*names):
    """Return all ranks on axes of length 2, or on one axis."""
    ranks = np.arange(dist.get_world_size())
    return dist.ProcessMesh(ranks.reshape([2] * (len(names) - 1) + [-1]), names)
