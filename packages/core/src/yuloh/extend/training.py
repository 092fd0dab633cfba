"""Define layers and optimizers.

An optimizer sets `_rule` to an `update_rule`, and overrides `_slots` and `_options`.
"""

from yuloh.nn._clip import ClipGradBase
from yuloh.nn._layer import scope_of
from yuloh.nn._loading import IncompatibleKeys
from yuloh.nn._param_attr import ParamAttrLike
from yuloh.optimizer._checks import count, real
from yuloh.optimizer._line_search import Point, strong_wolfe
from yuloh.optimizer._optimizer import Decay, StateDict, graph_of, master_of
from yuloh.optimizer._state import Slot
from yuloh.optimizer._update import skipping, update_rule, updating

__all__ = [
    "ClipGradBase",
    "Decay",
    "IncompatibleKeys",
    "ParamAttrLike",
    "Point",
    "Slot",
    "StateDict",
    "count",
    "graph_of",
    "master_of",
    "real",
    "scope_of",
    "skipping",
    "strong_wolfe",
    "update_rule",
    "updating",
]
