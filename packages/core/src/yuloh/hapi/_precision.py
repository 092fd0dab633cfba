"""Mixed precision as `Model.prepare` is asked for it."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any, Final, TypeAlias

from yuloh import amp
from yuloh._array import dtypes
from yuloh._engine.errors import check_choice
from yuloh.amp._autocast import Level, checked_level
from yuloh.nn import Layer
from yuloh.optimizer import Optimizer

AmpConfigs: TypeAlias = Level | Mapping[str, Any] | None  # keywords of `auto_cast` and `GradScaler`

_OF_CASTING: Final = ("level", "dtype", "custom_white_list", "custom_black_list", "use_promote")
_OF_SCALING: Final = (
    "init_loss_scaling", "incr_ratio", "decr_ratio", "incr_every_n_steps",
    "decr_every_n_nan_or_inf", "use_dynamic_loss_scaling",
)  # fmt: skip


class Precision:
    """The casts and the loss scale of a model. Level "O2" converts the network at once."""

    def __init__(
        self, configs: AmpConfigs, network: Layer, optimizer: Optimizer[Any] | None
    ) -> None:
        given: Mapping[str, Any] = {"level": configs} if isinstance(configs, str) else configs or {}
        options = dict(given)
        for key in options:
            check_choice("a key of amp_configs", key, _OF_CASTING + _OF_SCALING)
        level = checked_level(options.setdefault("level", "O1" if options else "O0"))
        dtype = dtypes.as_dtype(options.get("dtype", "float16"))
        scaling = {key: options.pop(key) for key in _OF_SCALING if key in options}
        self._casting = None if level == "O0" else options
        # bfloat16 has the range of float32, so its gradients need no scale.
        scales = self._casting is not None and (dtype is dtypes.float16 or bool(scaling))
        self.scaler: Final = amp.GradScaler(**scaling) if scales else None
        if level == "O2":
            amp.decorate(network, optimizer, level, dtype)

    def casting(self) -> contextlib.AbstractContextManager[object]:
        """Return the scope in which the network and its loss run."""
        return amp.auto_cast(**self._casting) if self._casting else contextlib.nullcontext()
