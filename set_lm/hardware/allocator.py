"""The allocator's settings for a process that makes and frees large tensors."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """Stop glibc from returning freed tensors to the system, since the page faults of new ones slow a CPU step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # M_TRIM_THRESHOLD and M_MMAP_MAX in malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)
