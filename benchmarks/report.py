"""A suite's results: printed as tables, and merged into a JSON file."""

import json
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from benchmarks.bench import Bench
from benchmarks.chart import number
from benchmarks.suites import Suite


def results(suite: Suite, bench: Bench) -> dict:
    return {
        "title": suite.title,
        "unit": suite.unit,
        "settings": f"{bench.size:,} {suite.size_of}, seed {bench.seed}, median of {bench.runs}",
        "figures": [
            {"name": name, "median": bench.median(name), "runs": runs}
            for name, runs in bench.figures.items()
        ],
        "ratios": bench.ratios,
    }


def show(result: dict) -> None:
    console = Console(width=140, markup=False, highlight=False)
    console.print(f"\n{result['title']}: {result['settings']}")
    figures = Table("Case", _right(result["unit"]), _right("Range"), box=box.MARKDOWN)
    for figure in result["figures"]:
        spread = f"{number(min(figure['runs']))} to {number(max(figure['runs']))}"
        figures.add_row(figure["name"], number(figure["median"]), spread)
    ratios = Table("Comparison", _right("Value"), "Goal", "Met", box=box.MARKDOWN)
    for ratio in result["ratios"]:
        met = {True: "yes", False: "no", None: ""}[ratio["met"]]
        ratios.add_row(ratio["name"], number(ratio["value"]), ratio["goal"], met)
    console.print(figures, ratios)


def merge(path: Path, name: str, result: dict) -> None:
    """Replaces this suite's results, and keeps those of the others."""
    suites = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(suites | {name: result}, indent=2) + "\n")


def _right(heading: str) -> Column:
    return Column(heading, justify="right", no_wrap=True)
