"""The settings of `to_static` and `Engine`."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from yuloh.amp import Level
from yuloh.extend import DTypeName


class BaseConfig:
    """Named settings. Setting one that nothing reads gives a warning."""

    def __setattr__(self, name: str, value: object) -> None:
        if name not in getattr(self, "__dataclass_fields__", (name,)):
            warnings.warn(f"{type(self).__name__} has no use for {name!r}", stacklevel=2)
        super().__setattr__(name, value)

    def from_dict(self, config_dict: Mapping[str, Any]) -> None:
        """Take settings from a dict, in which a section is a dict."""
        for name, value in config_dict.items():
            if isinstance(section := getattr(self, name, None), BaseConfig):
                section.from_dict(value)
            else:
                setattr(self, name, value)

    def to_dict(self) -> dict[str, Any]:  # a value, or the dict of a section
        """Return what `from_dict` takes."""
        return {k: v.to_dict() if isinstance(v, BaseConfig) else v for k, v in vars(self).items()}

    def get(self, k: str, d: object = None) -> Any:
        """Return the entry `k` of `to_dict()`, or else `d`."""
        return self.to_dict().get(k, d)


@dataclass
class AMPConfig(BaseConfig):
    """Mixed precision, as `amp.auto_cast`, `amp.decorate` and `amp.GradScaler` have it."""

    enable: bool = False
    dtype: DTypeName = "float16"
    level: Level = "o1"
    init_loss_scaling: float = 32768.0
    incr_every_n_steps: int = 1000
    decr_every_n_nan_or_inf: int = 2
    incr_ratio: float = 2.0
    decr_ratio: float = 0.8
    use_dynamic_loss_scaling: bool = True
    custom_white_list: list[str] = field(default_factory=list)
    custom_black_list: list[str] = field(default_factory=list)
    use_master_grad: bool = False
    use_promote: bool = True


@dataclass
class ShardingConfig(BaseConfig):
    """A sharding `stage` along the mesh axis "dp". A `degree` must be that axis's length."""

    enable: bool = False
    stage: int = 1
    degree: int | None = None


@dataclass
class GradientMergeConfig(BaseConfig):
    """One update for `k_steps` calls, with the mean of their gradients or else the sum."""

    enable: bool = False
    k_steps: int = 1
    avg: bool = True


@dataclass
class PipelineConfig(BaseConfig):
    """Each batch in `accumulate_steps` equal parts, or in parts of `micro_batch_size` samples.

    Under "FThenB" all forward passes come before the backward ones. Under any other
    `schedule_mode` the activations of at most `4 * stages - 3` parts are held at a time.
    """

    enable: bool = False
    schedule_mode: str = "1F1B"
    accumulate_steps: int = 1
    micro_batch_size: int | None = None


@dataclass
class FusedPassesConfig(BaseConfig):
    """Fusions that Paddle makes on request. The compiler makes them whatever these say."""

    enable: bool = False
    gemm_epilogue: bool = False
    dropout_add: bool = False


@dataclass(init=False)
class Strategy(BaseConfig):
    """How a `DistModel` trains. Without `full_graph`, a step that cannot be traced runs eagerly.

    Examples:
        >>> strategy = yuloh.distributed.Strategy({"sharding": {"enable": True, "stage": 2}})
        >>> strategy.sharding.stage
        2
    """

    full_graph: bool
    amp: AMPConfig
    sharding: ShardingConfig
    gradient_merge: GradientMergeConfig
    pipeline: PipelineConfig
    fused_passes: FusedPassesConfig

    def __init__(self, config: Mapping[str, Any] | None = None) -> None:
        if not isinstance(config, Mapping | None):
            raise ValueError(f"Strategy: config must be a dict, not {type(config).__name__}")
        self.full_graph, self.amp, self.sharding = True, AMPConfig(), ShardingConfig()
        self.gradient_merge, self.pipeline = GradientMergeConfig(), PipelineConfig()
        self.fused_passes = FusedPassesConfig()
        self.from_dict(config or {})
