"""Small tools around the framework."""

from typing import TYPE_CHECKING

from yuloh._lazy import lazy_attributes
from yuloh._nests import map_structure as map_structure
from yuloh.utils import unique_name as unique_name
from yuloh.utils._requirements import deprecated as deprecated
from yuloh.utils._requirements import require_version as require_version
from yuloh.utils._requirements import try_import as try_import
from yuloh.utils._structures import assert_same_structure as assert_same_structure
from yuloh.utils._structures import flatten as flatten
from yuloh.utils._structures import is_sequence as is_sequence
from yuloh.utils._structures import pack_sequence_as as pack_sequence_as
from yuloh.utils._structures import to_sequence as to_sequence

if TYPE_CHECKING:
    from yuloh.utils import cpp_extension as cpp_extension
    from yuloh.utils import dlpack as dlpack
    from yuloh.utils import download as download
    from yuloh.utils._run_check import run_check as run_check
else:
    __getattr__, __dir__ = lazy_attributes(__name__, {"run_check": "yuloh.utils._run_check"})
