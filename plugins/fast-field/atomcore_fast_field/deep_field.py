from collections.abc import Mapping

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from atomcore import Block, Flow, LaneState, Lever, Readout, hook, scan


class DeepField(Lever):
    """Read the whole field through a hidden layer that drives a second, gated field. It takes the surface's place.

    Other levers can add to `hidden_input`, before the layer's ReLU, and to `hidden_sum`, before its last LayerNorm.
    """

    class Settings(Lever.Settings):
        hidden: int = Field(128, ge=1, description="Width of the hidden layer and of the second field.")
        layers: int = Field(1, ge=0, le=16, description="How many gated fields follow one another.")
        dropout: float = Field(0, ge=0, lt=1, description="Share of hidden values that are zeroed in training.")

    example = {"levers": {"field_leak": True, "deep_field": {"dropout": 0.1}}}
    replayable = True

    def provides(self) -> Mapping[str, int]:
        return dict.fromkeys(("hidden_input", "hidden_sum", "hidden"), self.settings.hidden)

    def build(self) -> None:
        hidden, layers = self.settings.hidden, self.settings.layers
        self.projection = nn.Linear(self.modes * self.width, hidden)
        self.gates = nn.ModuleList(nn.Linear(hidden, hidden) for _ in range(layers))
        self.values = nn.ModuleList(nn.Linear(hidden, hidden, bias=False) for _ in range(layers))
        self.norm, self.readout = nn.LayerNorm(hidden), Readout(hidden)
        self.fields = LaneState(layers, hidden)

    @hook
    def term_gains(self) -> Mapping[str, float]:
        return {"surface": 0}

    @hook
    def feature(self, name: str, block: Block, flow: Flow) -> Tensor:
        if name == "hidden_input":
            return self.projection(flow.field.flatten(2))
        if name == "hidden":
            return self.norm(flow.feature("hidden_sum"))
        hidden, ends = self._dropped(F.relu(flow.feature("hidden_input"))), []
        for gate, value, start in zip(self.gates, self.values, flow.start(self.fields).unbind(1), strict=True):
            leak = gate(hidden).sigmoid()
            field = scan(block, 1 - leak, leak * value(hidden), start)
            hidden = hidden + self._dropped(F.relu(field))
            ends.append(field[-1].detach())
        if ends:
            flow.carry(self.fields, torch.stack(ends, 1))
        return hidden

    @hook
    def logits(self, flow: Flow) -> Tensor:
        return self.readout(flow.feature("hidden"))

    def _dropped(self, values: Tensor) -> Tensor:
        """Each position's mask is a window on one row of draws. A draw for every value would cost a fifth of a step."""
        if not self.training or not self.settings.dropout:
            return values
        ticks, lanes, width = values.shape
        row = (self.rand(ticks * lanes + width - 1) >= self.settings.dropout) / (1 - self.settings.dropout)
        return values * row.unfold(0, width, 1).unflatten(0, (ticks, lanes))
