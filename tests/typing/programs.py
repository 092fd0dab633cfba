"""The types that users of programs see."""

from typing import assert_type

from yuloh import Tensor, static
from yuloh._array.protocol import HostArray


def fetches(executor: static.Executor, x: Tensor) -> None:
    assert_type(executor.run(fetch_list=[x, "y"]), list[HostArray])
    assert_type(executor.run(fetch_list=x, return_numpy=False), list[Tensor])


def branches(x: Tensor) -> None:
    assert_type(static.nn.cond(x > 0, lambda: (x, x), lambda: (-x, x)), tuple[Tensor, Tensor])
    assert_type(static.nn.switch_case(x, {0: x.sin, 1: x.cos}), Tensor)
