"""Every wait has a limit, so a stuck worker fails the run."""

import time

PATIENCE_SECONDS = 60


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {PATIENCE_SECONDS} s for {what}"
        time.sleep(0.02)
    return result
