"""What is raised when a call cannot become a graph."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from yuloh._array.callers import user_line


class Refusal(BaseException):
    """Ends a trace. It is no `Exception`, so that the traced code's own handlers let it pass."""

    def __init__(self, reason: str, line: str | None = None) -> None:
        super().__init__(reason)
        self.reason: str = reason
        self.line: str | None = line

    @classmethod
    def here(cls, reason: str) -> Refusal:
        """Return a refusal that names the line of the user's that is running."""
        return cls(reason, user_line())

    def __str__(self) -> str:
        return self.reason if self.line is None else f"at {self.line}, {self.reason}"


@contextlib.contextmanager
def as_type_error() -> Iterator[None]:
    """Make an error of a refusal, where there is no running eagerly."""
    try:
        yield
    except Refusal as refusal:
        error = TypeError(f"the function cannot be made into a graph: {refusal}")
        raise error.with_traceback(refusal.__traceback__) from None
