"""Refuse what would not fit in memory, and keep what is in use."""

import ctypes
import math
import platform
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import psutil
import torch
from torch.overrides import TorchFunctionMode

from atomcore.errors import InputError

_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn, torch.full)
_BYTES_A_WEIGHT = 16
"""The value, its gradient and two moments, in float32."""


def require_memory(needed: float, what: str, advice: str, device: str | torch.device = "cpu") -> None:
    """Raise `InputError` unless `needed` bytes are free."""
    on_cpu = torch.device(device).type == "cpu"
    free = psutil.virtual_memory().available if on_cpu else torch.cuda.mem_get_info(device)[0]
    if needed > free:
        raise InputError(f"{what} needs about {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. {advice}")


class AllocationGuard(TorchFunctionMode):
    """Counts the tensors that are made while a model is built, whichever lever makes them."""

    def __init__(self) -> None:
        self._values = 0

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if func in _FACTORIES and args:
            self._values += math.prod(args[0] if isinstance(args[0], Sequence) else args)
            if self._values > 10**7:
                require_memory(
                    self._values * _BYTES_A_WEIGHT, "the model", "Lower the sizes of the field or of a lever"
                )
        return func(*args, **(kwargs or {}))


@cache
def keep_freed_memory() -> None:
    """Stop glibc from handing each step's tensors back to the system, only to fault them in again a step later.

    That costs a quarter of a step. The setting changes no bit, and lasts as long as the process.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(mmap_threshold, 1 << 28)
        ctypes.CDLL(None).mallopt(trim_threshold, 1 << 29)
