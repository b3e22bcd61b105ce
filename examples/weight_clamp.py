from collections.abc import Mapping

from pydantic import Field
from torch import Tensor

from atomcore import Lever, hook


class WeightClamp(Lever):
    """After each step, clamp every weight that leads to the logits."""

    class Settings(Lever.Settings):
        limit: float = Field(0.1, gt=0, description="The greatest size of such a weight.")

    neutral = {"limit": 1e30}

    @hook
    def after_step(self, weights: Mapping[str, Tensor]) -> None:
        for name, weight in weights.items():
            if name.endswith("readout.weight"):
                weight.clamp_(-self.settings.limit, self.settings.limit)
