from collections.abc import Mapping

import torch
from pydantic import Field
from torch import Tensor, nn

from atomcore import BYTES, Block, Flow, LaneState, Lever, Readout, hook


class Lstm(Lever):
    """torch's LSTM, in place of the field."""

    class Settings(Lever.Settings):
        width: int = Field(256, ge=1, description="Width of its state.")
        embedding: int = Field(64, ge=1, description="Width of each byte's embedding.")
        layers: int = Field(1, ge=1, le=64, description="Layers.")

    replayable = True

    def build(self) -> None:
        self.embedding = nn.Embedding(BYTES, self.settings.embedding)
        self.lstm = nn.LSTM(self.settings.embedding, self.settings.width, self.settings.layers)
        self.readout = Readout(self.settings.width)
        self.memory = LaneState(2, self.settings.layers, self.settings.width)

    @hook
    def term_gains(self) -> Mapping[str, float]:
        return {"surface": 0}

    @hook
    def logits(self, block: Block, flow: Flow) -> Tensor:
        inputs, memory, outputs = self.embedding(block.bytes), flow.start(self.memory).movedim(0, 2), []
        for ticks, resets in block.segments():
            output, after = self.lstm(inputs[ticks], memory.masked_fill(resets[:, None], 0).contiguous().unbind())
            memory = torch.stack(after)
            outputs.append(output)
        flow.carry(self.memory, memory.movedim(2, 0))
        return self.readout(torch.cat(outputs))
