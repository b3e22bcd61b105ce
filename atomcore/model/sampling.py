"""Generate bytes from frozen weights, in one lane or many."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field

from atomcore.data.block import Block
from atomcore.data.text import BYTES
from atomcore.errors import RunError
from atomcore.model.flow import Flow, State
from atomcore.model.model import Model
from atomcore.settings import Settings

_POSITIONS = 4096


class Sampling(Settings):
    """How the next byte is chosen."""

    temperature: float = Field(0.0, ge=0, description="0 takes the likeliest byte.")
    top_k: int | None = Field(None, ge=1, description="Choose among this many of the likeliest bytes.")
    seed: int = Field(1, ge=0)


class Sampler:
    """Chooses one lane's bytes, from a random stream of its own."""

    def __init__(self, sampling: Sampling) -> None:
        self._sampling, self._random = sampling, np.random.default_rng(sampling.seed)

    def __call__(self, logits: NDArray[np.float32]) -> int:
        temperature, top_k = self._sampling.temperature, self._sampling.top_k
        scores: NDArray[np.floating] = logits
        if temperature > 0:
            scores = logits + temperature * self._random.gumbel(size=BYTES)
            if top_k is not None:
                scores[np.argsort(-logits, kind="stable")[top_k:]] = -np.inf
        byte = int(scores.argmax())
        if np.isnan(scores[byte]):
            raise RunError("the model's logits are not numbers")
        return byte


class Lanes:
    """Lanes that keep their state between one reading and the next. Use them within `model.frozen`."""

    flow: Flow
    """The flow of the latest block. Its last tick is each lane's latest byte."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._state: State = {}

    def read(self, texts: Sequence[bytes]) -> Flow:
        """Read one text in each lane, so that all end on the same tick. A shorter one starts from a reset."""
        ticks = max(map(len, texts))
        padded = np.frombuffer(b"".join(text.rjust(ticks, b"\0") for text in texts), np.uint8).reshape(-1, ticks)
        waits = torch.tensor([ticks - len(text) for text in texts])
        resets = (torch.arange(ticks)[:, None] == waits) & (waits > 0)
        block = Block(torch.from_numpy(padded.T.astype(np.int64, order="C")), resets)
        stride = max(1, _POSITIONS // len(texts))
        for tick in range(0, ticks, stride):
            self._advance(block[tick : tick + stride])
        return self.flow

    def generate(self, samplers: Sequence[Sampler]) -> Iterator[list[int]]:
        """Endlessly, each lane's next byte. The lanes have read a byte by the time that it is yielded."""
        no_resets = torch.zeros(1, len(samplers), dtype=torch.bool)
        while True:
            logits = self.flow.decoded().cpu().numpy()
            chosen = [choose(row) for choose, row in zip(samplers, logits, strict=True)]
            self._advance(Block(torch.tensor([chosen]), no_resets))
            yield chosen

    def _advance(self, block: Block) -> None:
        self.flow = self._model(block, self._state)
        self._state = self.flow.end()


def continuations(model: Model, prompts: Sequence[bytes], samplings: Sequence[Sampling], length: int) -> list[bytes]:
    """`length` bytes after each prompt."""
    with model.frozen("generate"):
        lanes = Lanes(model)
        lanes.read(prompts)
        ticks = lanes.generate([Sampler(sampling) for sampling in samplings])
        chosen = np.array([next(ticks) for _ in range(length)], np.uint8).reshape(length, len(prompts))
    return [lane.tobytes() for lane in chosen.T]
