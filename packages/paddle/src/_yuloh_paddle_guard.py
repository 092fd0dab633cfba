"""Stop `import paddle` where the alias and real Paddle have been installed over each other.

Whichever comes last owns `paddle/__init__.py`, so the check cannot live there alone.
`yuloh-paddle.pth` runs `watch` as Python starts, which is why this module imports next to nothing.
"""

import os
import sys
from importlib.machinery import ModuleSpec


def fault(site: str) -> str | None:
    """Return what is wrong with the package `paddle` in the folder `site`, and how to mend it."""
    for entry in sorted(os.listdir(site)):
        if entry.startswith("paddlepaddle") and entry.endswith(".dist-info"):
            name = entry.partition("-")[0].replace("_", "-")
            return (
                f"yuloh-paddle and {name} are both installed in {site}, and have overwritten each "
                f"other's files. Run `pip uninstall {name} yuloh-paddle`, then install one of "
                "them. `import yuloh` works beside real Paddle without yuloh-paddle."
            )
    alias, root = (os.path.join(site, "paddle", file) for file in ("_alias.py", "__init__.py"))
    if os.path.exists(alias) and not os.path.exists(root):
        return (
            f"Removing real Paddle from {site} has removed files of yuloh-paddle too. "
            "Run `pip uninstall yuloh-paddle`, then install it again."
        )
    return None


class _Guard:
    """A finder that steps in only for a broken `paddle`, and its loader.

    The loader raises, so that a program that merely asks whether `paddle` is there goes on.
    """

    def __init__(self, site: str) -> None:
        self._site = site

    def find_spec(self, name: str, _path: object, _target: object = None, /) -> ModuleSpec | None:
        if name != "paddle" or fault(self._site) is None:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]  # importlib.abc is slow to import

    def create_module(self, spec: ModuleSpec) -> None:
        raise ImportError(fault(self._site), name=spec.name)

    def exec_module(self, _module: object) -> None:
        """Mark this as a loader. No module is ever made for it to run."""


def watch() -> None:
    """Check the folder that this module is installed in at each first `import paddle`."""
    sys.meta_path.insert(0, _Guard(os.path.dirname(__file__)))
