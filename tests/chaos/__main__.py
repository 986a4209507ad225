"""The command behind `make chaos`."""

import argparse
import shutil
import tempfile
from pathlib import Path

from starfeed.sandbox.servers import private_servers
from tests.chaos.run import run


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos")
    parser.add_argument("--faults", type=int, default=140)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()

    folder = Path(tempfile.mkdtemp(prefix="starfeed-chaos-"))
    print(f"Seed {options.seed}. If the run fails, the workers' logs stay in {folder}")
    with private_servers() as servers:
        figures = run(servers, folder, options.faults, options.seed)
    shutil.rmtree(folder)

    _print_counts("faults", figures.faults)
    _print_counts("messages", figures.messages)
    print(f"\n{figures.in_flight:>8,} faults fell while messages were in flight")
    print(f"{figures.repeats:>8,} repeats skipped: retries and redeliveries")
    print(f"{figures.seconds:>8,.0f} seconds")
    print("\nThe tables equal the reference, each bad message has one reject, and verify is clean.")


def _print_counts(title, counts):
    print(f"\n{counts.total():>8,} {title}")
    for kind, count in sorted(counts.items()):
        print(f"{count:>8,}   {kind}")


main()
