"""Errors that name the user's call. A rule says what is wrong; its callers add where."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Final

BAD_INPUT: Final = (ValueError, TypeError, IndexError, OverflowError)
_REASON: Final = "_yuloh_reason"


def blame(error: Exception, call: str) -> None:
    """Begin the message with `call`, in place of the inner call that it names so far."""
    if len(error.args) == 1 and isinstance(error.args[0], str):
        reason = vars(error).setdefault(_REASON, error.args[0])
        error.args = (f"{call}: {reason}",)


def check_options(given: Iterable[str], known: type) -> None:
    """Refuse keywords that are no keys of the `TypedDict` `known`."""
    for name in given:
        check_choice("an option", name, known.__annotations__)


def check_choice(what: str, value: object, choices: Collection[object]) -> None:
    """Refuse a `value` of the option `what` that is not among `choices`."""
    if value not in choices:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, choices))}, not {value!r}")
