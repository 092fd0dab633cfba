"""The settings of `fleet`."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final

from yuloh.distributed.fleet.base import _prototxt
from yuloh.distributed.fleet.base.topology import SHORT_NAMES
from yuloh.static import BuildStrategy

__all__ = ["DistributedStrategy"]


class Settings(dict[str, Any]):  # of many types
    """A dict with fixed keys, which are attributes too. A new value has the type of the old."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no setting {name!r}; there are {', '.join(self)}")
        return self[name]

    def __setattr__(self, name: str, value: object) -> None:
        self[name] = value

    def __setitem__(self, name: str, value: object) -> None:
        if name not in self:
            raise ValueError(f"there is no setting {name!r}; there are {', '.join(self)}")
        if isinstance(old := self[name], Settings) and isinstance(value, Mapping):
            merged = copy.deepcopy(old)  # so that a bad entry changes nothing
            for key, item in value.items():
                merged[key] = item
            value = merged
        kinds = {float: (int, float), list: (list, tuple)}.get(type(old), type(old))
        if not isinstance(value, kinds):
            raise TypeError(f"{name} must be a {type(old).__name__}, not {value!r}")
        super().__setitem__(name, value)

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return Settings, (dict(self),)


def _hints(names: str, on: str = "") -> dict[str, bool]:
    return dict.fromkeys(names.split(), False) | dict.fromkeys(on.split(), True)


# These choose among Paddle's ways to the same result. yuloh has one way, and takes any value.
_HINTS: Final = {
    **_hints(
        "pipeline fuse_grad_merge use_hierarchical_allreduce cudnn_exhaustive_search "
        "cudnn_batchnorm_spatial_persistent",
        on="sync_nccl_allreduce without_graph_optimization",
    ),
    "nccl_comm_num": 1,
    "hierarchical_allreduce_inter_nranks": 1,
    "fuse_grad_size_in_num": 8,
    "conv_workspace_size_limit": 512,
}
_MP_HINTS: Final = _hints(
    "mp_async_allreduce mp_skip_c_identity mp_fused_linear_param_grad_add recompute_allgather "
    "sp_async_reduce_scatter"
)
_PP_HINTS: Final = _hints(
    "dp_comm_overlap sharding_comm_overlap delay_scale_loss release_gradients overlap_p2p_comm "
    "clear_every_step_cache enable_dynamic_shape",
    on="use_batch_p2p_comm",
)
_SHARDING_HINTS: Final = _hints("split_param tensor_fusion comm_overlap release_gradients")
_SEGMENT_HINTS: Final = {
    **_hints("pp_allreduce_in_optimize optimize_cast use_calc_stream"),
    "sharding_segment_strategy": "segment_broadcast_MB",
    "segment_broadcast_MB": 32.0,
    "segment_anchors": [],
}
_OFFLOAD_HINTS: Final = {"enable_offload": False, "checkpoint_shape": []}
# What to do in place of each feature that is not here. Its switch can only be off.
_ABSENT: Final = {
    "a_sync": "there are no parameter servers",
    "adam_d2sum": "there are no parameter servers",
    "asp": "prune the model before distributing it",
    "auto": "use distributed.parallelize",
    "auto_search": "use distributed.parallelize",
    "semi_auto": "use distributed.shard_tensor",
    "elastic": "use launch --max_restart",
    "qat": "quantize the model before distributing it",
}
_DEFAULTS: Final = Settings(
    _HINTS | dict.fromkeys(_ABSENT, False),
    hybrid_configs=Settings(
        {f"{name}_degree": 1 for name in SHORT_NAMES},
        dp_degree=-1,
        order=list(SHORT_NAMES),
        mp_configs=Settings(_MP_HINTS, need_broadcast_data=True),
        pp_configs=Settings(_PP_HINTS),
        sharding_configs=Settings(_SHARDING_HINTS),
    ),
    pipeline_configs=Settings(
        _hints("", on="p2p_cache_shape enable_partial_send_recv"),
        micro_batch_size=1, accumulate_steps=1, schedule_mode="1F1B",
    ),
    tensor_parallel=False,
    tensor_parallel_configs=Settings(tensor_parallel_degree=1, tensor_init_seed=-1),
    sharding=False,
    sharding_configs=Settings(
        _SEGMENT_HINTS, sharding_degree=8, dp_degree=1, mp_degree=1, pp_degree=1, stage=1,
        gradient_merge_acc_step=1, optimize_offload=False,
    ),
    amp=False,
    amp_configs=Settings(
        init_loss_scaling=32768.0, incr_every_n_steps=1000, decr_every_n_nan_or_inf=2,
        incr_ratio=2.0, decr_ratio=0.8, use_dynamic_loss_scaling=True, custom_white_list=[],
        custom_black_list=[], use_pure_fp16=False, use_pure_bf16=False,
    ),
    recompute=False,
    recompute_configs=Settings(_OFFLOAD_HINTS, checkpoints=[]),
    gradient_merge=False,
    gradient_merge_configs=Settings(k_steps=1, avg=True),
    gradient_scale_configs=Settings(scale_strategy="avg"),
    localsgd=False,
    localsgd_configs=Settings(k_steps=1, begin_step=1),
    adaptive_localsgd=False,
    adaptive_localsgd_configs=Settings(init_k_steps=1, begin_step=1),
    dgc=False,
    dgc_configs=Settings(rampup_begin_step=0, rampup_step=1, sparsity=[]),
    fp16_allreduce=False,
    lamb=False,
    lamb_configs=Settings(lamb_weight_decay=0.01, exclude_from_weight_decay=[]),
    lars=False,
    lars_configs=Settings(
        lars_coeff=0.001, lars_weight_decay=0.0005, epsilon=0.0, exclude_from_weight_decay=[]
    ),
    sync_batch_norm=False,
    find_unused_parameters=False,
    fuse_all_reduce_ops=True,
    fuse_grad_size_in_MB=32,
    last_comm_group_size_MB=1.0,
)  # fmt: skip


