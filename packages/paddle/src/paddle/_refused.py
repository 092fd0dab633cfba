"""Internals of Paddle that yuloh does not have, but that libraries import before they know.

Importing one works, so the rest of the library does. Calling one raises, and no object is an
instance of one.
"""

from typing import Final, NoReturn

_FLEX: Final = "distributed.flex_checkpoint.dcp."
_PIPELINE: Final = "distributed.fleet.meta_parallel"

# What to use instead -> each module of Paddle, with its names.
_TABLE: Final = {
    "distributed.sharding.group_sharded_parallel": {
        f"{_PIPELINE}.sharding.group_sharded_optimizer_stage2": "GroupShardedOptimizerStage2",
    },
    "amp.decorate with master_grad=True": {
        "distributed.fleet.utils.mix_precision_utils": (
            "MixPrecisionLayer MixPrecisionOptimizer MixPrecisionScaler"
        ),
        "distributed.auto_parallel._utils": "_patch_grads_for_step",
    },
    "PipelineLayer with LayerDesc and SharedLayerDesc": {
        _PIPELINE: (
            "LayerSpec LocalSharedLayerDesc NoPipelineParallel ScheduleChunk ScheduleNode "
            "build_spec_layer"
        ),
        f"{_PIPELINE}.zero_bubble_utils": "WeightGradStore",
    },
    "distributed.parallelize": {
        "distributed.auto_parallel.intermediate.parallelize": (
            "parallelize_model parallelize_optimizer"
        ),
        "distributed.auto_parallel.ring_attention": "shard_seq_load_balance",
    },
    "distributed.save_state_dict and load_state_dict": {
        f"{_FLEX}load_state_dict": "_load_state_dict get_rank_to_read_files",
        f"{_FLEX}metadata": "LocalTensorIndex LocalTensorMetadata Metadata",
        f"{_FLEX}save_state_dict": "dedup_key_in_dict",
        f"{_FLEX}sharded_weight": "create_sharded_weight_with_new_local",
        f"{_FLEX}utils": "flatten_state_dict merge_state_dict_metadata",
        "optimizer.fusion_utils": "FusionStorageHelper _share_tensor_ipc_meta",
    },
    "the public collectives of distributed": {
        "distributed.communication.batch_isend_irecv": "_coalescing_manager",
        "distributed.communication.reduce": "_get_reduce_op",
        "hapi.model": "_all_gather",
    },
    "Tensor.to with blocking=False": {
        "incubate.tensor.manipulation": "async_offload async_offload_with_offset create_async_load",
    },
    "quantization.PTQ or QAT": {
        "framework": "IrGraph",
        "quantization": (
            "AbsmaxQuantizer HistQuantizer ImperativePTQ ImperativeQuantAware KLQuantizer "
            "PTQConfig PerChannelAbsmaxQuantizer SUPPORT_ACT_QUANTIZERS SUPPORT_WT_QUANTIZERS"
        ),
        "static.quantization": (
            "AddQuantDequantForInferencePass AddQuantDequantPass AddQuantDequantPassV2 "
            "ConvertToInt8Pass OutScaleForInferencePass OutScaleForTrainingPass "
            "PostTrainingQuantization PostTrainingQuantizationProgram QuantWeightPass "
            "QuantizationFreezePass QuantizationTransformPass QuantizationTransformPassV2 "
            "WeightQuantization"
        ),
        "static.quantization.quant_config": "ARMCPUQuantizer BaseQuantizer TensorRTQuantizer",
        "static.quantization.utils": "load_variable_data quant_tensor",
    },
    "profiler.RecordEvent": {"distributed.fleet.utils.timer_helper": "_GPUEventTimer set_timers"},
    "utils.cpp_extension.load": {
        "utils.cpp_extension.extension_utils": "_import_module_from_library _jit_compile",
    },
    "distributed.barrier": {"distributed.fleet.base.private_helper_function": "wait_server_ready"},
    "iter of a DataLoader": {"io.dataloader.dataloader_iter": "_DataLoaderIterBase"},
}


def _refusing(path: str, name: str, instead: str) -> type:
    def refuse(*_args: object, **_kwargs: object) -> NoReturn:
        raise NotImplementedError(
            f"paddle.{path}.{name} is an internal of Paddle that yuloh does not have. "
            f"Use {instead}."
        )

    return type(name, (), {"__new__": refuse, "__module__": f"paddle.{path}"})


REFUSED: Final = {
    path: {name: _refusing(path, name, instead) for name in names.split()}
    for instead, modules in _TABLE.items()
    for path, names in modules.items()
}
