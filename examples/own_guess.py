import torch
from pydantic import Field
from torch import Tensor

from atomcore import Lever, hook


class OwnGuess(Lever):
    """Feed the model its own likeliest byte at some training ticks, so that it learns to recover from mistakes."""

    class Settings(Lever.Settings):
        share: float = Field(0.1, ge=0, le=1, description="Share of ticks at which it reads its own guess.")

    neutral = {"share": 0}

    @hook
    def feed(self, true_bytes: Tensor, logits: Tensor) -> Tensor:
        return torch.where(self.rand(len(true_bytes)) < self.settings.share, logits.argmax(-1), true_bytes)
