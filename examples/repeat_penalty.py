import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from atomcore import BYTES, Block, Lever, hook


class RepeatPenalty(Lever):
    """When sampling, lower a byte's logit for each time that it stands among the last few."""

    class Settings(Lever.Settings):
        penalty: float = Field(1.0, ge=0, description="Taken off for each repeat.")
        window: int = Field(16, ge=1, le=256, description="How many bytes back it looks.")

    neutral = {"penalty": 0}

    @hook
    def decode(self, logits: Tensor, block: Block) -> Tensor:
        repeats = F.one_hot(block.window(self.settings.window)[-1], BYTES + 1).sum(1)[:, :BYTES]
        return logits - self.settings.penalty * repeats
