"""The types that `to_static` gives."""

from typing import assert_type

from yuloh import Tensor, jit, nn


@jit.to_static
def scaled(x: Tensor, factor: float = 2.0) -> Tensor:
    return x * factor


@jit.to_static(full_graph=True)
def pair(x: Tensor) -> tuple[Tensor, int]:
    return x, 1


@jit.not_to_static
def plain(x: Tensor) -> int:
    return x.ndim


class Model(nn.Layer):
    @jit.to_static
    def encode(self, x: Tensor, *, depth: int) -> list[Tensor]:
        return [x] * depth


def calls(x: Tensor) -> None:
    assert_type(scaled(x, factor=3.0), Tensor)
    scaled(x, "three")  # type: ignore[arg-type]
    assert_type(pair(x), tuple[Tensor, int])
    assert_type(pair.explain(x), str)
    assert_type(pair.rollback()(x), tuple[Tensor, int])
    assert_type(plain(x), int)
    assert_type(Model().encode(x, depth=2), list[Tensor])
    assert_type(jit.to_static(nn.Linear(1, 1)), nn.Linear)
    assert_type(jit.to_static(full_graph=True)(nn.Linear(1, 1)), nn.Linear)
    jit.to_static(plain, fullgraph=True)  # type: ignore[call-overload]
