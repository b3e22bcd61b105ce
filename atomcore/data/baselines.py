"""What a held-out loss should be read against."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from atomcore.data.text import BYTES, Text

PASSAGE = 64
PASSAGES = 200
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Baselines:
    unigram_ce: float
    """The loss of byte frequencies, counted on the training split."""
    bigram_ce: float
    """The loss of byte-pair frequencies, backed off to the unigram."""
    overlap: float
    """The share of 200 evenly spaced 64-byte passages of the scored text that also stand in the training split."""


def baselines(train: Text, scored: Text, lead: Text) -> Baselines:
    """Baselines for the bytes of `scored`, which follow `lead`."""
    pairs, scored_pairs = _pair_counts(train), _pair_counts(lead[-1:] + scored)
    unigram = (pairs.sum(0) + 1 / BYTES) / (pairs.sum() + 1)
    bigram = (pairs + unigram) / (pairs.sum(1, keepdims=True) + 1)
    unigram_ce, bigram_ce = (float(-(scored_pairs * np.log(model)).sum() / len(scored)) for model in (unigram, bigram))
    return Baselines(unigram_ce, bigram_ce, float(repeats(train, scored).mean()))


def repeats(train: Text, scored: Text) -> NDArray[np.bool_]:
    """Whether each of some evenly spaced passages of `scored` stands in `train`. Each is within one dialogue."""
    offsets = np.unique(np.linspace(0, len(scored) - 1, PASSAGES).astype(np.int64))
    ends = np.append(scored.starts, len(scored))[scored.starts.searchsorted(offsets, side="right")]
    starts = np.minimum(offsets, ends - PASSAGE).clip(offsets - scored.age(offsets))
    passages = [
        scored.bytes[start : min(start + PASSAGE, end)].tobytes() for start, end in zip(starts, ends, strict=True)
    ]
    found = np.zeros(len(passages), bool)
    for start in range(0, len(train), _CHUNK):
        chunk = train.bytes[start : start + _CHUNK + PASSAGE].tobytes()
        found |= [passage in chunk for passage in passages]
    return found


def _pair_counts(text: Text) -> NDArray[np.int64]:
    counts = np.zeros(BYTES * BYTES, np.int64)
    for start in range(0, len(text) - 1, _CHUNK):
        chunk = text.bytes[start : start + _CHUNK + 1].astype(np.int64)
        counts += np.bincount(chunk[:-1] * BYTES + chunk[1:], minlength=len(counts))
    return counts.reshape(BYTES, BYTES)
