"""Derivatives of functions, in forward mode too."""

from yuloh.incubate.autograd._matrices import Hessian, Jacobian
from yuloh.incubate.autograd._products import (
    disable_prim,
    enable_prim,
    forward_grad,
    grad,
    jvp,
    prim_enabled,
    vjp,
)

__all__ = [
    "Hessian",
    "Jacobian",
    "disable_prim",
    "enable_prim",
    "forward_grad",
    "grad",
    "jvp",
    "prim_enabled",
    "vjp",
]
