"""Write the metapackage's dependencies from the folders under `packages/`.

They point into the checkout, so that `pip install ".[all]"` needs no published package. With
`YULOH_RELEASE=1` they are plain `==` pins, as a package index requires.
"""

import os
import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


class WorkspaceHook(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        packages = {
            file.parent.name: _requirement(file, metadata["version"])
            for file in sorted(Path(self.root).resolve().glob("packages/*/pyproject.toml"))
        }
        left_out = self.config["left-out-of-all"]
        metadata["dependencies"] = [packages["core"]]
        metadata["optional-dependencies"] = {
            **{folder: [requirement] for folder, requirement in packages.items()},
            "all": [
                *(packages[folder] for folder in packages if folder not in left_out),
                *self.config["extras"]["onnx"],
            ],
            **self.config["extras"],
        }


def _requirement(pyproject: Path, version: str) -> str:
    name = tomllib.loads(pyproject.read_text(encoding="utf-8"))["project"]["name"]
    if os.environ.get("YULOH_RELEASE") == "1":
        return f"{name}=={version}"
    return f"{name} @ {pyproject.parent.as_uri()}"
