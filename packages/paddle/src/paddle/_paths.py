"""The paths inside Paddle that libraries import although Paddle does not document them.

Modules are named from `paddle` and targets from `yuloh`. What yuloh has itself comes first.
"""

from typing import Final

# A module of yuloh -> the modules of Paddle that have its public names.
MIRRORS: Final = {
    "amp": "amp.auto_cast amp.grad_scaler",
    "autograd": "autograd.py_layer",
    "base": "framework.base",
    "base.core": "framework.core core base.libpaddle",
    "distributed": (
        "distributed.flex_checkpoint.dcp.sharded_weight distributed.auto_parallel.local_layer"
    ),
    "distributed.fleet.layers.mpu.random": "distributed.fleet.meta_parallel.parallel_layers.random",
    "distributed.fsdp": "distributed.fsdp.fully_shard",
    "distributed.fleet.meta_parallel": "distributed.fleet.meta_parallel.pipeline_parallel",
    "distributed.fleet.recompute": "distributed.fleet.recompute.recompute",
    "incubate.nn": "incubate.nn.layer.fused_linear incubate.nn.layer.fused_transformer",
    "io": (
        "io.reader io.dataloader io.dataloader.batch_sampler io.dataloader.collate "
        "io.dataloader.dataset io.dataloader.sampler io.dataloader.worker"
    ),
    "nn": (
        "nn.layer.activation nn.layer.common nn.layer.container nn.layer.conv nn.layer.distance "
        "nn.layer.loss nn.layer.norm nn.layer.pooling nn.layer.vision"
    ),
    "nn.functional": (
        "nn.functional.activation nn.functional.common nn.functional.conv nn.functional.input "
        "nn.functional.norm nn.functional.pooling nn.functional.vision"
    ),
    "nn.initializer": (
        "nn.initializer.assign nn.initializer.constant nn.initializer.initializer "
        "nn.initializer.kaiming nn.initializer.normal nn.initializer.uniform nn.initializer.xavier"
    ),
    "nn.quant": "nn.quant.quantized_linear",
    "optimizer": (
        "optimizer.adam optimizer.adamw optimizer.lbfgs optimizer.momentum optimizer.optimizer "
        "optimizer.sgd"
    ),
    "quantization": "quantization.base_observer quantization.base_quanter",
    "tensor": "tensor.attribute tensor.logic tensor.stat",
    "utils.cpp_extension": "utils.cpp_extension.cpp_extension utils.cpp_extension.extension_utils",
}

# A module that yuloh has too -> the one whose classes Paddle's also has.
PACKAGES: Final = {"nn.layer": "nn"}

_FRAMEWORK: Final = {
    "_stride_in_no_check_dy2st_diff": "paddle._internals:no_check_dy2st_diff",
    "_dygraph_tracer": "paddle._training:Tracer",
    "in_dynamic_mode": ":in_dynamic_mode",
    "use_pir_api": "paddle._internals:always",
    "_current_expected_place_": "base.framework:_current_expected_place",
    "in_dynamic_or_pir_mode": "paddle._internals:always",
}
_GROUP: Final = dict.fromkeys(
    ["_get_default_group", "_get_global_group"], "distributed._group:default_group"
)

