"""Train a small convolutional network on images, test it, save it, load it and predict.

With no arguments it learns the UCI handwritten digits that lie beside this file (see
digits/README.md for their credit). `--data` names a folder of IDX files, such as MNIST's, or one
with a folder of pictures for each class, which needs `yuloh.vision`.
"""

import argparse
import gzip
import importlib.util
import itertools
import math
import os
import sys
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import yuloh
from yuloh import nn, quantization
from yuloh.io import DataLoader, Dataset, DistributedBatchSampler

DIGITS = Path(__file__).resolve().parent / "digits" / "digits.csv.gz"
Bytes = NDArray[np.uint8]


class Images(Dataset[tuple[NDArray[np.float32], int]]):
    """Images, each as `[channels, height, width]` in [0, 1], with their classes."""

    def __init__(self, pixels: Bytes, labels: Sequence[int], white: int) -> None:
        self.pixels, self.labels, self.white = pixels, labels, white

    def __getitem__(self, index: int) -> tuple[NDArray[np.float32], int]:
        image = np.divide(self.pixels[index], self.white, dtype=np.float32)
        return image, self.labels[index]

    def __len__(self) -> int:
        return len(self.labels)


def make_network(channels: int, height: int, width: int, classes: int) -> nn.Layer:
    def halving(channels_in: int, channels_out: int) -> nn.Layer:
        return nn.Sequential(
            nn.Conv2D(channels_in, channels_out, 3, padding=1, bias_attr=False),
            nn.BatchNorm2D(channels_out),
            nn.ReLU(),
            nn.MaxPool2D(2),
        )

    return nn.Sequential(
        halving(channels, 32),
        halving(32, 64),
        nn.Flatten(),
        nn.Linear(64 * (height // 4) * (width // 4), 128),
        nn.ReLU(),
        nn.Linear(128, classes),
    )


def quantized(network: nn.Layer, train: Images) -> nn.Layer:
    """Return a copy whose products take 8-bit operands, with ranges from 1,024 training images."""
    observer = quantization.observers.AbsmaxObserver(quant_bits=8)
    config = quantization.QuantConfig(activation=None, weight=None)
    config.add_type_config([nn.Conv2D, nn.Linear], activation=observer, weight=observer)
    ptq = quantization.PTQ(config)
    observed = ptq.quantize(network)
    with yuloh.no_grad():
        for images, _ in itertools.islice(DataLoader(train, batch_size=64, shuffle=True), 16):
            observed(images)
    return ptq.convert(observed)


def run(
    train: Images,
    test: Images,
    epochs: int,
    weights: Path,
    export: Path | None,
    compiled: bool,
    quantize: bool,
) -> None:
    _, channels, height, width = train.pixels.shape
    classes = max(train.labels) + 1
    print(f"{len(train)} training and {len(test)} test images, {height}x{width}, {classes} classes")

    # Train. `fit` advances the schedule after each batch.
    network = make_network(channels, height, width, classes)
    steps = len(DistributedBatchSampler(train, batch_size=64))  # fewer for each rank of a job
    schedule = yuloh.optimizer.lr.OneCycleLR(0.003, total_steps=epochs * steps)
    optimizer = yuloh.optimizer.AdamW(schedule, parameters=network.parameters())
    model = yuloh.Model(yuloh.jit.to_static(network) if compiled else network)
    model.prepare(optimizer, nn.CrossEntropyLoss(), yuloh.metric.Accuracy())
    model.fit(train, batch_size=64, epochs=epochs, log_freq=100)
    accuracy = model.evaluate(test, batch_size=256, verbose=0)["acc"]

    # Save the weights, load them into a new network, and let that one predict.
    yuloh.save(network.state_dict(), weights)
    print(f"Saved the weights to {weights}")
    restored = make_network(channels, height, width, classes)
    restored.set_state_dict(yuloh.load(weights))
    restored.eval()
    images, labels = next(iter(DataLoader(test, batch_size=10)))
    with yuloh.no_grad():
        print("Predicted:", restored(images).argmax(axis=1).tolist())
    print("Labelled: ", labels.tolist())

    if quantize:
        network = quantized(restored, train)
        model = yuloh.Model(network)
        model.prepare(metrics=yuloh.metric.Accuracy())
        in_int8 = model.evaluate(test, batch_size=256, verbose=0)["acc"]
        print(f"Test accuracy in int8: {in_int8:.4f}")

    # Export the network for any batch size. These files run without this script, also in Paddle.
    if export is not None:
        spec = yuloh.static.InputSpec([None, channels, height, width], "float32", "images")
        if export.suffix == ".onnx":
            yuloh.onnx.export(network, export.with_suffix(""), [spec])
            print(f"Exported the model to {export}")
        else:
            yuloh.jit.save(network, export, [spec])
            print(f"Exported the model to {export}.json and {export}.pdiparams")

    print(f"Test accuracy: {accuracy:.4f}")


def read_digits() -> tuple[Images, Images]:
    """Return the digits, with every fifth held out for the test."""
    table = np.loadtxt(DIGITS, np.uint8, delimiter=",")
    held_out = np.arange(len(table)) % 5 == 0
    train, test = (
        Images(rows[:, :64].reshape(-1, 1, 8, 8), rows[:, 64].tolist(), white=16)
        for rows in (table[~held_out], table[held_out])
    )
    return train, test


def read_idx(folder: Path, stem: str, axes: int) -> Bytes:
    """Return the array in an IDX file: a magic number, the length of each axis, and the bytes."""
    names = [f"{stem}{mark}idx{axes}-ubyte{end}" for mark in "-." for end in ("", ".gz")]
    path = next((folder / name for name in names if (folder / name).is_file()), None)
    if path is None:
        raise ValueError(f"{folder} has no {names[0]}, gzipped or not")
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is truncated or damaged: {error}") from None
    start = 4 + 4 * axes
    if not bytes([0, 0, 8, axes]).startswith(data[:4]):
        raise ValueError(f"{path} is not an IDX file of bytes with {axes} axes")
    shape = [int.from_bytes(data[at : at + 4]) for at in range(4, start, 4)]
    if len(data) != (size := start + math.prod(shape)):
        raise ValueError(f"{path} is truncated or damaged: it has {len(data)} bytes, not {size}")
    return np.frombuffer(data, np.uint8, offset=start).reshape(shape)


def read_idx_files(folder: Path) -> tuple[Images, Images]:
    """Return the images in files that are named as MNIST's are."""

    def read(part: str) -> Images:
        pixels = read_idx(folder, f"{part}-images", axes=3)
        labels = read_idx(folder, f"{part}-labels", axes=1)
        if len(pixels) != len(labels) or not len(labels):
            raise ValueError(f"the {part} files have {len(pixels)} images but {len(labels)} labels")
        return Images(pixels[:, None], labels.tolist(), white=255)

    train, test = read("train"), read("t10k")
    size, test_size = train.pixels.shape[2:], test.pixels.shape[2:]
    if size != test_size or min(size) < 4:
        raise ValueError(f"images must have one size, 4x4 or more, but have {size} and {test_size}")
    if max(test.labels) > max(train.labels):
        raise ValueError(f"the test label {max(test.labels)} is above every training label")
    return train, test


def read_class_folders(folder: Path) -> tuple[Images, Images]:
    """Return the pictures at 32x32. Without train/ and test/, a fifth of each class is the test."""
    if importlib.util.find_spec("yuloh.vision") is None:
        raise ValueError('folders of pictures need yuloh.vision: pip install ".[vision]"')
    from yuloh.vision.datasets import DatasetFolder

    def read(root: Path) -> tuple[Bytes, list[str]]:
        found = DatasetFolder(root, transform=lambda image: np.asarray(image.resize((32, 32))))
        pixels = np.stack([image for image, _ in found]).transpose(0, 3, 1, 2)
        return pixels, [found.classes[target] for target in found.targets]

    parts = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}
    others = [parts[name] for name in ("test", "val", "valid", "validation") if name in parts]
    if "train" in parts and others:
        (pixels, names), (test_pixels, test_names) = read(parts["train"]), read(others[0])
        held_out = np.arange(len(names) + len(test_names)) >= len(names)
        pixels, names = np.concatenate([pixels, test_pixels]), names + test_names
    else:
        pixels, names = read(parts.get("train", folder))
        _, starts, numbers = np.unique(names, return_index=True, return_inverse=True)
        held_out = (np.arange(len(names)) - starts[numbers]) % 5 == 1
    classes, labels = np.unique(names, return_inverse=True)
    if unseen := set(labels[held_out]) - set(labels[~held_out]):
        raise ValueError(f"{others[0] / classes[min(unseen)]} is a class that train/ lacks")
    if len(classes) < 2 or not held_out.any():
        raise ValueError(f"{folder} must have two class folders or more, with pictures to spare")
    print("Classes:", ", ".join(f"{number} {name}" for number, name in enumerate(classes)))
    train, test = (Images(pixels[m], labels[m].tolist(), white=255) for m in (~held_out, held_out))
    return train, test


def read_folder(folder: Path) -> tuple[Images, Images]:
    """Return the images in IDX files or, if there are only folders, in those."""
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    if any(folder.glob("[!.]*-ubyte*")) or not any(path.is_dir() for path in folder.iterdir()):
        return read_idx_files(folder)
    return read_class_folders(folder)


def main() -> None:
    here = Path() if os.access(".", os.W_OK) else Path(tempfile.gettempdir())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="IDX files or class folders")
    parser.add_argument("--epochs", type=int, help="default: 15, or 3 from 10,000 images on")
    parser.add_argument("--device", default="cpu", help="cpu, gpu or gpu:N")
    parser.add_argument("--compile", action="store_true", help="run the network as a graph")
    parser.add_argument("--quantize", action="store_true", help="test and export it in 8 bits")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--weights", type=Path, default=here / "classifier.pdparams", metavar="FILE"
    )
    parser.add_argument(
        "--export", type=Path, metavar="PATH", help="write PATH.json and .pdiparams, or a PATH.onnx"
    )
    args = parser.parse_args()
    if args.export and args.export.suffix == ".onnx" and not importlib.util.find_spec("onnx"):
        parser.error('an .onnx file needs the onnx library: pip install ".[onnx]"')
    if args.epochs is not None and args.epochs < 1:
        parser.error("--epochs must be at least 1")
    try:
        yuloh.set_device(args.device)
        yuloh.seed(args.seed)
        train, test = read_folder(args.data) if args.data else read_digits()
        epochs = args.epochs or (15 if len(train) < 10_000 else 3)
        run(train, test, epochs, args.weights, args.export, args.compile, args.quantize)
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("Interrupted", file=sys.stderr)
        sys.exit(130)


if __name__ == "__main__":
    main()
