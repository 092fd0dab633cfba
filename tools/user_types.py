"""Check the programs in `tests/typing/user` with mypy and pyright, as strictly as a user can.

Each must flag exactly the lines that have a comment `# wrong`, as written and with `paddle` in
place of `yuloh`.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from workspace import ROOT, search_path

Finding = tuple[str, int, str]  # a file's name, a line and a message


def checker(name: str, *options: str, site: Path, cwd: Path) -> str:
    """Return what a type checker prints, with the packages in `site` as the installed ones."""
    env = {
        **os.environ,
        # pyright asks the first Python on PATH where packages are.
        "PATH": search_path([Path(sys.executable).parent]) + os.pathsep + os.environ["PATH"],
        "PYTHONPATH": str(site),
        "MYPYPATH": "",
        "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1",  # no look-up of newer releases
    }
    command = [sys.executable, "-m", name, *options]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    if done.returncode not in (0, 1) or not done.stdout:
        sys.exit(f"{done.stdout}{done.stderr}{name} gave no report")
    return done.stdout


def mypy(site: Path, folder: Path) -> Iterator[Finding]:
    for line in checker("mypy", "--strict", "-O", "json", ".", site=site, cwd=folder).splitlines():
        if line and (found := json.loads(line))["severity"] == "error":
            yield found["file"], found["line"], found["message"]


def pyright(site: Path, folder: Path) -> Iterator[Finding]:
    (folder / "pyrightconfig.json").write_text('{"typeCheckingMode": "strict"}')
    report = json.loads(checker("pyright", "--outputjson", site=site, cwd=folder))
    for found in report["generalDiagnostics"]:
        yield Path(found["file"]).name, found["range"]["start"]["line"] + 1, found["message"]


def check_programs(site: Path, folder: Path) -> bool:
    folder.mkdir()
    wrong = set()
    for file in ROOT.glob("tests/typing/user/*.py"):
        for package in "yuloh", "paddle":
            name = f"{package}_{file.name}"
            text = file.read_text(encoding="utf-8").replace("yuloh", package)
            (folder / name).write_text(text, encoding="utf-8")
            wrong |= {(name, n) for n, line in enumerate(text.splitlines(), 1) if "# wrong" in line}
    passed = bool(wrong)
    for check in mypy, pyright:
        flagged = {(name, line): message for name, line, message in check(site, folder)}
        for name, line in sorted(wrong ^ flagged.keys()):
            print(f"{check.__name__}: {name}:{line}: {flagged.get((name, line), 'not flagged')}")
            passed = False
        caught, others = len(wrong & flagged.keys()), len(flagged.keys() - wrong)
        print(f"{check.__name__} flags {caught} of {len(wrong)} mistakes, and {others} other lines")
    return passed
