"""Draw the rows that give a speed against a peer, from lines of Markdown tables."""

import re
from collections.abc import Iterable
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"

_ROW = re.compile(r"\| ([^|]+) \| [^|]+ [µm]?s \| [^|]+ \| ([\d.]+)x \|")


def draw(lines: Iterable[str]) -> None:
    rows = [
        (found[1].replace("`", ""), float(found[2])) for found in map(_ROW.match, lines) if found
    ]
    paths, ratios = zip(*reversed(rows), strict=True)
    figure, axes = plt.subplots(figsize=(10, 0.27 * len(rows) + 0.8), layout="constrained")
    colours = ["#2f5fd8" if ratio >= 1 else "#c2410c" for ratio in ratios]
    bars = axes.barh(range(len(rows)), [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:g}x" for ratio in ratios], padding=3, fontsize=8)
    axes.set(xscale="log", xlabel="Times faster than the other side")
    axes.set(xlim=(min(1, *ratios) / 1.5, max(ratios) * 1.8), ylim=(-0.7, len(rows) - 0.3))
    axes.set_yticks(range(len(rows)), paths, fontsize=8)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "benchmarks.png", dpi=100, metadata={"Software": None})


if __name__ == "__main__":
    draw((DOCS / "benchmarks.md").read_text().splitlines())
