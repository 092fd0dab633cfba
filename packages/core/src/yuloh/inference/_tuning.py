"""The switches of Paddle's `Config` that tune engines which yuloh does not have.

They are accepted and shown by `summary`, and change no result. Those that ask for other hardware
raise an error.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NoReturn


class PassBuilder:
    """A list of the names of Paddle's passes. It is kept, but yuloh's compiler has its own."""

    def __init__(self) -> None:
        self._passes: list[str] = []

    def all_passes(self) -> list[str]:
        """Return the names."""
        return list(self._passes)

    def set_passes(self, passes: Sequence[str]) -> None:
        """Replace the names."""
        self._passes = list(passes)

    def append_pass(self, name: str) -> None:
        """Add a name at the end."""
        self._passes.append(name)

    def insert_pass(self, index: int, name: str) -> None:
        """Add a name at `index`."""
        self._passes.insert(index, name)

    def delete_pass(self, name: str) -> None:
        """Remove a name, if it is there."""
        self._passes = [kept for kept in self._passes if kept != name]


def _absent(what: str) -> NoReturn:
    raise RuntimeError(f"yuloh has no {what}; a predictor runs on the CPU or on an NVIDIA GPU")


class Tuning:
    """The part of `Config` that has no effect here."""

    def __init__(self) -> None:
        self._tuning: dict[str, object] = {}
        self._passes = PassBuilder()

    def _is_on(self, switch: str) -> bool:
        return bool(self._tuning.get(switch))

    def pass_builder(self) -> PassBuilder:
        """Return the list of passes, which has no effect."""
        return self._passes

    def delete_pass(self, name: str) -> None:
        """Has no effect: Paddle's passes do not run here."""
        self._passes.delete_pass(name)

    def enable_custom_passes(
        self, passes: Sequence[str] = (), custom_pass_only: bool = False
    ) -> None:
        """Has no effect: Paddle's passes do not run here."""
        self._passes.set_passes([*(() if custom_pass_only else self._passes.all_passes()), *passes])

    def switch_ir_debug(self, x: bool = True, passes: Sequence[str] = ()) -> None:
        """Has no effect: Paddle's passes do not run here."""
        self._tuning["ir_debug"] = x and (list(passes) or True)

    def set_optimization_level(self, opt_level: int = 2) -> None:
        """Has no effect: the compiler has one level, and `switch_ir_optim` turns it off."""
        self._tuning["optimization_level"] = opt_level

    def enable_memory_optim(self, x: bool = True) -> None:
        """Has no effect: memory is always planned."""
        self._tuning["memory_optim"] = x

    def enable_new_executor(self, x: bool = True) -> None:
        """Has no effect: there is one executor."""
        self._tuning["new_executor"] = x

    def enable_new_ir(self, x: bool = True) -> None:
        """Has no effect: both forms of programs are always read."""
        self._tuning["new_ir"] = x

    def new_ir_enabled(self) -> bool:
        """Return what `enable_new_ir` was given."""
        return self._is_on("new_ir")

    def enable_cinn(self) -> None:
        """Has no effect: yuloh's own compiler is used."""
        self._tuning["cinn"] = True

    def enable_onnxruntime(self) -> None:
        """Has no effect: yuloh's own compiler is used."""
        self._tuning["onnxruntime"] = True

    def disable_onnxruntime(self) -> None:
        """Has no effect."""
        self._tuning["onnxruntime"] = False

    def onnxruntime_enabled(self) -> bool:
        """Return False: ONNX Runtime is never used."""
        return False

    def enable_ort_optimization(self) -> None:
        """Has no effect: ONNX Runtime is never used."""
        self._tuning["ort_optimization"] = True

    def enable_profile(self) -> None:
        """Has no effect: use `yuloh.profiler` around `run`."""
        self._tuning["profile"] = True

    def disable_glog_info(self) -> None:
        """Has no effect: a predictor logs nothing."""
        self._tuning["glog_info_disabled"] = True

    def glog_info_disabled(self) -> bool:
        """Return whether `disable_glog_info` was called."""
        return self._is_on("glog_info_disabled")

    def set_cpu_math_library_num_threads(self, threads: int) -> None:
        """Has no effect: a process has one pool of threads, whose size is `OMP_NUM_THREADS`."""
        self._tuning["cpu_math_library_num_threads"] = threads

    def cpu_math_library_num_threads(self) -> int:
        """Return what `set_cpu_math_library_num_threads` was given."""
        threads = self._tuning.get("cpu_math_library_num_threads")
        return threads if isinstance(threads, int) else 1

    def switch_use_feed_fetch_ops(self, x: bool = True) -> None:
        """Has no effect: handles and lists of tensors both always work."""
        self._tuning["use_feed_fetch_ops"] = x

    def use_feed_fetch_ops_enabled(self) -> bool:
        """Return what `switch_use_feed_fetch_ops` was given."""
        return self._is_on("use_feed_fetch_ops")

    def switch_specify_input_names(self, x: bool = True) -> None:
        """Has no effect: handles go by name, and lists by position."""
        self._tuning["specify_input_name"] = x

    def specify_input_name(self) -> bool:
        """Return what `switch_specify_input_names` was given."""
        return self._is_on("specify_input_name")

    def set_optim_cache_dir(self, path: str) -> None:
        """Has no effect: compiled kernels are kept in `YULOH_CACHE_DIR`."""
        self._tuning["optim_cache_dir"] = path

    def enable_save_optim_model(self, save_optimized_model: bool = False) -> None:
        """Has no effect: compiled kernels are kept in `YULOH_CACHE_DIR`."""
        self._tuning["save_optim_model"] = save_optimized_model

    def use_optimized_model(self, x: bool = True) -> None:
        """Has no effect: compiled kernels are kept in `YULOH_CACHE_DIR`."""
        self._tuning["use_optimized_model"] = x

    def collect_shape_range_info(self, path: str) -> None:
        """Has no effect, and writes no file: only TensorRT needs the ranges."""
        self._tuning["shape_range_info_path"] = path

    def shape_range_info_collected(self) -> bool:
        """Return whether `collect_shape_range_info` was called."""
        return self._is_on("shape_range_info_path")

    def shape_range_info_path(self) -> str:
        """Return what `collect_shape_range_info` was given."""
        return str(self._tuning.get("shape_range_info_path", ""))

    def exp_enable_use_cutlass(self) -> None:
        """Has no effect: yuloh chooses its own GPU kernels."""
        self._tuning["cutlass"] = True

    def exp_sparse_conv_using_buffer(
        self, kernels: Sequence[Sequence[int]], strides: Sequence[Sequence[int]]
    ) -> None:
        """Has no effect: yuloh chooses its own GPU kernels."""
        self._tuning["sparse_conv_buffer"] = kernels, strides

    def enable_onednn(self) -> None:
        """Has no effect: yuloh has its own CPU kernels."""
        self._tuning["onednn"] = True

    def disable_onednn(self) -> None:
        """Has no effect: yuloh has its own CPU kernels."""
        self._tuning["onednn"] = False

    def onednn_enabled(self) -> bool:
        """Return whether `enable_onednn` was called last."""
        return self._is_on("onednn")

    def set_onednn_cache_capacity(self, capacity: int = 0) -> None:
        """Has no effect: the number of compiled shapes has a fixed bound."""
        self._tuning["onednn_cache_capacity"] = capacity

    def set_onednn_op(self, operators: Collection[str]) -> None:
        """Has no effect: yuloh has its own CPU kernels."""
        self._tuning["onednn_op"] = sorted(operators)

    def disable_onednn_fc_passes(self) -> None:
        """Has no effect: Paddle's passes do not run here."""
        self._tuning["onednn_fc_passes"] = False

    def enable_onednn_bfloat16(self) -> None:
        """Has no effect: the CPU computes in the model's own dtypes."""
        self._tuning["onednn_bfloat16"] = True

    def set_bfloat16_op(self, operators: Collection[str]) -> None:
        """Has no effect: the CPU computes in the model's own dtypes."""
        self._tuning["bfloat16_op"] = sorted(operators)

    def enable_onednn_int8(self, operators: Collection[str] = ()) -> None:
        """Has no effect: a quantized model is computed in floats."""
        self._tuning["onednn_int8"] = sorted(operators) or True

    def onednn_int8_enabled(self) -> bool:
        """Return whether `enable_onednn_int8` was called."""
        return self._is_on("onednn_int8")

    enable_mkldnn = enable_onednn
    disable_mkldnn = disable_onednn
    mkldnn_enabled = onednn_enabled
    set_mkldnn_cache_capacity = set_onednn_cache_capacity
    set_mkldnn_op = set_onednn_op
    disable_mkldnn_fc_passes = disable_onednn_fc_passes
    enable_mkldnn_bfloat16 = enable_onednn_bfloat16
    enable_mkldnn_int8 = enable_onednn_int8
    mkldnn_int8_enabled = onednn_int8_enabled

    def enable_tensorrt_engine(self, *_args: object, **_options: object) -> NoReturn:
        """Raise an error: there is no TensorRT engine."""
        _absent("TensorRT engine")

    def set_trt_dynamic_shape_info(
        self, *_shapes: Mapping[str, Sequence[int]] | bool, **_options: object
    ) -> NoReturn:
        """Raise an error: there is no TensorRT engine."""
        _absent("TensorRT engine")

    enable_tuned_tensorrt_dynamic_shape = enable_tensorrt_engine

    def tensorrt_engine_enabled(self) -> bool:
        """Return False: there is no TensorRT engine."""
        return False

    def enable_openvino_engine(self, *_args: object, **_options: object) -> NoReturn:
        """Raise an error: there is no OpenVINO engine."""
        _absent("OpenVINO engine")

    def enable_xpu(self, *_args: object, **_options: object) -> NoReturn:
        """Raise an error: there is no backend for XPUs."""
        _absent("backend for XPUs")

    def use_xpu(self) -> bool:
        """Return False: there is no backend for XPUs."""
        return False

    def enable_ipu(self, *_args: object, **_options: object) -> NoReturn:
        """Raise an error: there is no backend for IPUs."""
        _absent("backend for IPUs")

    def enable_custom_device(
        self, device_type: str, *_args: object, **_options: object
    ) -> NoReturn:
        """Raise an error: there are no backends for other devices."""
        _absent(f"backend for the device {device_type!r}")
