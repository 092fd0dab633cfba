"""What is raised when a call cannot become a graph."""

from __future__ import annotations

from typing import Final

from yuloh._array.callers import user_line


class Refusal(BaseException):
    """Ends a trace. It is no `Exception`, so that the traced code's own handlers let it pass."""

    def __init__(self, reason: str, line: str | None = None) -> None:
        super().__init__(reason)
        self.reason: Final = reason
        self.line: str | None = line

    @classmethod
    def here(cls, reason: str) -> Refusal:
        """Return a refusal that names the line of the user's that is running."""
        return cls(reason, user_line())
