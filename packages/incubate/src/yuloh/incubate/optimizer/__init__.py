"""More optimizers."""

from yuloh.incubate.optimizer import functional
from yuloh.incubate.optimizer._averages import LookAhead, ModelAverage
from yuloh.incubate.optimizer._layerwise import DistributedFusedLamb, LarsMomentumOptimizer
from yuloh.incubate.optimizer._merging import GradientMergeOptimizer
from yuloh.optimizer import LBFGS

__all__ = [
    "LBFGS",
    "DistributedFusedLamb",
    "GradientMergeOptimizer",
    "LarsMomentumOptimizer",
    "LookAhead",
    "ModelAverage",
    "functional",
]
