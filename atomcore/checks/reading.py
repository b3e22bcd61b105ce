"""The checks on how trained weights read a block: no peeking, and the same a tick at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from atomcore.checks.subject import Bench
from atomcore.checks.trace import Failed, tensors
from atomcore.checks.trial import Trial, seed_globals, spy_on
from atomcore.data.block import Block
from atomcore.data.text import BYTES
from atomcore.levers.hooks import Call
from atomcore.levers.lever import Phase
from atomcore.model.flow import State
from atomcore.model.model import Model
from atomcore.model.sampling import Lanes
from atomcore.training.trainer import Trainer

TOLERANCE = 1e-4
"""How far logits may be apart in `stream`, as a share of the greatest logit or of 1."""

Outputs = dict[tuple[str, str | None], Tensor]
"""[T, L, ...] by place and lever, in the order in which they were computed. The logits come last."""

_LOGITS = ("the logits", None)


class _Reader:
    """Reads blocks from the same trained weights and draws each time, and keeps what every hook returned."""

    def __init__(self, bench: Bench) -> None:
        self._checkpoint = bench.plain(bench.small).trainer.checkpoint()
        self.trial = Trial(bench.small, bench.corpus)
        self.trial.trainer.restore(self._checkpoint)
        self.step = self._checkpoint.progress.step
        self._calls: dict[tuple[str, str | None], list[Tensor]] = defaultdict(list)
        self._shape = (0, 0)
        spy_on(self.trial.model, self._spy)

    def read(self, phase: Phase, blocks: Iterable[Block], state: State) -> Outputs:
        model = self.trial.model
        self.trial.trainer.weights.put(self._checkpoint.weights, self._checkpoint.levers)
        self._calls.clear()
        seed_globals()
        model.begin(phase, self.step)
        logits, state = [], {name: value.clone() for name, value in state.items()}
        with torch.no_grad():
            for block in blocks:
                self._shape = block.ticks, block.lanes
                flow = model(block, state)
                logits.append(flow.logits)
                state = flow.end()
        ticks = sum(map(len, logits))
        whole = {place: parts for place, parts in self._calls.items() if sum(map(len, parts)) == ticks}
        alike = {place: parts for place, parts in whole.items() if len({part.shape[1:] for part in parts}) == 1}
        return {place: torch.cat(parts).cpu() for place, parts in (alike | {_LOGITS: logits}).items()}

    def _spy(self, call: Call, function: Callable[..., Any], *arguments: Any) -> Any:
        value = function(*arguments)
        if not self.trial.model.clock.now.rehearsal:
            name = next((f"({given})" for given in arguments if isinstance(given, str)), "")
            for path, tensor in tensors(value):
                if call.hook == "tick":
                    tensor = tensor[None]
                elif tensor.shape[:2] != self._shape:
                    tensor = tensor.flatten()[:64].expand(*self._shape, -1)
                self._calls[f"{call.lever.name}.{call.hook}{name}{path}", call.lever.name].append(tensor.clone())
        return value


def causal(bench: Bench) -> str:
    reader = _Reader(bench)
    trainer = reader.trial.trainer
    block, state = trainer.batches.block(0), trainer.state
    tick, lane = torch.arange(block.ticks)[:, None], torch.arange(block.lanes)
    changes = {f"bytes from tick {at}": tick >= at for at in sorted({1, block.ticks // 2 + 1, block.ticks - 1} - {0})}
    changes |= {"the later lanes": lane > 0, "the earlier lanes": lane < block.lanes - 1}
    phases: tuple[Phase, ...] = ("train", "evaluate")
    for phase in phases:
        original = reader.read(phase, [block], state)
        for what, changed in changes.items():
            changed = changed.expand_as(block.bytes)
            altered = reader.read(phase, [_altered(block, changed)], state)
            cause = "It sees the future or other lanes: look for a mean or a norm over the block, or for next_bytes."
            where = f"after step {reader.step}, phase {phase}: changing {what} moves"
            _require_close(original, altered, lambda output, kept=~changed: output[kept], 0, where, cause)  # type: ignore[misc]
    return "later bytes and other lanes move no logit, in training or in evaluation"


def _altered(block: Block, changed: Tensor) -> Block:
    """The block with other bytes at `changed`. A byte is also the target of the tick before it."""
    assert block.next_bytes is not None
    foreseen = torch.cat([changed[1:], torch.ones_like(changed[:1])])
    return replace(
        block,
        bytes=torch.where(changed, (block.bytes.roll(1, 1) + 1) % BYTES, block.bytes),
        next_bytes=torch.where(foreseen, (block.next_bytes + 1) % BYTES, block.next_bytes),
    )


def stream(bench: Bench) -> str:
    reader = _Reader(bench)
    reset, ticks = 21, 21 + min(reader.trial.model.lookback, 2048) + 16
    block = reader.trial.held_out_block(ticks)
    block = replace(block, resets=torch.zeros_like(block.resets))
    block.resets[reset, 0] = block.resets[ticks - 9, 1] = True
    whole = reader.read("evaluate", [block], {})
    limit = TOLERANCE * max(1.0, whole[_LOGITS].nan_to_num(0, 0, 0).abs().max().item())
    ticked = reader.read("evaluate", [block[tick : tick + 1] for tick in range(ticks)], {})
    cause = "It keeps something within a block that it does not carry between blocks: use flow.carry or block.history."
    size = _require_close(
        whole, ticked, lambda output: output, limit, f"step {reader.step}: a tick at a time moves", cause
    )
    fresh = reader.read("evaluate", [block[reset:]], {})
    cause = "It remembers across a reset: use scan, block.segments or block.history."
    where = f"step {reader.step}: the text before a reset moves"
    size = max(size, _require_close(whole, fresh, lambda output: output[reset - ticks :, 0], limit, where, cause))
    agreement = f"logits agree to {size:.1g}, a tick at a time and across a reset; the tolerance is {limit:.1g}"
    return agreement + _replay(bench)


def _replay(bench: Bench) -> str:
    """Where every lever is `replayable`, fail unless a replay samples from the logits that the hooks give."""
    uncapped = bench.changed(bench.small, {"field.max_rms": 1e9})  # at the cap, a replay would hand over to the hooks
    trainer = Trainer(uncapped, bench.corpus.train)
    if not trainer.model.replayable:
        return ""
    trainer.restore(bench.plain(bench.small).trainer.checkpoint())
    texts = [bytes(range(BYTES)), np.resize(bench.corpus.train.bytes[:BYTES], BYTES).tobytes()]
    replayed = _sampled_from(trainer.model, texts)
    trainer.model.replayable = False
    if size := _distance(replayed, _sampled_from(trainer.model, texts)):
        raise Failed(
            f"step {trainer.progress.step}: replaying a tick moves the logits by {size:.2g}, so it is not "
            "`replayable`. Look for state that it keeps outside a LaneState."
        )
    return ". A replay gives the same bits"


def _sampled_from(model: Model, texts: list[bytes]) -> Tensor:
    """The logits that samplers are offered, as each chooses the bytes of a text."""
    offered: list[NDArray[np.float32]] = []

    def choose(text: Iterator[int], logits: NDArray[np.float32]) -> int:
        offered.append(logits)
        return next(text)

    with model.frozen("generate"):
        lanes = Lanes(model)
        lanes.read([b"\n"] * len(texts))
        list(islice(lanes.generate([partial(choose, iter(text)) for text in texts]), len(texts[0])))
    return torch.from_numpy(np.stack(offered))


def _require_close(
    one: Outputs, other: Outputs, part: Callable[[Tensor], Tensor], limit: float, where: str, cause: str
) -> float:
    """Fail if a part of the logits is further apart than `limit`, and then name the first output that is."""
    sizes = {
        key: _distance(part(one[key]), part(other[key]))
        for key in one
        if key in other and one[key].shape[1:] == other[key].shape[1:]
    }
    if sizes[_LOGITS] > limit:
        (place, lever), size = next((key, size) for key, size in sizes.items() if size > limit)
        raise Failed(f"{where} {place} by {size:.2g}. {cause}", lever)
    return sizes[_LOGITS]


def _distance(one: Tensor, other: Tensor) -> float:
    gaps = torch.where(one == other, 0, (one.double() - other.double()).abs().nan_to_num(torch.inf))
    return gaps.max().item() if gaps.numel() else 0.0
