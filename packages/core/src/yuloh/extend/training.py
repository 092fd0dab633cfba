"""Define layers and optimizers.

An optimizer sets `_rule` to an `update_rule`, and overrides `_slots` and `_options`.
"""

from yuloh.nn._param_attr import ParamAttrLike
from yuloh.optimizer._checks import count, real
from yuloh.optimizer._optimizer import Decay, StateDict
from yuloh.optimizer._state import Slot
from yuloh.optimizer._update import skipping, update_rule, updating

__all__ = [
    "Decay",
    "ParamAttrLike",
    "Slot",
    "StateDict",
    "count",
    "real",
    "skipping",
    "update_rule",
    "updating",
]
