"""Runs a command and logs its peak resident memory, summed over its processes.

Pages that they share count once for each. A process starts with its parent's peak as its own, so
the parent has to be as small as this one.
"""

import json
import resource
import subprocess
import sys
import time
from contextlib import suppress

import psutil

_SECONDS = 0.02
_SAMPLES_A_SEARCH = 10  # To find the processes costs far more than to read their sizes.

if __name__ == "__main__":
    command, peak = subprocess.Popen(sys.argv[1:]), 0
    while command.poll() is None:
        with suppress(psutil.Error):
            processes = psutil.Process().children(recursive=True)
            for _ in range(_SAMPLES_A_SEARCH):
                peak = max(peak, sum(each.memory_info().rss for each in processes))
                time.sleep(_SECONDS)
                if command.poll() is not None:
                    break
    # No sample need fall on the peak of the largest process.
    largest = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    peak = max(peak, largest * (1 if sys.platform == "darwin" else 1024))
    print(json.dumps({"event": "peak memory", "bytes": peak}), file=sys.stderr)
    sys.exit(command.returncode)
