"""The allocator's settings for a process that makes and frees large tensors."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """glibc gives each freed tensor back to the system, and the page faults of the next slow a CPU step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, most_mappings = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(most_mappings, 0)
