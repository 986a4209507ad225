"""What a peer shares with `starfeed run`: its settings, and the log lines that it is timed by."""

import gc
import json
import os
import sys
from datetime import UTC, datetime

DATABASE_URL = os.environ["STARFEED_DATABASE_URL"]
AMQP_URL = os.environ["STARFEED_AMQP_URL"]
BATCH_SIZE = int(os.environ["STARFEED_BATCH_SIZE"])
# Dimensions first, so that no member has to be inferred.
QUEUES = ("product", "customer", "order")
# The next batch arrives while this one is written.
PREFETCH = 2 * BATCH_SIZE


def collect_garbage_rarely() -> None:
    """A batch keeps many small objects alive, which the default threshold scans over and over."""
    gc.freeze()
    gc.set_threshold(100_000)


def log(event: str, **fields: object) -> None:
    line = {"event": event, "timestamp": datetime.now(UTC).isoformat(), **fields}
    print(json.dumps(line), file=sys.stderr)
