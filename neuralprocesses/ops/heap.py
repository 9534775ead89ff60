"""A hint to the allocator of the host."""

import functools

import numpy as np


@functools.cache
def keep_heap() -> None:
    """Keeps the memory of one step for the next, where the allocator is glibc's.

    It returns freed memory to the system beyond twice the largest block that it has seen
    freed, up to 32 MiB (see ``M_MMAP_THRESHOLD`` in mallopt(3)). A small network would
    then spend a tenth of each step faulting the same pages in again. This block is never
    touched, so it costs nothing.
    """
    np.empty(30 << 20, np.uint8)
