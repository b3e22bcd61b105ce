"""The lever that trains on the fold table's targets."""

from collections.abc import Mapping

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from atomcore import Block, Distribution, Lever, Text, hook
from atomcore_cap_fold.table import NO_TARGET, Cutoffs, build_table


class CapFold(Lever):
    """Where a context only ever had one next byte, train towards what follows its last few bytes in the corpus."""

    class Settings(Cutoffs, Lever.Settings):
        mix: float = Field(0.5, ge=0, le=1, description="The fold's share of the target; the true byte has the rest.")

    neutral = {"mix": 0}
    example = {"extends": "control"}

    @hook
    def prepare(self, text: Text) -> None:
        self.table = build_table(text.bytes, self.settings)

    def _contexts(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Where each position stands in the training split, and how many bytes of context its lane has read."""
        assert block.offsets is not None
        return block.offsets.cpu().numpy(), (block.age.cpu().numpy() + 1).clip(max=self.settings.depth)

    @hook
    def targets(self, block: Block) -> Distribution | None:
        offsets, lengths = self._contexts(block)
        targets = np.where(lengths == self.settings.depth, self.table.target[offsets], NO_TARGET)
        if not self.settings.mix or not targets.any():
            return None
        assert block.next_bytes is not None
        true = block.targets or Distribution(block.next_bytes[..., None], torch.ones((), device=self.device))
        mix = np.float32(self.settings.mix) * (targets != NO_TARGET)[..., None]
        following, shares = self.table.lookup(targets)
        folded = (
            torch.from_numpy(part).to(self.device) for part in (following.astype(np.int64), mix * shares, 1 - mix)
        )
        fold_bytes, fold_shares, rest = folded
        return Distribution(torch.cat([true.bytes, fold_bytes], -1), torch.cat([rest * true.shares, fold_shares], -1))

    @hook
    def metrics(self, block: Block, losses: Tensor) -> Mapping[str, float]:
        offsets, lengths = self._contexts(block)
        branching, full = self.table.ambiguous[offsets] >= lengths, lengths == self.settings.depth
        folded = full & (self.table.target[offsets] != NO_TARGET)
        kinds = {
            "mid_edge": ~branching & ~full,
            "branching": branching,
            "folded": folded,
            "dead_end": full & ~branching & ~folded,
        }
        counted = np.ones_like(full) if block.weights is None else block.weights.cpu().numpy() > 0
        numbers, by_position = {}, losses.detach().cpu().numpy()
        for name, kind in kinds.items():
            numbers[f"{name}_share"] = kind[counted].mean()
            if (kind & counted).any():
                numbers[f"{name}_loss"] = by_position[kind & counted].mean()
        return numbers
