"""Check that the weights which Paddle saves for each family of models give its outputs in yuloh."""

import argparse
import importlib
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "vision"))
from recipes import MODELS, listed, noise, weight  # type: ignore[import-not-found]

FAMILIES = MODELS | dict.fromkeys(
    ("wide_resnet50_2", "mobilenet_v3_large"), ({"num_classes": 7}, (3, 32, 32))
)
TOLERANCE = 1e-4  # of the largest output


def outputs(library: ModuleType, name: str, path: Path, *, save: bool) -> NDArray[np.floating]:
    """Return what a model gives with the weights at `path`, which `save` first writes."""
    options, shape = FAMILIES[name]
    model = getattr(library.vision.models, name)(**options)
    if save:
        state = model.state_dict()
        model.set_state_dict({key: weight(key, tuple(x.shape)) for key, x in state.items()})
        library.save(model.state_dict(), str(path))
    elif any(misfits := model.set_state_dict(library.load(path))):
        sys.exit(f"{name}: these keys are missing, and these unexpected: {misfits}")
    model.eval()
    with library.no_grad():
        results = listed(model(library.to_tensor(noise(name, (1, *shape)))))
    return np.concatenate([y.numpy().ravel() for y in results])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", metavar="PYTHON", help="an interpreter with Paddle")
    parser.add_argument("--into", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    library = importlib.import_module("paddle" if args.into else "yuloh")
    if args.into:
        for name in FAMILIES:
            found = outputs(library, name, args.into / f"{name}.pdparams", save=True)
            np.save(args.into / f"{name}.npy", found)
        return 0
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([args.peer, __file__, args.peer, "--into", folder], check=True)
        for name in FAMILIES:
            found = outputs(library, name, Path(folder, f"{name}.pdparams"), save=False)
            expected = np.load(Path(folder, f"{name}.npy"))
            error = np.abs(found - expected).max() / np.abs(expected).max()
            failed |= not error < TOLERANCE
            print(f"{name:22} {error:.1e} {'ok' if error < TOLERANCE else 'DIFFERS'}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
