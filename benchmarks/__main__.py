"""Drain one workload with each tool, check what each loaded, and print their rates."""

import argparse
import sys
from collections.abc import Callable

from rich.console import Console

from benchmarks import report
from benchmarks.errors import InvalidRun
from benchmarks.expected import expected_star
from benchmarks.tools import TOOLS
from benchmarks.trial import measure
from starfeed.errors import StarfeedError
from starfeed.sandbox.servers import Servers, private_servers
from starfeed.sandbox.traffic import generate


def at_least(minimum: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"must be at least {minimum}")
        return int(text)

    return integer


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    # Three messages are the fewest that reach every table.
    parser.add_argument("--messages", type=at_least(3), default=60_000, help="size of the backlog")
    parser.add_argument("--seed", type=int, default=1, help="seed of the made-up traffic")
    parser.add_argument("--batch-size", type=at_least(1), default=2000, help="messages a commit")
    parser.add_argument("--runs", type=at_least(1), default=3, help="runs of each tool")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=[*TOOLS], help="what to time")
    return parser.parse_args()


def compare(servers: Servers, options: argparse.Namespace) -> dict[str, list[float]]:
    messages = list(generate(options.messages, options.seed))
    star = expected_star(messages)
    rates = {name: [] for name in options.tools}
    names = list(rates)
    for run in range(options.runs):
        # The tools take turns at going first, on servers that are still cold.
        first = run % len(names)
        for name in names[first:] + names[:first]:
            print(f"Run {run + 1} of {options.runs}, {name}: ", end="", file=sys.stderr, flush=True)
            rate = measure(servers, TOOLS[name], messages, star, options.batch_size)
            print(f"{rate:,.0f} messages/s", file=sys.stderr)
            rates[name].append(rate)
    return rates


def main() -> None:
    options = parse_options()
    with private_servers() as servers:
        software = report.software(servers)
        rates = compare(servers, options)
    print(
        f"\n{options.messages:,} messages, seed {options.seed}, batches of {options.batch_size:,}. "
        f"Median of {options.runs}, from first consume to last commit; loaded tables checked."
    )
    Console(width=120).print(report.rates_table(rates))
    print(report.hardware(), software, sep="\n")


if __name__ == "__main__":
    try:
        main()
    except (InvalidRun, StarfeedError) as error:
        sys.exit(f"failed: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
