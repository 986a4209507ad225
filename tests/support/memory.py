"""How tests bound the memory that Python allocates in this process."""

import tracemalloc
from contextlib import contextmanager


@contextmanager
def peak_below(megabytes):
    tracemalloc.start()
    try:
        yield
        peak = tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()
    assert peak < megabytes, f"the peak was {peak:.1f} MiB"
