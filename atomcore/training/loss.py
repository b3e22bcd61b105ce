"""The training loss. It is taken for each position and reduced in one place, so every kind of target rounds alike."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from atomcore.data.block import Distribution
from atomcore.levers.hooks import Hooks
from atomcore.model.flow import Flow


@dataclass(frozen=True)
class Loss:
    by_position: Tensor
    parts: dict[str, Tensor]
    """The weighted mean of `by_position` as `loss`, and then each auxiliary loss."""


def training_loss(flow: Flow, hooks: Hooks) -> Loss:
    block, shape = flow.block, flow.block.bytes.shape
    targets = block.targets or block.next_bytes
    for call, targets in hooks.results("targets", block=block, flow=flow):
        if isinstance(targets, Distribution):
            call.shaped(targets.shares, *call.shaped(targets.bytes, *shape, targets.bytes.shape[-1]).shape)
        else:
            call.shaped(targets, *shape)
    assert targets is not None
    by_position = _cross_entropy(flow.logits, targets)
    weights = torch.ones_like(by_position) if block.weights is None else block.weights
    for call, factor in hooks.results("loss_weights", block=block, flow=flow):
        weights = weights * call.broadcast(factor, *shape)
    parts = {"loss": (by_position * weights).sum() / weights.sum().clamp_min(torch.finfo().tiny)}
    for call, losses in hooks.results("aux_losses", block=block, flow=flow):
        parts |= {f"{call.lever.name}.{name}": call.shaped(loss) for name, loss in call.named(losses).items()}
    return Loss(by_position, parts)


def _cross_entropy(logits: Tensor, targets: Tensor | Distribution) -> Tensor:
    if isinstance(targets, Tensor):
        return F.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none").view_as(targets)
    # The floor keeps a byte with no share and a logit of -inf from making the loss NaN.
    surprises = -logits.log_softmax(-1).gather(-1, targets.bytes).clamp_min(torch.finfo().min)
    return (surprises * targets.shares).sum(-1)
