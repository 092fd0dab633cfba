"""Primitives whose kernels were compiled elsewhere, and take memory on any device."""

from __future__ import annotations

import abc
from collections.abc import Sequence

from yuloh._array.protocol import Array, Spec
from yuloh._engine.modes import Attrs
from yuloh._engine.op import Primitive


class Foreign(Primitive):
    """A primitive that a GPU's backend leaves to run by itself."""

    @abc.abstractmethod
    def run_on_card(
        self, arrays: Sequence[Array], attrs: Attrs, specs: Sequence[Spec]
    ) -> Sequence[Array]:
        """Return the results in new memory, given arrays that are all on one card."""
