"""Layers that take and return sparse tensors."""

from yuloh.sparse.nn import functional
from yuloh.sparse.nn._activations import LeakyReLU, ReLU, ReLU6, Softmax
from yuloh.sparse.nn._norms import BatchNorm, SyncBatchNorm
from yuloh.sparse.nn._windows import Conv2D, Conv3D, MaxPool3D, SubmConv2D, SubmConv3D

__all__ = [
    "BatchNorm",
    "Conv2D",
    "Conv3D",
    "LeakyReLU",
    "MaxPool3D",
    "ReLU",
    "ReLU6",
    "Softmax",
    "SubmConv2D",
    "SubmConv3D",
    "SyncBatchNorm",
    "functional",
]
