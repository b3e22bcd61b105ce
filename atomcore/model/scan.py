"""The linear recurrence behind the field, with a backward pass that is the same recurrence run in reverse."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from atomcore.data.block import Block


def scan(block: Block, keep: Tensor | None, drive: Tensor, start: Tensor, mix: Tensor | None = None) -> Tensor:
    """Every state of h ← mix @ (keep ⊙ h + drive), with h zeroed before a tick at which its lane resets.

    `drive` and the result are [T, L, ...], `keep` broadcasts to that, and `start` is [L, ...]. `mix` is a constant.
    """
    if block.ticks == 1:
        return advance(forget(block, 0, start), keep, drive, mix)
    return _Scan.apply(block, keep, drive, start, mix)


def advance(state: Tensor, keep: Tensor | None, drive: Tensor, mix: Tensor | None, out: Tensor | None = None) -> Tensor:
    """One tick of the recurrence. Every path goes through here, so all of them round alike."""
    into = out if mix is None else None
    state = torch.add(drive, state, out=into) if keep is None else torch.addcmul(drive, keep, state, out=into)
    return state if mix is None else torch.matmul(mix, state, out=out)


def forget(block: Block, tick: int, state: Tensor) -> Tensor:
    """`state`, with zeros for the lanes that reset at `tick`."""
    if tick not in block.reset_ticks:
        return state
    return state.masked_fill(block.resets[tick].view(-1, *[1] * (state.ndim - 1)), 0)


def by_tick(keep: Tensor | None, drive: Tensor) -> Sequence[Tensor | None]:
    """`keep` for each tick of `drive`."""
    if keep is None:
        return [None] * len(drive)
    if keep.ndim == drive.ndim and len(keep) > 1:
        return keep.unbind()
    # Elementwise kernels are several times faster on operands that are not broadcast.
    return [keep.expand(1, *drive.shape[1:])[0].contiguous()] * len(drive)


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, block: Block, keep: Tensor | None, drive: Tensor, start: Tensor, mix: Tensor | None
    ) -> Tensor:
        states, keeps, state = drive.new_empty(drive.shape), by_tick(keep, drive), start
        for tick, (pushed, out) in enumerate(zip(drive.unbind(), states.unbind(), strict=True)):
            state = advance(forget(block, tick, state), keeps[tick], pushed, mix, out)
        ctx.block = block
        ctx.save_for_backward(keep, start, states, mix)
        return states

    @staticmethod
    def backward(ctx: Any, from_states: Tensor) -> tuple[Tensor | None, ...]:
        block, (keep, start, states, mix) = ctx.block, ctx.saved_tensors
        to_drive, keeps, unmix = torch.empty_like(states), by_tick(keep, states), None if mix is None else mix.T
        incoming, outs, later, kept = from_states.unbind(), to_drive.unbind(), torch.zeros_like(start), None
        for tick in reversed(range(block.ticks)):
            later, kept = forget(block, tick, advance(later, kept, incoming[tick], unmix, outs[tick])), keeps[tick]
        to_keep = to_start = None
        if ctx.needs_input_grad[1]:
            to_keep = torch.empty_like(states)
            torch.mul(to_drive[0], start, out=to_keep[0])
            torch.mul(to_drive[1:], states[:-1], out=to_keep[1:])
            if block.reset_ticks:
                to_keep[block.resets] = 0
            to_keep = to_keep.sum_to_size(keep.shape)
        if ctx.needs_input_grad[3]:
            to_start = later if kept is None else later * kept
        return None, to_keep, to_drive, to_start, None
