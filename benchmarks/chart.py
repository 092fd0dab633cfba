"""Draw docs/performance.svg from the first table of docs/performance.md."""

from __future__ import annotations

import itertools
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"


def main() -> None:
    lines = itertools.dropwhile(lambda line: line[:1] != "|", PAGE.read_text("utf-8").splitlines())
    table = itertools.takewhile(lambda line: line[:1] == "|", lines)
    head, _, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in table)
    rows = [row for row in rows if row[0] != "Geometric mean"]
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "yuloh"}
    figure, axes = plt.subplots(figsize=(7, 5), layout="constrained")
    for shift, name in ((-0.2, "Eager ratio"), (0.2, "Compiled ratio")):
        ratios = np.array([float(row[head.index(name)]) for row in rows])
        bars = axes.barh(
            np.arange(len(rows)) + shift, ratios - 1, 0.4, left=1, label=name.split()[0]
        )
        axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], padding=2, fontsize=8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.use_sticky_edges = False
    axes.margins(x=0.1)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(rows)), [row[0] for row in rows])
    axes.invert_yaxis()
    axes.set_xlabel("PyTorch's time over yuloh's")
    axes.legend(frameon=False, loc="center right")
    figure.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
