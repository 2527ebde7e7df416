"""The C library's heap."""

import ctypes
import gc
import sys


def release_freed_memory() -> None:
    """glibc keeps what is freed in the middle of its heap, until it is asked to give that back."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))
