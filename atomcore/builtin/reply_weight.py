import torch
from pydantic import Field
from torch import Tensor

from atomcore import Block, InputError, Lever, Text, hook


class ReplyWeight(Lever):
    """Count the bytes of replies several times in the loss."""

    class Settings(Lever.Settings):
        weight: float = Field(4, gt=0, description="How many times a reply's byte counts.")

    neutral = {"weight": 1}

    @hook
    def prepare(self, text: Text) -> None:
        if not text.has_replies:
            marker = self.recipe.data.assistant_marker
            raise InputError(f"the corpus has no replies. Use chat JSONL, or text with lines that start {marker!r}")

    @hook
    def loss_weights(self, block: Block) -> Tensor:
        assert block.replies is not None
        return torch.where(block.replies, self.settings.weight, 1.0)
