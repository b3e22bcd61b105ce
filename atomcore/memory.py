"""Refuse what would not fit in memory, and keep what is in use."""

import ctypes
import platform
from functools import cache

import psutil

from atomcore.errors import InputError


def require_memory(needed: float, what: str, advice: str, free: int | None = None) -> None:
    """Raise `InputError` unless `needed` bytes are free, by default in main memory."""
    free = psutil.virtual_memory().available if free is None else free
    if needed > free:
        raise InputError(f"{what} needs about {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. {advice}")


@cache
def keep_freed_memory() -> None:
    """Stop glibc from handing each step's tensors back to the system, only to fault them in again a step later.

    That costs a quarter of a step. The setting changes no bit, and lasts as long as the process.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(mmap_threshold, 1 << 28)
        ctypes.CDLL(None).mallopt(trim_threshold, 1 << 29)
