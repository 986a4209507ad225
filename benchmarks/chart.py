"""Draw suites from a file of results as an SVG bar chart, on standard output."""

import argparse
import json
from html import escape
from pathlib import Path

_WIDTH, _LABELS, _LONGEST_BAR, _ROW = 760, 300, 380, 24
_OURS, _THEIRS = "#1f6feb", "#9aa4af"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or isinstance(value, int) else f"{value:.2f}"


def draw(suites: list[dict]) -> str:
    shapes, y = [], 8
    for suite in suites:
        y += _ROW
        heading = escape(f"{suite['title']} ({suite['unit']})")
        shapes.append(f'<text x="16" y="{y}" font-weight="bold">{heading}</text>')
        longest = max((figure["median"] for figure in suite["figures"]), default=0) or 1
        has_peers = any("starfeed" in figure["name"] for figure in suite["figures"])
        for figure in suite["figures"]:
            y += _ROW
            name, width = figure["name"], round(_LONGEST_BAR * figure["median"] / longest)
            colour = _THEIRS if has_peers and "starfeed" not in name else _OURS
            shapes += (
                f'<text x="{_LABELS - 8}" y="{y}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{_LABELS}" y="{y - 13}" width="{width}" height="17" fill="{colour}"/>',
                f'<text x="{_LABELS + width + 6}" y="{y}">{number(figure["median"])}</text>',
            )
        y += _ROW // 2
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y + 8}"'
            f' viewBox="0 0 {_WIDTH} {y + 8}" role="img" font-family="sans-serif" font-size="13">',
            f"<title>{escape('; '.join(suite['title'] for suite in suites))}</title>",
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("results", type=Path, help="the file that --output wrote")
    parser.add_argument("suites", nargs="*", default=["mixed"], help="by default, mixed")
    options = parser.parse_args()
    results = json.loads(options.results.read_text())
    if missing := [name for name in options.suites if name not in results]:
        parser.error(f"{options.results} has no results for {', '.join(missing)}")
    print(draw([results[name] for name in options.suites]))


if __name__ == "__main__":
    main()
