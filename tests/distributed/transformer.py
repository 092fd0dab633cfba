"""A small transformer, and ten steps of its training in one process to compare with."""

import functools

import numpy as np

import yuloh
from yuloh import nn

WORDS, WIDTH, HEADS, LENGTH, BATCH, STEPS = 12, 8, 4, 4, 8, 10


def batch(step, part=0, parts=1):
    words = np.random.default_rng(step).integers(0, WORDS, (BATCH, LENGTH + 1))
    mine = np.split(words, parts)[part]
    return yuloh.to_tensor(mine[:, :-1]), yuloh.to_tensor(mine[:, 1:])


class Block(nn.Layer):
    """With `time_first`, its input is [length, batch, width]."""

    def __init__(self, widen=nn.Linear, narrow=nn.Linear, time_first=False):
        super().__init__()
        self.time_first = time_first
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.out = widen(WIDTH, 3 * WIDTH), narrow(WIDTH, WIDTH)
        self.up, self.down = widen(WIDTH, 2 * WIDTH), narrow(2 * WIDTH, WIDTH)

    def forward(self, x):
        order = [1, 2, 0, 3] if self.time_first else [0, 2, 1, 3]
        heads = self.qkv(self.norm1(x)).reshape([0, 0, -1, 3 * WIDTH // HEADS])
        q, k, v = heads.transpose(order).split(3, -1)
        mixed = nn.functional.softmax(q @ k.mT) @ v
        x = x + self.out(mixed.transpose(np.argsort(order).tolist()).flatten(2))
        return x + self.down(yuloh.tanh(self.up(self.norm2(x))))


def tied_logits(embedding, x):
    return yuloh.matmul(x, embedding.weight, transpose_y=True)


class Transformer(nn.Layer):
    def __init__(self, block=Block, embedding=nn.Embedding):
        super().__init__()
        self.embedding = embedding(WORDS, WIDTH)
        self.blocks = nn.Sequential(block(), block())

    def forward(self, words):
        return tied_logits(self.embedding, self.blocks(self.embedding(words)))


def loss_of(logits, labels):
    return nn.functional.cross_entropy(logits, labels)


def first_weights():
    rng = np.random.default_rng(0)
    shapes = {name: p.shape for name, p in Transformer().named_parameters()}
    return {name: rng.normal(0, 0.3, shape).astype("float32") for name, shape in shapes.items()}


def started(model):
    model.set_state_dict(first_weights())
    return model


def optimizer_of(model, kind="AdamW"):
    # The limit is low enough to bind. The large epsilon keeps gradients that are 0 but for
    # rounding, such as those of the keys' bias, from becoming whole steps.
    clip = nn.ClipGradByNorm(0.1) if kind == "Adamax" else nn.ClipGradByGlobalNorm(0.3)
    return getattr(yuloh.optimizer, kind)(
        0.01, epsilon=1e-3, parameters=model.parameters(), grad_clip=clip
    )


def train(model, optimizer, part=0, parts=1, steps=range(STEPS), loss_of=loss_of):
    losses = []
    for step in steps:
        words, labels = batch(step, part, parts)
        loss = loss_of(model(words), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        losses.append(loss.item())
    return losses


@functools.cache
def alone(kind="AdamW"):
    """Return the losses and the last weights of one process."""
    model = started(Transformer())
    losses = train(model, optimizer_of(model, kind))
    return losses, {name: p.numpy() for name, p in model.state_dict().items()}


def piece_of(whole, param, part):
    """Return the piece of `whole` that a parameter, which may be cut among ranks, has."""
    if not getattr(param, "is_distributed", False):
        return whole
    return np.split(
        whole, whole.shape[param.split_axis] // param.shape[param.split_axis], param.split_axis
    )[part]


def assert_matches(losses, weights, kind="AdamW", piece=0):
    """The mean of the ranks' `losses`, and their `weights` by name, must be one process's."""
    everyones = []
    yuloh.distributed.all_gather_object(everyones, losses)
    expected_losses, expected = alone(kind)
    np.testing.assert_allclose(np.mean(everyones, axis=0), expected_losses, rtol=0, atol=1e-5)
    assert weights
    for name, param in weights.items():
        wanted = piece_of(expected[name], param, piece)
        np.testing.assert_allclose(param.numpy(), wanted, rtol=0, atol=1e-5, err_msg=name)
