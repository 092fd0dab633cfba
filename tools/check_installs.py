"""Install yuloh in each supported way, each in a fresh environment outside the checkout.

`checkout`, `wheels` and `git` install everything with pip and run the main example; `git` takes the
last commit, not the working tree. `oldest` and `newest` install each package with nothing but its
own dependencies, import all its public modules and take a gradient: the first from wheels, on the
oldest Python and the oldest libraries that are claimed, and the second from source archives, on the
newest of both. uv finds those Pythons, or downloads them.
"""

import argparse
import os
import re
import shutil
import sys
import tempfile
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path

from workspace import PACKAGES, ROOT, build_wheels, public_modules, run

ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
PROJECTS = {
    package: tomllib.loads((package / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    for package in PACKAGES
}
NEEDS = {project["name"]: project["dependencies"] for project in PROJECTS.values()}
# Large enough for generated kernels.
USE = """
import importlib, sys
import numpy, yuloh
for name in sys.argv[1:]:
    importlib.import_module(name)
x = yuloh.full([64, 64], 0.5)
x.stop_gradient = False
(x @ x).square().sum().backward()
numpy.testing.assert_allclose(x.grad.numpy(), 2048)
print(f"Python {sys.version.split()[0]}, NumPy {numpy.__version__}")
"""


def python_in(venv: Path) -> Path:
    return venv / ("Scripts" if os.name == "nt" else "bin") / "python"


def run_example(python: Path, scratch: Path) -> str:
    """Return the main example's last line about accuracy."""
    examples = shutil.copytree(ROOT / "examples", scratch / "examples")
    output = run(python, examples / "train_classifier.py", cwd=scratch, env=ENVIRONMENT)
    lines = [line for line in output.splitlines() if "accuracy" in line]
    if not lines:
        sys.exit(f"{output}\nthe example printed no accuracy")
    return lines[-1]


def together(scratch: Path, *requirements: str) -> str:
    run(sys.executable, "-m", "venv", scratch / "venv")
    python = python_in(scratch / "venv")
    run(python, "-m", "pip", "install", *requirements, cwd=ROOT, env=ENVIRONMENT)
    return run_example(python, scratch)


def from_wheels(scratch: Path) -> str:
    # Named as files, so that no index can supply a package of the same name.
    wheels = build_wheels(scratch / "dist")
    return together(
        scratch, *(f"{w}[all]" if w.name.startswith("yuloh-") else str(w) for w in wheels)
    )


def with_siblings(name: str) -> set[str]:
    """Return a package's name with those of the others here that it needs."""
    needed = (item.partition("==")[0] for item in NEEDS[name] if item.startswith("yuloh"))
    return {name}.union(*map(with_siblings, needed))


def each_alone(scratch: Path, *, oldest: bool) -> str:
    build_wheels(scratch / "dist")
    classifiers = "\n".join(PROJECTS[ROOT / "packages" / "core"]["classifiers"])
    version = re.findall(r"Python :: (3\.\d+)", classifiers)[0 if oldest else -1]
    floors = re.findall(r"([\w-]+)>=([\d.]+)", str(NEEDS)) if oldest else []
    limits = scratch / "constraints.txt"
    limits.write_text("".join(f"{name}=={floor}.*\n" for name, floor in floors))
    uv, python = (sys.executable, "-m", "uv"), python_in(scratch / "venv")
    run(*uv, "venv", "--no-project", "--python", version, scratch / "venv")
    for package, project in PROJECTS.items():
        files = [
            file
            for name in with_siblings(project["name"])
            for file in scratch.glob(f"dist/{name.replace('-', '_')}-*.{'whl' if oldest else 'gz'}")
        ]
        # --exact removes what only the package before needed.
        options = "--exact", "--python", python, "--constraints", limits
        run(*uv, "pip", "install", *options, *files, cwd=scratch, env=ENVIRONMENT)
        # A subpackage with the name of an extra, such as `incubate.distributed`, needs that extra.
        extras = project.get("optional-dependencies", {})
        optional = tuple(f"yuloh.{package.name}.{extra}" for extra in extras)
        modules = [m for m in public_modules(package / "src") if not m.startswith(optional)]
        found = run(python, "-W", "error", "-c", USE, *modules, cwd=scratch, env=ENVIRONMENT)
        print(f"  {project['name']}: {len(modules)} modules on {found.strip()}", flush=True)
    return run_example(python, scratch)


CLONE = f"git+{ROOT.as_uri().replace('://', '://localhost', 1)}"
WAYS: dict[str, Callable[[Path], str]] = {
    "checkout": lambda scratch: together(scratch, ".[all]"),
    "wheels": from_wheels,
    "git": lambda scratch: together(scratch, f"yuloh[all] @ {CLONE}"),
    "oldest": partial(each_alone, oldest=True),
    "newest": partial(each_alone, oldest=False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="*", default=list(WAYS), help=f"any of {', '.join(WAYS)}")
    ways = parser.parse_args().ways
    if unknown := set(ways) - set(WAYS):
        parser.error(f"unknown: {', '.join(sorted(unknown))}; choose from {', '.join(WAYS)}")
    for way in ways:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"{way}: {WAYS[way](Path(scratch))}", flush=True)


if __name__ == "__main__":
    main()