# A module of Paddle -> its further names, each as "module:name".
NAMES: Final = {
    "": {
        "paddle": "paddle:",
        "_legacy_C_ops": "paddle._legacy_C_ops:",
        "__git_commit__": "version:commit",
    },
    "_C_ops": {"multiclass_nms3": "vision.ops._suppression:multiclass_nms"},
    "amp.auto_cast": {
        "amp_global_state": "paddle._training:amp_global_state",
        "amp_state": "amp._autocast:_active",
    },
    "base.core": {
        "AmpLevel": "paddle._training:AmpLevel",
        "DataType": "paddle._internals:DataType",
        "_set_prim_all_enabled": "paddle._internals:set_prim_enabled",
        "default_cpu_generator": "paddle._internals:default_cpu_generator",
        "default_cuda_generator": "paddle._internals:default_cuda_generator",
        "frombuffer": "paddle._internals:frombuffer",
        "set_prim_eager_enabled": "paddle._internals:set_prim_enabled",
        "size_of_dtype": "paddle._internals:size_of_dtype",
    },
    "base.core.eager": {
        "Tensor": ":Tensor",
        "_run_custom_op": "utils.cpp_extension._modules:run_operation",
    },
    "base.framework": {**_FRAMEWORK, "_create_tensor": "paddle._internals:create_tensor"},
    "common_ops_import": {
        "LayerHelper": "base.layer_helper:LayerHelper",
        "ParamAttr": ":ParamAttr",
        "Variable": "static:Variable",
        "check_dtype": "base.data_feeder:check_dtype",
        "check_type": "base.data_feeder:check_type",
        "check_variable_and_dtype": "base.data_feeder:check_variable_and_dtype",
        "convert_dtype": "base.data_feeder:convert_dtype",
        "convert_np_dtype_to_dtype_": "base.framework:convert_np_dtype_to_dtype_",
        "core": "base:core",
        "default_main_program": "static:default_main_program",
        "dygraph_only": "base.framework:dygraph_only",
        "in_dygraph_mode": ":in_dynamic_mode",
    },
    "dataset.common": {"md5file": "paddle._internals:md5file"},
    "device": {"_convert_to_place": "_array.places:as_place"},
    "distributed": {"in_auto_parallel_align_mode": "paddle._internals:never"},
    "distributed.collective": _GROUP,
    "distributed.communication.group": _GROUP,
    "distributed.fleet.meta_optimizers.dygraph_optimizer.hybrid_parallel_optimizer": {
        "HybridParallelOptimizer": "distributed.fleet._wrappers:HybridParallelOptimizer"
    },
    "distributed.fleet.recompute.recompute": {
        "check_recompute_necessary": "paddle._training:check_recompute_necessary",
        "switch_rng_state_tracker": "paddle._training:switch_rng_state_tracker",
    },
    "distributed.fleet.utils.hybrid_parallel_util": {
        "obtain_optimizer_parameters_list": "paddle._training:parameters_of",
        "unwrap_optimizer": "paddle._training:unwrap_optimizer",
    },
    "distributed.fleet.utils.timer_helper": {
        "get_timers": "paddle._training:get_timers",
        "is_timer_initialized": "paddle._internals:never",
    },
    "framework": {
        **_FRAMEWORK,
        "LayerHelper": "base.layer_helper:LayerHelper",
        "Parameter": "nn:Parameter",
        "_current_expected_place": "base.framework:_current_expected_place",
        "_no_check_dy2st_diff": "paddle._internals:no_check_dy2st_diff",
        "dygraph_only": "base.framework:dygraph_only",
        "get_default_dtype": ":get_default_dtype",
        "in_pir_mode": "base.framework:in_pir_mode",
        "load": ":load",
        "save": ":save",
        "seed": ":seed",
        "set_default_dtype": ":set_default_dtype",
    },
    "framework.io": {"EagerParamBase": "nn:Parameter", "load": ":load", "save": ":save"},
    "framework.random": {"_manual_program_seed": ":seed"},  # a device has one generator
    "framework.recall_error": {
        "LOSS_INF_ERROR": "paddle._training:LOSS_INF_ERROR",
        "LOSS_NAN_ERROR": "paddle._training:LOSS_NAN_ERROR",
    },
    "jit.marker": {"not_to_static": "jit:not_to_static", "unified": "jit:not_to_static"},
    "nn.clip": {"_squared_l2_norm": "paddle._training:squared_l2_norm"},
    "nn.layer.conv": {"_ConvNd": "nn._convolution:_ConvNd"},
    "nn.layer.norm": {"_BatchNormBase": "nn._batch_norm:_BatchNormBase"},
    "nn.layer.layers": {"in_declarative_mode": "base.dygraph.base:in_to_static_mode"},
    "nn.layer.transformer": {"_convert_param_attr_to_list": "nn._transformer:_each"},
    "nn.quant.quantized_linear": {"_get_arch_info": "paddle._internals:architecture"},
    "pir": {"Block": "base.framework:Block", "Value": "static:Variable"},
    "static.quantization.quant_config": {
        f"SUPPORT{kind}_QUANTIZATION_OP_DICT": "paddle._internals:QUANTIZED_BY_PASSES"
        for kind in ("", "_ACT", "_WEIGHT")
    },
    "utils.cpp_extension.cpp_extension": {"CUDA_HOME": "paddle._internals:CUDA_HOME"},
    "utils.download": {
        "_decompress": "utils.download._store:unpack_beside",
        "_get_unique_endpoints": "paddle._internals:unique_endpoints",
    },
}
