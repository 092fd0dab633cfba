"""Control flow, and layers as functions that make their own parameters."""

from yuloh.nn._param_attr import create_parameter
from yuloh.static._host_steps import py_func
from yuloh.static.nn._control import case, cond, static_pylayer, switch_case, while_loop
from yuloh.static.nn._convolutions import (
    conv2d,
    conv2d_transpose,
    conv3d,
    conv3d_transpose,
    deform_conv2d,
)
from yuloh.static.nn._dense import (
    bilinear_tensor_product,
    embedding,
    fc,
    nce,
    prelu,
    row_conv,
    sparse_embedding,
)
from yuloh.static.nn._norms import batch_norm, group_norm, instance_norm, layer_norm, spectral_norm

__all__ = [
    "batch_norm",
    "bilinear_tensor_product",
    "case",
    "cond",
    "conv2d",
    "conv2d_transpose",
    "conv3d",
    "conv3d_transpose",
    "create_parameter",
    "deform_conv2d",
    "embedding",
    "fc",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "nce",
    "prelu",
    "py_func",
    "row_conv",
    "sparse_embedding",
    "spectral_norm",
    "static_pylayer",
    "switch_case",
    "while_loop",
]
