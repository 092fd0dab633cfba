"""Where the files are that C++ operations are built with."""

from pathlib import Path

__all__ = ["get_include", "get_lib"]


def get_include() -> str:
    """Return the folder that holds `yuloh/extension.h`."""
    return str(Path(__file__).parent / "include")


def get_lib() -> str:
    """Return the folder of the package. The header is complete, so nothing there needs linking."""
    return str(Path(__file__).parent)
