"""The suites, by the names that `make bench` takes."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.bench import Bench
from benchmarks.suites import (
    big,
    bulk,
    commands,
    console,
    correctness,
    disorder,
    distance,
    formats,
    heavy,
    keeping,
    latency,
    long_history,
    memory,
    mending,
    mixed,
    nightly,
    related,
    split,
    storage,
    upgrade,
)


@dataclass(frozen=True)
class Suite:
    run: Callable[[Bench], None]
    title: str
    unit: str
    size: int
    size_of: str = "messages"
    runs: int = 3


SUITES = {
    "mixed": Suite(mixed.run, "Mixed workload, batches of 2,000", "messages/s", 60_000),
    "best": Suite(mixed.run_best, "Mixed workload, each at its best", "messages/s", 120_000),
    "formats": Suite(formats.run, "Other formats and models", "messages/s", 60_000),
    "distance": Suite(distance.run, "With the database 2 ms away", "", 60_000),
    "split": Suite(split.run, "One feed over several queues", "messages/s", 60_000),
    "disorder": Suite(disorder.run, "starfeed on disordered traffic", "messages/s", 60_000),
    "bulk": Suite(bulk.run, "Bulk input", "records/s", 60_000, "records"),
    "latency": Suite(latency.run, "Publish to commit at 1,000 messages/s", "ms", 10_000),
    "big": Suite(big.run, "Mixed workload on a big warehouse", "messages/s", 1_000_000, "members"),
    "memory": Suite(memory.run, "Peak memory", "MB", 1_000_000, runs=1),
    "heavy": Suite(heavy.run, "The heaviest messages", "", 16 * 1024, "KiB a message", runs=1),
    "long-history": Suite(long_history.run, "One batch on long logs", "", 2190, "nights"),
    "related": Suite(related.run, "Children and revisions", "", 200_000, "children", runs=1),
    "keeping": Suite(keeping.run, "Keeping messages", "messages/s", 200_000),
    "mending": Suite(mending.run_mending, "Mending the past", "", 1_000_000, runs=1),
    "storage": Suite(storage.run, "Storage", "", 200_000, runs=1),
    "nightly": Suite(nightly.run, "Unchanged full extracts", "", 100_000, "members", runs=1),
    "upgrade": Suite(upgrade.run, "Upgrading from 0.1", "", 10_000_000, "fact rows", runs=1),
    "commands": Suite(commands.run, "The other commands", "seconds", 100_000),
    "console": Suite(console.run, "The console", "seconds", 1_000_000, "versions", runs=1),
    "correctness": Suite(correctness.run, "One disordered stream", "rows", 20_000, runs=1),
}
