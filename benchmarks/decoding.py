"""Compare GPT-2 in float32 and with packed weights: tokens a second, and perplexity.

The speed is that of greedy decoding with a cache, from the better of two rounds. The perplexity is
over the first 1,024 tokens of a text, in runs of 256.
"""

from __future__ import annotations

import argparse
import math
import sys
import time
from pathlib import Path

from tokenizers import Tokenizer

import yuloh
from yuloh.nn import functional as F

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "examples"))
import generate_text  # noqa: E402


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--text", type=Path, default=ROOT / "LICENSE")
    parser.add_argument("--tokens", type=int, default=64)
    args = parser.parse_args()
    folder = generate_text.find(args.model)
    tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
    ids = list(tokenizer.encode(" ".join(args.text.read_text("utf-8").split())).ids)[:1024]
    models = {name: generate_text.load(folder) for name in ("float32", "int8")}
    generate_text.pack(models["int8"])
    speeds = dict.fromkeys(models, 0.0)
    for start in (0, 8, 16):  # the first round compiles
        for name, model in models.items():
            tokens = generate_text.generate(model, ids[start : start + 8], args.tokens)
            next(tokens)
            began = time.perf_counter()
            speed = len(list(tokens)) / (time.perf_counter() - began)
            speeds[name] = max(speeds[name], speed) if start else 0
    for name, model in models.items():
        runs = [yuloh.to_tensor([ids[at : at + 256]]) for at in range(0, len(ids) - 1, 256)]
        with yuloh.no_grad():
            losses = [float(F.cross_entropy(model(x)[0][0, :-1], x[0, 1:])) for x in runs]
        perplexity = math.exp(sum(losses) / len(losses))
        print(f"{name:8} {speeds[name]:6.1f} tokens a second, perplexity {perplexity:.2f}")


if __name__ == "__main__":
    main()
