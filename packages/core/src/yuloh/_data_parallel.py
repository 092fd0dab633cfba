"""`yuloh.DataParallel`. Without its package, asking for it says how to install that."""

from typing import TypeAlias

import yuloh

DataParallel: TypeAlias = yuloh.distributed.DataParallel
