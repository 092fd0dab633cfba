"""Placements, and their conversion to and from sharding specs."""

from yuloh.distributed.auto_parallel._placements import Partial, Replicate, Shard
from yuloh.distributed.auto_parallel._specs import get_shard_spec, to_placements

__all__ = ["Partial", "Replicate", "Shard", "get_shard_spec", "to_placements"]
