from collections.abc import Mapping

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from atomcore import Flow, Lever, Readout, hook


class Fingerprint(Lever):
    """Read the whole field through a fixed random projection, scaled to unit RMS, and a small network."""

    class Settings(Lever.Settings):
        size: int | None = Field(None, ge=1, description="Width of the projection; twice the field's by default.")
        hidden: int | None = Field(None, ge=1, description="Width of the network; four times the field's by default.")

    replayable = True
    projection: Tensor

    def provides(self) -> Mapping[str, int]:
        return {"fingerprint": self.settings.size or 2 * self.width}

    def build(self) -> None:
        size, hidden = self.provides()["fingerprint"], self.settings.hidden or 4 * self.width
        self.register_buffer(
            "projection", torch.randn(size, self.modes * self.width) / (self.modes * self.width) ** 0.5
        )
        self.hidden = nn.Linear(size, hidden)
        self.readout = Readout(hidden)

    @hook
    def feature(self, flow: Flow) -> Tensor:
        projected = F.linear(flow.visible_field.flatten(2), self.projection)
        return F.rms_norm(projected, projected.shape[-1:], eps=1e-12)

    @hook
    def logits(self, flow: Flow) -> Tensor:
        return self.readout(F.gelu(self.hidden(flow.feature("fingerprint"))))
