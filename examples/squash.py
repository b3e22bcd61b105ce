import torch
from pydantic import Field
from torch import Tensor

from atomcore import Lever, hook


class Squash(Lever):
    """Pull the field towards its tanh on every tick."""

    class Settings(Lever.Settings):
        amount: float = Field(0.5, ge=0, le=1, description="How far it is pulled.")

    neutral = {"amount": 0}

    @hook
    def tick(self, field: Tensor) -> Tensor:
        return torch.lerp(field, field.tanh(), self.settings.amount)
