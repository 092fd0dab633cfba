"""Windows by name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Final, TypeAlias, TypeVar, overload

from yuloh import Tensor, extend
from yuloh.audio.functional._tables import table
from yuloh.extend import DTypeName

__all__ = ["Window", "WindowFunctionRegister", "get_window", "window_function_register"]

Window: TypeAlias = "str | tuple[str, *tuple[float | Sequence[float] | None, ...]]"
F = TypeVar("F", bound=Callable[..., Tensor])


class WindowFunctionRegister:
    """Functions that make windows, each under its own name.

    `get_window("mine", n)` calls `_mine(n, sym=..., dtype=...)` if `window_function_register` has
    a function of that name.
    """

    def __init__(self) -> None:
        self._functions: dict[str, Callable[..., Tensor]] = {}

    @overload
    def register(self, func: None = None) -> Callable[[F], F]: ...
    @overload
    def register(self, func: F) -> F: ...
    def register(self, func: F | None = None) -> F | Callable[[F], F]:
        """Add `func`. As a decorator it works with and without parentheses."""
        if func is None:
            return self.register
        self._functions[func.__name__] = func
        return func

    def get(self, name: str) -> Callable[..., Tensor]:
        """Return the function of this name."""
        return self._functions[name]

    def __contains__(self, name: str) -> bool:
        return name in self._functions


window_function_register: Final[WindowFunctionRegister] = WindowFunctionRegister()


@extend.public
def get_window(
    window: Window, win_length: int, fftbins: bool = True, dtype: DTypeName = "float64"
) -> Tensor:
    """Return one of SciPy's windows, by a name or a name with parameters like `("kaiser", 8)`.

    With `fftbins` it is periodic, for spectra; otherwise it is symmetric, for filters.

    Examples:
        >>> yuloh.audio.functional.get_window("bartlett", 4).tolist()
        [0.0, 0.5, 1.0, 0.5]
    """
    from scipy.signal import windows

    name, *parameters = window if isinstance(window, tuple) and window else (window,)
    if not isinstance(name, str):
        raise ValueError(f"window must be a name, or a tuple that begins with one, not {window!r}")
    if f"_{name}" in window_function_register:
        make = window_function_register.get(f"_{name}")
        return make(win_length, *parameters, sym=not fftbins, dtype=dtype)
    if win_length < 0:
        raise ValueError(f"win_length must not be negative, but it is {win_length}")
    # SciPy's stubs spell out each name with its parameters, and SciPy checks them itself.
    values = windows.get_window(window, max(win_length, 1), bool(fftbins))  # type: ignore[arg-type]
    return table(values[: int(win_length)], dtype)
