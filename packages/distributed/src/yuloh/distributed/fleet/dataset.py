"""Datasets that feed a program from files."""

from yuloh.distributed._files.datasets import DatasetBase, InMemoryDataset, QueueDataset

__all__ = ["DatasetBase", "InMemoryDataset", "QueueDataset"]
