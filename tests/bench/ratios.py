#!/usr/bin/env python3
"""Print one table of the ratios that the comparisons recorded, each beside its target.

Usage: ratios.py FILE

A comparison appends its ratios to the file that the variable RATIOS names.
"""

import json
import os
import sys
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass
class Ratio:
    what: str
    query: str
    ours: float
    other: float
    at_least: float | None = None
    at_most: float | None = None
    #: How the two outputs differ, which makes the ratio void.
    difference: str | None = None

    def cells(self) -> list[str]:
        value = self.ours / self.other
        low, high = self.at_least, self.at_most
        target = f">= {low}" if low else f"<= {high}"
        verdict = "met" if (low or value) <= value <= (high or value) else "missed"
        if self.difference:
            verdict = f"OUTPUTS DIFFER: {self.difference}"
        figures = [f"{self.ours:,.0f}", f"{self.other:,.0f}", f"{value:.2f}"]
        return [self.what, self.query, *figures, target, verdict]

    def record(self) -> None:
        what, query, ours, other, value, target, verdict = self.cells()
        print(f"{query}: {what}: {ours} / {other} = {value} ({target}: {verdict})", flush=True)
        if file := os.environ.get("RATIOS"):
            with open(file, "a") as lines:
                print(json.dumps(asdict(self)), file=lines)


def table(ratios: list[Ratio]) -> str:
    """Markdown, with the ratios of one kind together."""
    kinds = [ratio.what for ratio in ratios]
    rows = [["Measure", "Query", "wasmill", "Against", "Ratio", "Target", ""]]
    rows += [ratio.cells() for ratio in sorted(ratios, key=lambda ratio: kinds.index(ratio.what))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligns = "<<>>><<"
    lines = [[f"{c:{a}{w}}" for c, a, w in zip(row, aligns, widths, strict=True)] for row in rows]
    rule = ["-" * (w - 1) + (":" if a == ">" else "-") for a, w in zip(aligns, widths, strict=True)]
    return "\n".join(f"| {' | '.join(line)} |" for line in [lines[0], rule, *lines[1:]])


if __name__ == "__main__":
    print(table([Ratio(**json.loads(line)) for line in Path(sys.argv[1]).read_text().splitlines()]))
