"""The command behind `make chaos`."""

import argparse
import shutil
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path

from starfeed.sandbox.servers import private_servers
from tests.chaos import plan, setups
from tests.chaos.run import run


@contextmanager
def _lone_broker():
    with private_servers() as servers, setups.lone_broker(servers) as setup:
        yield setup


SETUPS = {"lone": (_lone_broker, plan.LONE_BROKER), "cluster": (setups.cluster, plan.CLUSTER)}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=SETUPS)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no server is left running

    figures = {}
    for name in [options.only] if options.only else SETUPS:
        start, shares = SETUPS[name]
        folder = Path(tempfile.mkdtemp(prefix="starfeed-chaos-"))
        print(f"Seed {options.seed}, {name}. If the run fails, the workers' logs stay in {folder}")
        with start() as setup:
            figures[name] = run(setup, folder, shares, options.seed)
        shutil.rmtree(folder)
    for name, each in figures.items():
        _print_figures(name, each)
    print("\nThe tables equal the reference, each bad message has one reject, and verify is clean.")
    print("The reader that polled beside the workers has an exact copy of every table.")


def _print_figures(name, figures):
    print(f"\n== {name}")
    _print_counts("faults", figures.faults)
    _print_counts("messages", figures.messages)
    _print_counts("loads and mendings killed before their end", figures.cut_short)
    print(f"\n{figures.in_flight:>8,} faults fell while messages were in flight")
    print(f"{figures.repeats:>8,} repeats skipped: retries and redeliveries")
    print(f"{figures.doubted:>8,} versions of short snapshots taken for redeliveries, as allowed")
    print(f"{figures.seconds:>8,.0f} seconds")


def _print_counts(title, counts):
    print(f"\n{counts.total():>8,} {title}")
    for kind, count in sorted(counts.items()):
        print(f"{count:>8,}   {kind}")


main()
