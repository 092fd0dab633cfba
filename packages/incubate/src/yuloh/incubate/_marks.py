"""Saying that a tensor is a loss, or that a function is for inference."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar, cast, overload

import yuloh
from yuloh import Tensor, nn
from yuloh.extend import check_choice, public

F = TypeVar("F", bound=Callable[..., object])


@public
def identity_loss(x: Tensor, reduction: Literal["sum", "mean", "none", 0, 1, 2] = "none") -> Tensor:
    """Return the sum of `x` (or 0), its mean (or 1), or a copy (or 2)."""
    check_choice("reduction", reduction, ("sum", "mean", "none", 0, 1, 2))
    if reduction in ("none", 2):
        return yuloh.clone(x)
    return yuloh.sum(x) if reduction in ("sum", 0) else yuloh.mean(x)


@overload
def inference(function: F, *options: Any, **settings: Any) -> F: ...
@overload
def inference(function: None = ..., *options: Any, **settings: Any) -> Callable[[F], F]: ...
def inference(
    function: F | None = None,
    cache_static_model: bool = False,
    save_model_dir: str | None = None,
    memory_pool_init_size_mb: int = 1000,
    precision_mode: Literal["float32", "float16", "bfloat16"] = "float32",
    switch_ir_optim: bool = True,
    switch_ir_debug: bool = False,
    enable_cinn: bool = False,
    with_trt: bool = False,
    trt_precision_mode: str = "float32",
    trt_use_static: bool = False,
    collect_shape: bool = False,
    enable_new_ir: bool = False,
    exp_enable_use_cutlass: bool = False,
    delete_pass_lists: Sequence[str] | None = None,
    skip_prune_program: bool = False,
) -> F | Callable[[F], F]:
    """Compile a function or a layer to run without gradients, with autocast to `precision_mode`.

    TensorRT is not supported. The other options steer Paddle's engine and its files, and are hints
    that change no result.
    """
    del cache_static_model, save_model_dir, memory_pool_init_size_mb, switch_ir_optim
    del switch_ir_debug, enable_cinn, collect_shape, enable_new_ir, exp_enable_use_cutlass
    del delete_pass_lists, skip_prune_program
    check_choice("inference: precision_mode", precision_mode, ("float32", "float16", "bfloat16"))
    if with_trt or trt_use_static or trt_precision_mode != "float32":
        raise ValueError("inference: TensorRT is not supported")

    def decorate(target: F) -> F:
        if isinstance(target, nn.Layer):
            vars(target)["forward"] = decorate(cast(F, target.forward))
            return target

        @functools.wraps(target)
        def cast_as_asked(*args: object, **kwargs: object) -> object:
            if precision_mode == "float32":
                return target(*args, **kwargs)
            with yuloh.amp.auto_cast(dtype=precision_mode):
                return target(*args, **kwargs)

        compiled = yuloh.jit.to_static(cast_as_asked)

        @functools.wraps(target)
        def run(*args: object, **kwargs: object) -> object:
            with yuloh.no_grad():
                return compiled(*args, **kwargs)

        return cast(F, run)

    return decorate if function is None else decorate(function)
