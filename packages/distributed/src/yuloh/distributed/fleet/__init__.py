"""Training with a strategy over a topology of ranks."""

from yuloh.distributed.fleet import auto, utils
from yuloh.distributed.fleet.base.util_factory import UtilBase
from yuloh.distributed.fleet.data_generator import (
    MultiSlotDataGenerator,
    MultiSlotStringDataGenerator,
)
from yuloh.distributed.fleet.dataset import DatasetBase, InMemoryDataset, QueueDataset

__all__ = [
    "DatasetBase",
    "InMemoryDataset",
    "MultiSlotDataGenerator",
    "MultiSlotStringDataGenerator",
    "QueueDataset",
    "UtilBase",
    "auto",
    "utils",
]
