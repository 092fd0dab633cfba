"""Check the types in the built wheels, as a user meets them.

`pyright --verifytypes` must find every public type fully known, and both mypy and pyright must
judge the programs in `tests/typing/user` rightly.
"""

import argparse
import json
import sys
import tempfile
import zipfile
from pathlib import Path

from user_types import check_programs, checker
from workspace import build_wheels


def verify(package: str, site: Path) -> bool:
    # --ignoreexternal: the gaps in other libraries' types are not ours to close.
    options = "--verifytypes", package, "--ignoreexternal", "--outputjson"
    result = json.loads(checker("pyright", *options, site=site, cwd=site.parent))
    report = result["typeCompleteness"]
    for diagnostic in result["generalDiagnostics"]:
        print(diagnostic["message"])
    for symbol in report["symbols"]:
        for diagnostic in symbol["diagnostics"]:
            if diagnostic["severity"] == "error" or symbol["isTypeAmbiguous"]:
                print(f"{symbol['name']}: {diagnostic['message']}")
    folder = Path(report.get("packageRootDirectory", ""))
    if not folder.is_relative_to(site):
        print(f"{package}: pyright read {folder}, not the wheels")
        return False
    counts = report["exportedSymbolCounts"]
    known, total = counts["withKnownType"], sum(counts.values())
    print(f"{package}: {known} of {total} public symbols have a known type")
    return not result["summary"]["errorCount"] and 0 < known == total


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheels", nargs="*", type=Path, help="default: build every package")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        site = Path(folder, "site").resolve()
        for wheel in args.wheels or build_wheels(Path(folder, "dist")):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(site)
        packages = sorted(file.parent.name for file in site.glob("*/__init__.py"))
        if not packages:
            parser.error("the wheels hold no package")
        passed = [verify(package, site) for package in packages]
        passed.append(check_programs(site, Path(folder, "programs")))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
