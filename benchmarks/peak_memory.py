"""Runs a command and logs its peak resident memory.

A process starts with its parent's peak as its own, so the parent has to be as small as this one.
"""

import json
import resource
import subprocess
import sys

if __name__ == "__main__":
    code = subprocess.call(sys.argv[1:])
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    unit = 1 if sys.platform == "darwin" else 1024
    print(json.dumps({"event": "peak memory", "bytes": peak * unit}), file=sys.stderr)
    sys.exit(code)
