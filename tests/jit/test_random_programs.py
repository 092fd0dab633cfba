"""Seeded random Python programs: compiled, they agree with eager runs on the reference kernels."""

import importlib.util
import os
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import yuloh
from support import kernels

SEEDS = int(os.environ.get("YULOH_RANDOM_PROGRAMS", "12"))
VALUES, BUFFERS = ["a", "b", "c"], ["u", "v"]  # all [4, 4]; only buffers are written in place
VIEWS = ["[1]", "[:, 2]", "[1:3]", ".T[0]", "[::2, 1:]", ".reshape([2, 8])[1]", ".T", "[3, 1]"]


class Writer:
    def __init__(self, seed):
        self.random, self.loops = random.Random(seed), 0

    def operand(self):
        name = self.random.choice([*VALUES, *BUFFERS, "w", "flipped"])
        return f"({name} + 0)" if name not in VALUES else name  # a gradient may save it

    def expression(self, depth=2):
        if not depth:
            return self.operand()
        x, y = self.expression(depth - 1), self.expression(depth - 1)
        return self.random.choice([
            f"({x} + {y})", f"({x} * {y}).tanh()", f"({x} - {y}[0])", f"({x}.T * 0.5)",
            f"({x} @ {y}).sin()", f"({x} * {y}.mean(1, keepdim=True)).cos()",
            f"({x} - {y}.max(0))", f"yuloh.where({x} > 0.1, {x}, {y}.detach())",
            f"({x} / ({y}.square().sum() + 1))", f"yuloh.nn.functional.softmax({x})",
        ])  # fmt: skip

    def test(self):
        first, second = (f"{self.operand()}[{i}].sum() > 0.{i + 1}" for i in range(2))
        return self.random.choice(
            [first, f"not {first}", f"{first} and {second}", f"{first} or {second}"]
        )

    def block(self, depth, in_loop=False):
        return [
            line
            for _ in range(self.random.randint(1, 3))
            for line in self.statement(depth, in_loop)
        ]

    def statement(self, depth, in_loop):
        choice = self.random.choice
        kind = choice(
            ["set", "set", "write", "write", *["if", "while", "for", "jump"] * bool(depth)]
        )
        if kind == "set":
            return [f"{choice(VALUES)} = {self.expression()}"]
        if kind == "write":
            view, name, new = choice(VIEWS), choice(BUFFERS), self.expression(1)
            return [choice([f"{name}{view}.add_({new}{view})", f"{name}{view}[...] = {new}{view}"])]
        if kind == "jump":
            jump = choice(["break", "continue"]) if in_loop else "return a * 2, u + v"
            return [f"if {self.test()}:", f"    {jump}"]
        if kind == "if":
            then, otherwise = (indented(self.block(depth - 1, in_loop)) for _ in range(2))
            return [f"if {self.test()}:", *then, *choice([[], ["else:", *otherwise]])]
        self.loops += 1
        counter, body = f"n{self.loops}", indented(self.block(depth - 1, True))
        if kind == "for":
            return [f"for _ in range({choice(['2', '(a[0] > 0).sum()'])}):", *body]
        test = f"{counter} < 3 and ({self.test()})"
        return [f"{counter} = 0", f"while {test}:", f"    {counter} += 1", *body]

    def program(self):
        body = ["c, v = a * b, b + 1", "flipped = v.T"]
        body += [line for _ in range(4) for line in self.statement(2, False)]
        lines = [
            "import yuloh",
            "def f(a, b, u):",
            *indented([*body, "return a + b * c, flipped + u"]),
        ]
        return "\n".join(lines) + "\n"


def indented(lines):
    return [f"    {line}" for line in lines]


def outcome(module, function, seed):
    values = np.random.default_rng(seed).standard_normal((5, 4, 4))
    a, b, u, module.w = leaves = [yuloh.to_tensor(v, stop_gradient=False) for v in values[:4]]
    u = u * 1
    results = [*function(a, b, u), u]
    sum((y * yuloh.to_tensor(values[4])).sum() for y in results).backward()
    grads = [np.zeros((4, 4)) if x.grad is None else x.grad.numpy() for x in leaves]
    return [y.numpy() for y in results] + grads


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_program(seed, tmp_path):
    path = tmp_path / f"program_{seed}.py"
    path.write_text(text := Writer(seed).program())
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    static = yuloh.jit.to_static(module.f, full_graph=True)
    with kernels("reference"):
        expected = [outcome(module, module.f, data) for data in range(3)]
    for data, wanted in enumerate(expected):
        for got, array in zip(outcome(module, static, data), wanted, strict=True):
            assert_allclose(got, array, rtol=1e-7, atol=1e-9, err_msg=text)
