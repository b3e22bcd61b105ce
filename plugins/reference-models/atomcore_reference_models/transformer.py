from collections.abc import Mapping
from typing import Self

import torch
import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor, nn

from atomcore import BYTES, Block, Flow, LaneState, Lever, Readout, hook


class Transformer(Lever):
    """A small transformer with rotary positions, in place of the field. Each layer attends over a sliding window."""

    class Settings(Lever.Settings):
        width: int = Field(64, ge=2, description="Width of the residual stream.")
        heads: int = Field(4, ge=1, description="Attention heads.")
        layers: int = Field(2, ge=1, le=64, description="Layers.")
        feed_forward: int = Field(256, ge=1, description="Width of each ReLU layer.")
        window: int = Field(32, ge=1, le=4096, description="Bytes that a layer attends to, the latest included.")

        @model_validator(mode="after")
        def _divisible(self) -> Self:
            if self.width % (2 * self.heads):
                raise ValueError(f"width must be a multiple of twice the heads, {2 * self.heads}")
            return self

    replayable = True

    def build(self) -> None:
        width, heads = self.settings.width, self.settings.heads
        self.embedding = nn.Embedding(BYTES, width)
        self.layers = nn.ModuleList(
            _Layer(width, heads, self.settings.feed_forward) for _ in range(self.settings.layers)
        )
        self.norm, self.readout = nn.LayerNorm(width), Readout(width)
        self.frequencies = 10_000 ** -torch.arange(0, width // heads, 2).div(width // heads)
        self.cache = LaneState(self.settings.layers, self.settings.window - 1, 2 * width)

    @hook
    def term_gains(self) -> Mapping[str, float]:
        return {"surface": 0}

    @hook
    def logits(self, block: Block, flow: Flow) -> Tensor:
        # Rotary attention depends on distances alone, so positions can start afresh in every block.
        kept = self.settings.window - 1
        positions = torch.arange(0 if block.resets[0].all() else -kept, block.ticks, device=self.device)
        lags = positions[-block.ticks :, None] - positions
        visible = (lags >= 0) & (lags <= block.age.T.clamp_max(kept)[:, None, :, None])
        turns = torch.polar(torch.ones((), device=self.device), positions[:, None, None] * self.frequencies)
        hidden, caches = self.embedding(block.bytes.T), []
        for layer, cache in zip(self.layers, flow.start(self.cache).unbind(1), strict=True):
            hidden, keys_and_values = layer(hidden, cache, visible, turns)
            caches.append(keys_and_values[:, block.ticks :].detach())
        flow.carry(self.cache, torch.stack(caches, 1))
        return self.readout(self.norm(hidden).transpose(0, 1).contiguous())


class _Layer(nn.Module):
    """Tensors here are [lanes, ticks, ...], as attention wants them."""

    def __init__(self, width: int, heads: int, feed_forward: int) -> None:
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(width)
        self.query, self.key_and_value, self.out = (nn.Linear(width, n * width) for n in (1, 2, 1))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, feed_forward), nn.ReLU(), nn.Linear(feed_forward, width)
        )

    def forward(self, hidden: Tensor, cache: Tensor, visible: Tensor, turns: Tensor) -> tuple[Tensor, Tensor]:
        normed = self.norm(hidden)
        keys_and_values = torch.cat([cache, self.key_and_value(normed)], 1)
        key, value = keys_and_values[:, -len(turns) :].unflatten(2, (2, self.heads, -1)).unbind(2)
        query = self.query(normed).unflatten(2, (self.heads, -1))
        by_head = (part.transpose(1, 2) for part in (_rotated(query, turns), _rotated(key, turns), value))
        query, key, value = by_head
        attended = F.scaled_dot_product_attention(query, key, value, visible)
        hidden = hidden + self.out(attended.transpose(1, 2).flatten(2))
        return hidden + self.feed_forward(hidden), keys_and_values


def _rotated(vectors: Tensor, turns: Tensor) -> Tensor:
    pairs = torch.view_as_complex(vectors.unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * turns[-vectors.shape[1] :]).flatten(-2)
