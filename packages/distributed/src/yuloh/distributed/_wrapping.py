"""A layer around another, which keeps the other's names in its state."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, TypeAlias

from yuloh import Tensor, nn
from yuloh.extend import HostArray
from yuloh.extend.sharded import ShardedWeight
from yuloh.extend.training import IncompatibleKeys

States: TypeAlias = OrderedDict[str, Tensor]
Loaded: TypeAlias = Mapping[str, Tensor | HostArray]


class Wrapper(nn.Layer):
    """Runs `layers`, and saves and loads as if it were they."""

    def __init__(self, layers: nn.Layer) -> None:
        if not isinstance(layers, nn.Layer):
            raise TypeError(f"{type(self).__name__} takes a Layer, not {type(layers).__name__}")
        super().__init__(f"{layers.full_name()}_parallel")
        self._layers = layers
        self.training: bool = layers.training

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:  # whatever the layers take and give
        return self._layers(*inputs, **kwargs)

    def state_dict(
        self,
        destination: States | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
        *,
        prefix: str = "",
    ) -> States:
        return self._layers.state_dict(
            destination, include_sublayers, structured_name_prefix, use_hook, keep_vars,
            prefix=prefix,
        )  # fmt: skip

    def sharded_state_dict(self, structured_name_prefix: str = "") -> dict[str, ShardedWeight]:
        return self._layers.sharded_state_dict(structured_name_prefix)

    def set_state_dict(
        self, state_dict: Loaded, use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        return self._layers.set_state_dict(state_dict, use_structured_name)

    set_dict = set_state_dict
    load_dict = set_state_dict

    def load_state_dict(
        self, state_dict: Loaded, strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        return self._layers.load_state_dict(state_dict, strict, assign)
