"""The last eight bytes at each position as one number, from which any shorter context is a mask away."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field

from atomcore import Block

LONGEST = 8

Orders = Annotated[
    list[Annotated[int, Field(ge=1, le=LONGEST)]],
    Field(min_length=1),
    AfterValidator(lambda orders: sorted(set(orders))),
]
"""Lengths of context, in bytes."""

Codes = NDArray[np.uint64]


def codes(read: NDArray[np.integer]) -> Codes:
    """Along the last axis, each byte from the eighth on with the seven before it. The latest is the highest."""
    windows = np.lib.stride_tricks.sliding_window_view(np.ascontiguousarray(read, np.uint8), LONGEST, axis=-1)
    return windows.view("<u8")[..., 0].copy()


def shifts(orders: list[int]) -> Codes:
    """Shifted right by these, codes keep only their last `order` bytes."""
    return np.array([8 * (LONGEST - order) for order in orders], np.uint64)


def hashed(contexts: Codes, bits: int) -> NDArray[np.int64]:
    """Multiplicative hashing, by the odd number nearest to 2⁶⁴ over the golden ratio."""
    return (contexts * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits)).view(np.int64)


def contexts(block: Block, orders: list[int]) -> tuple[Codes, NDArray[np.bool_]]:
    """[T, L, orders]: each context, and whether the lane has read all of it since its reset."""
    latest = codes(block.read[-block.ticks - LONGEST + 1 :].cpu().numpy().T).T
    return latest[..., None] >> shifts(orders), block.age.cpu().numpy()[..., None] >= np.array(orders) - 1
