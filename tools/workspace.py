"""What the checks in this folder share: where the packages are, and how to build them."""

import os
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = sorted(file.parent for file in ROOT.glob("packages/*/pyproject.toml"))
SOURCES = [package / "src" for package in PACKAGES]


def search_path(folders: Iterable[Path]) -> str:
    return os.pathsep.join(map(str, folders))


def public_modules(source: Path) -> list[str]:
    """Return the names of the modules in a package's `src` that users may import."""
    paths = (file.relative_to(source).with_suffix("") for file in source.rglob("*.py"))
    names = (".".join(path.parts).removesuffix(".__init__") for path in paths)
    return sorted(name for name in names if "._" not in name)


def run(*command: str | Path, cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    """Return a command's output. If it fails, exit and show that output."""
    done = subprocess.run(
        command, cwd=cwd, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if done.returncode:
        sys.exit(f"{done.stdout}\n{' '.join(map(str, command))}: exit status {done.returncode}")
    return done.stdout


def build_wheels(folder: Path) -> list[Path]:
    """Build every package as for a release, each wheel from its source archive."""

    def build(project: Path) -> None:
        options = "--no-isolation", "--outdir", str(folder)
        run(sys.executable, "-m", "build", *options, project, env=environment)

    environment = {**os.environ, "YULOH_RELEASE": "1"}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(build, [ROOT, *PACKAGES]))
    return sorted(folder.glob("*.whl"))
