"""The control's training step written out flat, with no hook, flow or trainer: what bookkeeping is measured against."""

import math
from collections.abc import Iterator
from itertools import count
from typing import Any

import torch
import torch.nn.functional as F

from atomcore import NO_BYTE
from atomcore.model.flow import CONSOLIDATION, TINY
from atomcore.model.scan import scan_over
from atomcore.training.optimizers import schedule
from atomcore.training.trainer import Trainer


def unhooked_steps(trainer: Trainer) -> Iterator[None]:
    """Train a fresh trainer's weights on its batches, to its own bits."""
    model, train, size = trainer.model, trainer.model.recipe.train, trainer.model.field_state.shape
    levers: Any = model.levers
    fingerprint, last_atom, weights = levers.fingerprint, levers.last_atom, list(model.parameters())
    adam = torch.optim.AdamW(weights, betas=(train.beta1, train.beta2), weight_decay=0, fused=True)
    mix, limit = model.evolution * (1 - levers.field_leak.settings.rate), model.recipe.field.max_rms
    alpha, p = torch.zeros(train.lanes, *size), torch.zeros(train.lanes, size[1])
    before = torch.full((1, train.lanes), NO_BYTE)
    for step in count():
        block = trainer.batches.block(step * train.ticks)
        assert block.next_bytes is not None and train.clip is not None
        table = model.evolution @ model.atoms.injections()
        drive = table.flatten(1).index_select(0, block.bytes.flatten()).view(*block.bytes.shape, *size)
        field = scan_over(block, None, drive, alpha, mix)
        assert torch.linalg.vector_norm(field.detach(), dim=(2, 3)).amax() < limit * math.sqrt(math.prod(size))
        mean = field.sum(2) / size[0]
        persistence = scan_over(block, model.persistence_keep, CONSOLIDATION * mean, p)
        logits = model.surface(mean + persistence)
        logits = logits + fingerprint.predict(fingerprint.project(field))
        previous = torch.cat([before, block.bytes[:-1]])
        previous = previous.masked_fill(block.resets, NO_BYTE) if block.reset_ticks else previous
        logits = logits + last_atom.predict_distinct(torch.stack([previous, block.bytes], 2))
        F.cross_entropy(logits.flatten(0, 1), block.next_bytes.flatten()).backward()
        norms = torch.stack([torch.linalg.vector_norm(weight.grad) for weight in weights]).tolist()
        if (norm := math.sqrt(math.fsum(each * each for each in norms))) > train.clip:
            torch.nn.utils.clip_grads_with_norm_(weights, train.clip, torch.tensor(norm))
        adam.param_groups[0]["lr"] = train.lr * schedule(train, step, train.steps)
        adam.step()
        for weight in weights:
            weight.grad = None
        alpha, p = (F.hardshrink(each[-1].detach(), TINY) for each in (field, persistence))
        before = block.bytes[-1:]
        del table, drive, field, mean, persistence, logits
        yield
