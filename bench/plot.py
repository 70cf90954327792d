#!/usr/bin/env python3
"""Draws what compare.py --csv wrote: for each family, every peer's time over Dunlin's, by size."""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

from matplotlib import pyplot, ticker  # type: ignore

PEERS = {"mpich": "MPICH", "openmpi": "Open MPI", "intel": "Intel MPI"}
SIZE_LABELS = {1: "1 B", 1 << 10: "1 KiB", 1 << 20: "1 MiB", 1 << 28: "256 MiB"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path)
    parser.add_argument("image", type=Path)
    parser.add_argument("families", nargs="*", help="all that have several sizes by default")
    args = parser.parse_args()

    times: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    for family, size, library, time in csv.reader(args.csv.read_text().splitlines()):
        times[family][library][int(size)] = float(time)
    families = args.families or [
        name for name, by_library in times.items() if len(by_library["dunlin"]) > 1
    ]

    columns = min(len(families), 4)
    rows = -(-len(families) // columns)
    figure = pyplot.figure(figsize=(3 * columns, 2.4 * rows + 0.4), layout="constrained")
    for index, family in enumerate(families, 1):
        axes, dunlin = figure.add_subplot(rows, columns, index), times[family]["dunlin"]
        for peer, label in PEERS.items():
            sizes = sorted(times[family][peer].keys() & dunlin.keys())
            axes.loglog(
                sizes, [times[family][peer][s] / dunlin[s] for s in sizes], ".-", label=label
            )
        axes.axhline(1, color="black", linewidth=1)
        axes.set_title(family)
        labels = {size: label for size, label in SIZE_LABELS.items() if size <= max(dunlin)}
        axes.set_xticks(list(labels), list(labels.values()))
        axes.set_yscale("log", base=2)
        axes.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}x"))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.axes[0].legend(fontsize="small")
    figure.suptitle("Each library's time over Dunlin's: above the black line, Dunlin is faster")
    figure.savefig(args.image, dpi=90)


if __name__ == "__main__":
    main()
