"""Another name for `communication.stream`."""

from yuloh.distributed.communication.stream import *  # noqa: F403
from yuloh.distributed.communication.stream import __all__ as __all__
