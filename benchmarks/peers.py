"""The peers: plain torch models and a plain training loop, which use nothing of atomcore's."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Lstm(nn.Module):
    def __init__(self, width: int, embedding: int | None = None, dropout: float = 0.0) -> None:
        super().__init__()
        self.embedding = nn.Embedding(256, embedding or width)
        self.lstm = nn.LSTM(embedding or width, width)
        self.dropout, self.head = nn.Dropout(dropout), nn.Linear(width, 256)

    def forward(self, read: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        hidden, state = self.lstm(self.embedding(read), state)
        return self.head(self.dropout(hidden)), tuple(part.detach() for part in state)


class Gpt(nn.Module):
    """The sizes of nanoGPT's CPU recipe: 4 layers, 4 heads, width 128, context 64, no biases, a tied head."""

    CONTEXT = 64

    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.position = nn.Embedding(256, 128), nn.Embedding(self.CONTEXT, 128)
        layer = nn.TransformerEncoderLayer(128, 4, 512, 0.0, "gelu", norm_first=True, bias=False)
        self.layers = nn.TransformerEncoder(layer, 4, nn.LayerNorm(128, bias=False), enable_nested_tensor=False)
        for name, weight in self.named_parameters():
            if weight.ndim == 2:
                into_residual = name.endswith(("out_proj.weight", "linear2.weight"))
                nn.init.normal_(weight, std=0.02 / math.sqrt(8 if into_residual else 1))

    def forward(self, read: Tensor, state: None = None) -> tuple[Tensor, None]:
        mask = nn.Transformer.generate_square_subsequent_mask(len(read), read.device)
        hidden = self.layers(self.embedding(read) + self.position.weight[: len(read), None], mask, is_causal=True)
        return F.linear(hidden, self.embedding.weight), None


def stepper(model: nn.Module, text: Tensor, lanes: int, ticks: int, decay: float = 0.1) -> Callable[[float], None]:
    """A function that takes one AdamW step at a given rate. An LSTM carries its state along each lane."""
    groups = [
        {"params": [p for p in model.parameters() if (p.ndim == 2) == matrix], "weight_decay": decay * matrix}
        for matrix in (True, False)
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    span, tick = len(text) - 1, torch.arange(ticks, device=text.device)[:, None]
    starts, state = int(torch.randint(span, ())) + torch.arange(lanes, device=text.device) * span // lanes, None

    def step(rate: float) -> None:
        nonlocal starts, state
        starts = torch.randint(span - ticks, (lanes,), device=text.device) if isinstance(model, Gpt) else starts + ticks
        offsets = (starts + tick) % span
        logits, state = model(text[offsets], state)
        F.cross_entropy(logits.flatten(0, 1), text[offsets + 1].flatten()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.step()
        optimizer.zero_grad()

    return step


@torch.no_grad()
def held_out_loss(model: nn.Module, train: Tensor, held_out: Tensor) -> float:
    """Nats a byte over all of `held_out`. An LSTM reads it in one pass; a GPT sees at least 56 of its 64 bytes."""
    model.eval()
    if isinstance(model, Gpt):
        stride, text = 8, torch.cat([train[-Gpt.CONTEXT + 7 :], held_out, held_out[:8]])
        windows = text.unfold(0, Gpt.CONTEXT, stride).split(256)
        logits = torch.cat([model(batch.T)[0][-stride:].transpose(0, 1).flatten(0, 1) for batch in windows])
    else:
        state, parts = model(train[-1024:-1, None])[1], []
        for part in torch.cat([train[-1:], held_out]).split(4096):
            part_logits, state = model(part[:, None], state)
            parts.append(part_logits[:, 0])
        logits = torch.cat(parts)
    model.train()
    return F.cross_entropy(logits[: len(held_out)], held_out).item()
