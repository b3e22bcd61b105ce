"""Refuse a model that would not fit in memory, before it is allocated."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from atomcore.memory import require_memory

_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn, torch.full)
_BYTES_A_WEIGHT = 16
"""The value, its gradient and two moments, in float32."""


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
