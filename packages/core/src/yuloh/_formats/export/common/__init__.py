"""The rules that both formats share. Each says an operation in terms of simpler ones."""

from typing import Final

from yuloh._formats.export.common import (
    control,
    decompositions,
    indexing,
    linalg,
    networks,
    ordering,
    sampling,
    special,
    structure,
)
from yuloh._formats.export.common.complex_parts import as_pairs, from_pairs, pairs_spec
from yuloh._formats.export.common.formulas import FORMULAS, elementwise
from yuloh._formats.export.common.structure import SIMPLER, spread
from yuloh._formats.export.rules import Rules

RULES: Final[list[Rules]] = [
    module.rule
    for module in (
        structure, control, indexing, ordering, networks, sampling, linalg, decompositions, special,
    )
]  # fmt: skip

__all__ = [
    "FORMULAS", "RULES", "SIMPLER", "as_pairs", "elementwise", "from_pairs", "pairs_spec", "spread",
]  # fmt: skip
