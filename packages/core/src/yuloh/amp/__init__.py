"""Training in mixed precision."""

from yuloh.amp import debugging
from yuloh.amp._autocast import (
    Level,
    amp_guard,
    auto_cast,
    autocast,
    get_autocast_cpu_dtype,
    get_autocast_dtype,
    get_autocast_gpu_dtype,
    is_autocast_enabled,
    is_bfloat16_supported,
    is_float16_supported,
)
from yuloh.amp._decorate import amp_decorate, decorate
from yuloh.amp._lists import black_list, white_list
from yuloh.amp._scaler import AmpScaler, GradScaler, OptimizerState

__all__ = [
    "AmpScaler",
    "GradScaler",
    "Level",
    "OptimizerState",
    "amp_decorate",
    "amp_guard",
    "auto_cast",
    "autocast",
    "black_list",
    "debugging",
    "decorate",
    "get_autocast_cpu_dtype",
    "get_autocast_dtype",
    "get_autocast_gpu_dtype",
    "is_autocast_enabled",
    "is_bfloat16_supported",
    "is_float16_supported",
    "white_list",
]
