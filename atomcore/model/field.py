"""The field's tick: retain, inject, evolve and cap.

Evolving is linear, so E @ (keep ⊙ α + injection) is worked out as (E · keep) @ α + E @ injection. Whatever is the same
on every tick goes into that matrix or into the 256-row table. Whatever varies is applied apart, in a form that moves no
bit when it is 1 or 0.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from atomcore.model.scan import advance, by_tick, forget, scan_over

if TYPE_CHECKING:
    from atomcore.model.flow import Flow
    from atomcore.model.model import Model


def run_field(model: Model, flow: Flow) -> tuple[Tensor, Tensor | None]:
    """The [T, L, M, D] field after each tick of a block, and where it was capped, if it could have been."""
    block, state, tick_hooks = flow.block, flow.start(model.field_state), model.hooks["tick"]
    drive, (keep, mix) = _drive(model, flow), _retention(model, flow)
    limit = model.recipe.field.max_rms * math.sqrt(math.prod(model.field_state.shape))
    if not tick_hooks:
        field = scan_over(block, keep, drive(), state, mix)
        # The cap is rare, so look for it once a block. The margin covers the rounding of a norm taken another way.
        if torch.linalg.vector_norm(field.detach(), dim=(2, 3)).amax() < 0.999 * limit:
            return field, None
    pushes, states, norms = drive(), [], []
    for tick, (kept, pushed) in enumerate(zip(by_tick(keep, pushes), pushes.unbind(), strict=True)):
        state = advance(forget(block, tick, state), kept, pushed, mix)
        for call in tick_hooks:
            if (changed := call(field=state, tick=tick, block=block)) is not None:
                state = call.shaped(changed, *state.shape)
        norms.append(torch.linalg.vector_norm(state, dim=(1, 2), keepdim=True))
        state = state / (norms[-1] / limit).clamp_min(1)
        states.append(state)
    return torch.stack(states), torch.stack(norms)[..., 0, 0] > limit


def _drive(model: Model, flow: Flow) -> Callable[[], Tensor]:
    """What each tick injects, already evolved. It is made anew on each call, since a scan writes over it."""
    gains = _contributions(model, flow, "injection_gain")
    table, evolved = model.injection_tables([gain for gain in gains if gain.ndim <= 2])
    extras = _contributions(model, flow, "extra_injection")
    if varying := [gain for gain in gains if gain.ndim > 2]:
        extras.append((reduce(operator.mul, varying) - 1) * _rows(table, flow))
    if not extras:
        return lambda: _rows(evolved, flow)
    extra = model.evolve(reduce(operator.add, extras).expand(*flow.block.bytes.shape, *table.shape[1:]))
    return lambda: _rows(evolved, flow) + extra


def _retention(model: Model, flow: Flow) -> tuple[Tensor | None, Tensor | None]:
    """The keep that is applied on each tick, and the matrix. Modes that do not couple need no matrix."""
    keeps = _contributions(model, flow, "retention")
    if not model.recipe.field.coupling:
        return reduce(operator.mul, keeps, model.evolution), None
    mix, varying = model.evolution, []
    for keep in keeps:
        if keep.ndim <= 2 and keep.shape[-1:] in ((), (1,)) and not keep.requires_grad:
            mix = mix * keep.flatten()
        else:
            varying.append(keep)
    return reduce(operator.mul, varying) if varying else None, mix


def _contributions(model: Model, flow: Flow, hook: str) -> list[Tensor]:
    shape = (*flow.block.bytes.shape, *model.field_state.shape)
    return [call.broadcast(part, *shape) for call, part in model.hooks.results(hook, block=flow.block, flow=flow)]


def _rows(table: Tensor, flow: Flow) -> Tensor:
    # Unlike indexing, this has a backward pass that gives the same bits on every run.
    read = flow.block.bytes
    return table.flatten(1).index_select(0, read.flatten()).view(*read.shape, *table.shape[1:])
