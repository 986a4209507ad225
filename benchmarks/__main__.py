"""Run suites of benchmarks, check what each tool loaded, and print the figures."""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import machine, report
from benchmarks.bench import Bench
from benchmarks.errors import InvalidRun
from benchmarks.suites import SUITES
from starfeed.errors import StarfeedError
from starfeed.sandbox.servers import private_servers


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
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="suites, with their default size and runs:\n"
        + "\n".join(
            f"  {name:15}{suite.title} ({suite.size:,} {suite.size_of}; {suite.runs})"
            for name, suite in SUITES.items()
        ),
    )
    parser.add_argument("suites", nargs="*", default=["mixed"], help="by default, mixed")
    parser.add_argument("--size", type=at_least(1000), help="in place of each suite's own")
    parser.add_argument("--runs", type=at_least(1), help="in place of each suite's own")
    parser.add_argument("--seed", type=int, default=1, help="seed of the made-up traffic")
    parser.add_argument(
        "--only", action="append", default=[], metavar="TEXT", help="cases so named; repeatable"
    )
    parser.add_argument("--output", type=Path, help="a JSON file to merge the results into")
    options = parser.parse_args()
    if unknown := [name for name in options.suites if name not in SUITES]:
        parser.error(f"no suite is named {unknown[0]}; choose from {', '.join(SUITES)}")
    return options


def main() -> None:
    options = parse_options()
    with private_servers() as servers:
        setting = {"hardware": machine.hardware(), "software": machine.software(servers)}
        for name in options.suites:
            suite, start = SUITES[name], time.monotonic()
            size, runs = options.size or suite.size, options.runs or suite.runs
            bench = Bench(servers, size, options.seed, runs, options.only)
            suite.run(bench)
            print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
            result = report.results(suite, bench) | setting
            report.show(result)
            if options.output:
                report.merge(options.output, name, result)
    print(*setting.values(), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except (InvalidRun, StarfeedError) as error:
        sys.exit(f"failed: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
