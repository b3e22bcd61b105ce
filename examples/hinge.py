import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from atomcore import Block, Flow, Lever, hook


class Hinge(Lever):
    """An auxiliary loss that wants the true byte's logit above every other by a margin."""

    class Settings(Lever.Settings):
        weight: float = Field(0.1, ge=0, description="Weight of the loss.")
        margin: float = Field(1.0, gt=0, description="The lead that is enough.")

    neutral = {"weight": 0}

    @hook
    def aux_losses(self, block: Block, flow: Flow) -> dict[str, Tensor]:
        assert block.next_bytes is not None
        true = block.next_bytes[..., None]
        lead = flow.logits.gather(-1, true)[..., 0] - flow.logits.scatter(-1, true, -1e9).amax(-1)
        return {"hinge": self.settings.weight * F.relu(self.settings.margin - lead).mean()}
