"""A quanter beside a layer that has no quantized form."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from yuloh._engine.tensor import is_tensor
from yuloh.nn._layer import Layer

__all__ = ["ObserveWrapper"]


class ObserveWrapper(Layer):
    """`observed`, with `observer` on its first input or else on its result, if that is floats."""

    def __init__(self, observer: Layer, observed: Layer, observe_input: bool = True) -> None:
        super().__init__()
        self._observer, self._observed, self._observe_input = observer, observed, observe_input

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            # The model may read the layer's attributes, as an output layer does with a tied weight.
            if name.startswith("_") or self._table_of(name):
                return super().__getattr__(name)
            return getattr(self._observed, name)

    def _seen(self, x: object) -> object:
        return self._observer(x) if is_tensor(x) and x.dtype.kind == "float" else x

    def forward(self, *inputs: object, **kwargs: object) -> Any:  # whatever the layer returns
        """Return the observed layer's result."""
        if self._observe_input:
            return self._observed(*map(self._seen, inputs[:1]), *inputs[1:], **kwargs)
        return self._seen(self._observed(*inputs, **kwargs))
