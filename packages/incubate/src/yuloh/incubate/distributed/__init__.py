"""Helpers for training in several processes, which need the package yuloh-distributed."""

from yuloh.incubate.distributed import fleet

__all__ = ["fleet"]