class DistributedStrategy:
    """How `fleet` spreads the training. A dict that is assigned changes only the keys that it has.

    Examples:
        >>> strategy = yuloh.distributed.fleet.DistributedStrategy()
        >>> strategy.hybrid_configs = {"mp_degree": 2}
        >>> strategy.hybrid_configs["mp_degree"], strategy.hybrid_configs["pp_degree"]
        (2, 1)
    """

    # The length of each axis of the grid of ranks, and their "order". A dp_degree of -1 takes
    # the ranks that are left. `tensor_parallel` and `sharding` take theirs from their own settings.
    hybrid_configs: Mapping[str, Any]
    pipeline_configs: Mapping[str, Any]
    tensor_parallel: bool
    tensor_parallel_configs: Mapping[str, Any]
    sharding: bool
    sharding_configs: Mapping[str, Any]
    amp: bool  # run the model under `auto_cast`, and set up the scaler
    amp_configs: Mapping[str, Any]
    recompute: bool  # the sublayers that "checkpoints" names
    recompute_configs: Mapping[str, Any]
    gradient_merge: bool  # update at every "k_steps"-th step only
    gradient_merge_configs: Mapping[str, Any]
    gradient_scale_configs: Mapping[str, Any]  # "avg" or "sum" over the ranks
    localsgd: bool  # average parameters every "k_steps" steps, in place of gradients
    localsgd_configs: Mapping[str, Any]
    adaptive_localsgd: bool  # the same, at a period that shrinks with the loss
    adaptive_localsgd_configs: Mapping[str, Any]
    dgc: bool  # send only the largest moves of a `Momentum`
    dgc_configs: Mapping[str, Any]
    fp16_allreduce: bool  # float32 gradients travel as float16
    lamb: bool  # an `Adam` becomes a `Lamb`
    lamb_configs: Mapping[str, Any]
    lars: bool  # a `Momentum` becomes incubate's `LarsMomentumOptimizer`
    lars_configs: Mapping[str, Any]
    sync_batch_norm: bool
    find_unused_parameters: bool
    fuse_all_reduce_ops: bool
    fuse_grad_size_in_MB: int
    last_comm_group_size_MB: float

    # Hints, on which no result depends.
    build_strategy: BuildStrategy
    pipeline: bool
    fuse_grad_merge: bool
    fuse_grad_size_in_num: int
    use_hierarchical_allreduce: bool
    hierarchical_allreduce_inter_nranks: int
    nccl_comm_num: int
    sync_nccl_allreduce: bool
    without_graph_optimization: bool
    cudnn_exhaustive_search: bool
    cudnn_batchnorm_spatial_persistent: bool
    conv_workspace_size_limit: int

    # These are off, and turning one on raises with what to use in its place.
    a_sync: bool
    adam_d2sum: bool
    asp: bool
    auto: bool
    auto_search: bool
    semi_auto: bool
    elastic: bool
    qat: bool

    def __init__(self) -> None:
        vars(self).update(copy.deepcopy(_DEFAULTS), build_strategy=BuildStrategy())

    def __setattr__(self, name: str, value: object) -> None:
        if name not in vars(self):
            raise TypeError(f"DistributedStrategy has no setting {name!r}")
        if name in _ABSENT and value:
            raise ValueError(f"DistributedStrategy: {name} is not supported; {_ABSENT[name]}")
        checked = Settings(vars(self))
        checked[name] = value
        vars(self).update(checked)

    def _plain(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name in _DEFAULTS}

    def save_to_prototxt(self, output: str | os.PathLike[str]) -> None:
        """Write the settings that differ from the defaults, in Paddle's text format."""
        lines = _prototxt.lines_of(self._plain(), _DEFAULTS)
        Path(output).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")

    def load_from_prototxt(self, pb_file: str | os.PathLike[str]) -> None:
        """Take the settings in such a file. If one is bad, raise and change nothing."""
        trial = copy.deepcopy(self)
        try:
            for name, value in _prototxt.parsed(Path(pb_file).read_bytes(), _DEFAULTS).items():
                setattr(trial, name, value)
        except (TypeError, ValueError) as error:
            raise ValueError(f"load_from_prototxt: {os.fspath(pb_file)}: {error}") from None
        vars(self).update(vars(trial))

    def __repr__(self) -> str:
        changed = [f"{k}={v!r}" for k, v in self._plain().items() if v != _DEFAULTS[k]]
        return f"DistributedStrategy({', '.join(changed)})"
