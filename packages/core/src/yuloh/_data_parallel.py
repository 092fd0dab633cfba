"""`yuloh.DataParallel`. Without its package, asking for it says how to install that."""

from typing import TYPE_CHECKING, TypeAlias

import yuloh

DataParallel: TypeAlias = "yuloh.distributed.DataParallel"

if not TYPE_CHECKING:
    del DataParallel  # so that the package is needed only by who asks

    def __getattr__(name):
        if name != "DataParallel":
            raise AttributeError(name)
        return yuloh.distributed.DataParallel
